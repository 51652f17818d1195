package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/cluster/apply"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/manifest"
)

// TestCommandsAgree holds resolve, render, rbac and apply to one answer, on random
// channels and lists: for an empty cluster, and again once it runs some of them.
func TestCommandsAgree(t *testing.T) {
	t.Parallel()
	server := testenv.StartAPIServer(t, "1.34")
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			c := &randomChannel{site: newSite(t, server), Rand: rand.New(rand.NewPCG(seed, 11))}
			for i := range 6 {
				c.names = append(c.names, fmt.Sprintf("s%d-%c", seed, 'a'+i))
			}
			c.publish(1, 100)
			c.publish(2, 50)
			c.agree(c.Perm(len(c.names))[:3], false)
			first := c.Perm(len(c.names))[:2]
			c.Ctl(append([]string{"apply"}, c.agree(first, true)...)...)
			c.publish(3, 50)
			c.agree(slices.Compact(slices.Sorted(slices.Values(append(first, c.IntN(len(c.names)))))), true)
		})
	}
}

type randomChannel struct {
	*site
	*rand.Rand
	names []string
}

// publish pushes a version of each add-on, which may require those before it.
func (c *randomChannel) publish(major, percent int) {
	args := []string{"push", "--channel", "stable", "--percent", fmt.Sprint(percent)}
	for i, name := range c.names {
		var requires []string
		for _, n := range c.Perm(i)[:c.IntN(min(i, 2)+1)] {
			requires = append(requires, "{name: "+c.names[n]+"}")
		}
		dir := fmt.Sprintf("%s-%d", name, major)
		c.Write(dir+"/bundlectl.yaml",
			fmt.Sprintf("apiVersion: bundlectl.dev/v1\nkind: Bundle\nname: %s\nversion: %d.0.0\nrequires: [%s]\n",
				name, major, strings.Join(requires, ", ")))
		c.Write(dir+"/objects.yaml", fmt.Sprintf(`---
{apiVersion: v1, kind: ConfigMap, metadata: {name: %[1]s, namespace: default}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: %[1]s, namespace: default}}
`, dir))
		args = append(args, dir)
	}
	c.Ctl(append(args, c.catalog)...)
}

// request names some add-ons: as arguments, or in a list that may add requirements.
func (c *randomChannel) request(chosen []int, listed bool) []string {
	var names []string
	list := "apiVersion: bundlectl.dev/v1\nkind: AddonList\naddons:\n"
	for _, i := range chosen {
		names, list = append(names, c.names[i]), list+"- name: "+c.names[i]+"\n"
		if listed && i > 0 && c.IntN(2) == 0 {
			list += "  requires: [{name: " + c.names[c.IntN(i)] + "}]\n"
		}
	}
	file := []string{"-f", c.Write("addons.yaml", list)}
	if listed {
		return file
	}
	if a, b := c.run("render", names).Stdout, c.run("render", file).Stdout; a != b {
		c.Errorf("by name:\n%s\nby list:\n%s", a, b)
	}
	return names
}

func (c *randomChannel) run(command string, request []string, flags ...string) testenv.Result {
	return c.Ctl(slices.Concat([]string{command}, request, flags)...)
}

// agree compares the commands on one request, which it returns.
func (c *randomChannel) agree(chosen []int, listed bool) []string {
	request := c.request(chosen, listed)
	var resolution channel.Resolution
	c.run("resolve", request, "-o", "json", "--lock", "addons.lock").JSON(&resolution)
	var versions, objects []string
	for _, pick := range resolution.Addons {
		name := pick.Name + "-" + pick.Version[:1]
		versions, objects = append(versions, pick.String()), append(objects, "ServiceAccount "+name, "ConfigMap "+name)
	}
	for _, args := range [][]string{request, {"--lock", "addons.lock"}} {
		rendered, err := manifest.Parse("render", []byte(c.run("render", args).Stdout))
		if err != nil {
			c.Fatal(err)
		}
		var got []string
		for _, o := range rendered {
			got = append(got, o.Kind()+" "+o.Name())
		}
		if !slices.Equal(got, objects) {
			c.Errorf("render %s gives %q, and resolve %q", args, got, objects)
		}
		c.checkDryRun(args, versions, objects)
	}
	rbac := c.run("rbac", request).Stdout
	for _, name := range c.names {
		for major := 1; major <= 3; major++ {
			object := fmt.Sprintf("%s-%d", name, major)
			if strings.Contains(rbac, object) != slices.Contains(objects, "ConfigMap "+object) {
				c.Errorf("rbac and resolve (%q) differ on %s:\n%s", versions, object, rbac)
			}
		}
	}
	return request
}

func (c *randomChannel) checkDryRun(args, versions, objects []string) {
	var report apply.Report
	c.run("apply", args, "--dry-run", "-o", "json").JSON(&report)
	var applied []string
	for i, result := range report.Addons {
		applied = append(applied, result.Name+"@"+result.Version)
		var created []string
		for _, change := range result.Changes {
			if change.Action == apply.Created {
				created = append(created, change.Kind+" "+change.Name)
			}
		}
		if result.Previous != result.Version && i < len(versions) && !slices.Equal(created, objects[2*i:2*i+2]) {
			c.Errorf("apply %s would create %q, and render gives %q", args, created, objects[2*i:2*i+2])
		}
	}
	if !slices.Equal(applied, versions) {
		c.Errorf("apply %s gives %q, and resolve %q", args, applied, versions)
	}
}
