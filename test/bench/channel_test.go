package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/internal/catalog/store/dir"
	"bundlectl.dev/internal/catalog/store/storetest"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/kube"
	"bundlectl.dev/pkg/trust"
)

const versionsEach = 100

func addonName(i int) string { return fmt.Sprintf("addon-%04d", i) }

// sixteenKB is what makes a test bundle's manifest about 16 KB long.
var sixteenKB = strings.Repeat("0123456789abcdef", 1017)

// bigCatalog returns a directory whose stable channel has 100 versions of each
// add-on. Only the newest, which every query picks, has a bundle behind it.
func bigCatalog(b *testing.B, addons int) string {
	ctx, root := b.Context(), b.TempDir()
	s := store.NewTree(dir.New(root))
	fits, err := kube.ParseRange(">=1.25")
	check(b, err)
	var edits []channel.Edit
	for i := range addons {
		newest := storetest.Bundle(b, addonName(i), fmt.Sprintf("1.%d.0", versionsEach-1), sixteenKB)
		check(b, store.PutAll(ctx, s, addonName(i), []bundle.Blob{newest.ConfigBlob, newest.Layer, newest.Manifest}...))
		for v := range versionsEach {
			ref := channel.RefTo(fmt.Appendln(nil, i, v))
			e := &channel.Entry{Version: fmt.Sprintf("1.%d.0", v), Ref: ref, YAMLDigest: ref.Digest, Description: description, Fit: channel.Fit{Kubernetes: fits, Declared: ">=1.25"}}
			if v == versionsEach-1 {
				e.Ref, e.YAMLDigest = channel.RefTo(newest.Manifest.Data), newest.Config.YAMLDigest
			}
			edits = append(edits, channel.Edit{Op: channel.OpAdd, Addon: addonName(i), Version: e.Version, Entry: e})
		}
	}
	ch, _, err := channel.Empty("stable").Apply(edits)
	check(b, err)
	next := &store.Next{Sequence: 1, Documents: [][]byte{ch.Index.Raw}}
	for _, list := range ch.Lists {
		next.Documents = append(next.Documents, list.Raw)
	}
	payload, err := document.Marshal(channel.Head{
		APIVersion: document.APIVersion, Kind: "ChannelHead", Origin: "bench", Channel: "stable", Sequence: 1, Time: time.Now(), Index: channel.RefTo(ch.Index.Raw),
	})
	check(b, err)
	next.Head, err = trust.Seal(channel.HeadPayloadType, payload, nil)
	check(b, err)
	check(b, s.UpdateCatalog(ctx, func(c *channel.Catalog) error { c.Role = channel.Origin; return nil }))
	check(b, s.SetHead(ctx, "stable", next))
	return root
}

const description = "An add-on that stands for a real one"

func BenchmarkResolve(b *testing.B) {
	const addons = 1000
	sh, catalog := testenv.NewShell(b), bigCatalog(b, addons)
	var index strings.Builder
	index.WriteString("apiVersion: v1\nentries:\n")
	for i := range addons {
		fmt.Fprintf(&index, "  %s:\n", addonName(i))
		for v := versionsEach - 1; v >= 0; v-- {
			fmt.Fprintf(&index, "  - apiVersion: v2\n    created: \"2026-01-01T00:00:00Z\"\n    description: %s\n    digest: %s\n    kubeVersion: '>=1.25.0-0'\n    name: %s\n    urls:\n    - %[3]s-1.%[4]d.0.tgz\n    version: 1.%[4]d.0\n",
				description, channel.RefTo(fmt.Appendln(nil, i, v)).Digest.Encoded(), addonName(i), v)
		}
	}
	sh.Write("charts/index.yaml", index.String())
	sh.Run("helm", "repo", "add", "big", testenv.StartNginx(b, sh.Path("charts"))).OK()
	ours := []string{"resolve", addonName(500), "--catalog", catalog, "--kubernetes", "1.31"}
	sh.Ctl(ours...).Prints("1.99.0")
	sh.Run("helm", "search", "repo", addonName(500)).OK().Prints("1.99.0")

	c := compare(3,
		func(int) cost { return measure(sh, "bundlectl", ours...) },
		func(int) cost { return measure(sh, "helm", "search", "repo", addonName(500)) })
	row("`resolve` from cold, 100,000 entries", "`helm search repo`", c[0].time(), c[1].time(), c[1].seconds/c[0].seconds, 50)
	row("its memory", "the same", c[0].memory(), c[1].memory(), c[1].megabytes/c[0].megabytes, 10)
}
