package web

import (
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"

	"bundlectl.dev/internal/base/shell"
	"bundlectl.dev/internal/catalog/routes"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
)

// Auth is what a visitor's commands must send.
type Auth struct{ Token, Password, Certificate bool }

// install says how a cluster gets a version, or why it does not.
type install struct {
	// At most one of these three is set, and then there are no commands.
	NoFit *channel.Explanation
	// Waiting names the versions that would fit, and whose rollout has not reached the cluster.
	Waiting     []string
	NotMirrored []string

	// NeedsInstaller says why there are no commands for kubectl.
	NeedsInstaller []string
	Kubectl        []command
	Bundlectl      *command
	Fields         []field
	Warnings       []string
}

// command is a shell command with the server's address in the middle.
type command struct{ Before, After string }

// field is a parameter in the form.
type field struct {
	bundle.Parameter
	Value, Problem string
}

// Placeholder is the default, or else an example.
func (f field) Placeholder() string {
	if f.Default != nil {
		return *f.Default
	}
	return f.Example
}

// baseOf guesses the server's address. The page's script puts it right where a
// proxy has changed it.
func baseOf(r *http.Request) string {
	if r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https" {
		return "https://" + r.Host
	}
	return "http://" + r.Host
}

// explain says why a cluster is not offered a version.
func (in *install) explain(ch *channel.Channel, c cluster, addon, pin string, failure error) {
	if later, err := c.resolve(afterRollouts(ch), addon, pin); err == nil {
		for _, pick := range later.Addons {
			if e := ch.Entry(pick.Name, pick.Version); !e.OfferedTo(pick.Name, c.ID) {
				in.Waiting = append(in.Waiting, nameOf(pick)+" "+e.Explain(channel.NotRolledOut))
			}
		}
		return
	}
	in.NoFit = &channel.Explanation{Reasons: []string{failure.Error()}}
	if noFit, ok := errors.AsType[*channel.NoFitError](failure); ok {
		*in.NoFit = noFit.Explain()
	}
}

func nameOf(pick channel.Pick) string { return pick.Name + " " + bundle.BaseVersion(pick.Version) }

// readFields takes the parameters' values from the form. It returns those that
// commands pass on, with an empty one for each that is still needed.
func (in *install) readFields(r *http.Request, parts []part) map[string]string {
	values := map[string]string{}
	for _, part := range parts {
		for _, p := range part.Parameters {
			i := slices.IndexFunc(in.Fields, func(f field) bool { return f.Name == p.Name })
			if i < 0 {
				i = len(in.Fields)
				in.Fields = append(in.Fields, field{Parameter: p, Value: r.FormValue(routes.ValuePrefix + p.Name)})
			}
			f := &in.Fields[i]
			if f.Value == "" && !p.Required() {
				continue
			}
			values[p.Name] = f.Value
			if f.Value == "" {
				f.Problem = "needs a value"
			} else if _, err := p.Parse(f.Value); err != nil {
				f.Problem = "has a wrong value: " + err.Error()
			}
		}
	}
	return values
}

// commands words what a visitor runs to install one add-on.
type commands struct {
	channel, addon, pin string
	cluster             cluster
	values              map[string]string
	imageRegistry       string
	auth                Auth
}

func (c commands) kubectl(verb string, kind routes.Kind) command {
	route := routes.Route{Kind: kind, Channel: c.channel, Kubernetes: c.cluster.Kubernetes, Addon: c.addon}
	values := queryOf("version", c.pin, "cluster", c.cluster.ID)
	for name, value := range c.values {
		values.Set(routes.ValuePrefix+name, value)
	}
	address := strings.TrimSuffix("/"+route.Path()+"?"+values.Encode(), "?") + "'"
	if c.auth == (Auth{}) {
		return command{"kubectl " + verb + " -f '", address}
	}
	// kubectl sends no header and no certificate with a URL.
	curl := "curl -fsS "
	if c.auth.Token {
		curl += `-H "Authorization: Bearer $TOKEN" `
	} else if c.auth.Password {
		curl += `--user "$USER_AND_PASSWORD" `
	}
	if c.auth.Certificate {
		curl += "--cert client.crt --key client.key "
	}
	return command{curl + "'", address + " | kubectl " + verb + " -f -"}
}

func (c commands) apply() *command {
	args := []string{"apply", bundle.Requirement{Name: c.addon, Version: c.pin}.String(), "--channel", c.channel}
	if c.cluster.ID != "" {
		args = append(args, "--cluster", c.cluster.ID)
	}
	for _, name := range slices.Sorted(maps.Keys(c.values)) {
		args = append(args, "--set", name+"="+c.values[name])
	}
	if c.imageRegistry != "" { // bundlectl reads the published bytes
		args = append(args, "--image-registry", c.imageRegistry)
	}
	return c.auth.bundlectl(args...)
}

func (a Auth) bundlectl(args ...string) *command {
	var environment string
	if variable := a.variable(); variable != "" {
		environment = `BUNDLECTL_CREDENTIALS="$` + variable + `" `
	}
	if a.Certificate {
		args = append(args, "--client-cert", "client.crt", "--client-key", "client.key")
	}
	return &command{environment + "bundlectl " + shell.Join(args...) + " --catalog '", "'"}
}

// variable is the shell variable from which commands take the visitor's credentials.
func (a Auth) variable() string {
	switch {
	case a.Token:
		return "TOKEN"
	case a.Password:
		return "USER_AND_PASSWORD"
	}
	return ""
}

// setCommands gives only commands that the server will answer.
func (in *install) setCommands(ch *Channel, resolution *channel.Resolution, parts []part, c commands) {
	var hasCRDs bool
	for _, pick := range resolution.Addons {
		hasCRDs = hasCRDs || len(ch.Entry(pick.Name, pick.Version).Serves) > 0
	}
	for _, part := range parts {
		if part.NotMirrored {
			in.NotMirrored = append(in.NotMirrored, nameOf(part.Pick))
		}
		in.NeedsInstaller = append(in.NeedsInstaller, part.NeedsInstaller...)
	}
	if len(in.NotMirrored) > 0 || ch.Closed {
		return
	}
	in.Warnings, in.Bundlectl = resolution.Warnings, c.apply()
	if len(in.NeedsInstaller) > 0 {
		return
	}
	if hasCRDs {
		in.Kubectl = append(in.Kubectl,
			c.kubectl("apply --server-side", routes.CRDs), c.kubectl("wait --for condition=Established", routes.CRDs))
	}
	in.Kubectl = append(in.Kubectl, c.kubectl("apply --server-side", routes.All))
}
