package diff

import (
	"fmt"
	"slices"
	"strings"

	"bundlectl.dev/pkg/bundle"
)

// planChanges compares what two install plans declare. What they do to objects is
// compared with the objects.
func planChanges(from, to Side) []Change {
	subject := func(line string) string {
		what, _, _ := strings.Cut(line, ": ")
		return what
	}
	return pairUp(planLines(from), planLines(to), subject)
}

// planLines gives each declaration of a side's plans once, as "SUBJECT: DETAILS".
func planLines(s Side) (lines []string) {
	add := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	for _, b := range s.all() {
		if b.Config.Variant != "" {
			add("variant for Kubernetes %s", b.Config.Variant)
		}
		plan := b.Config.Plan
		if plan == nil {
			continue
		}
		for _, p := range plan.Parameters {
			add("parameter %s:%s", p.Name, strings.TrimPrefix(p.String(), p.Name))
		}
		for _, h := range plan.Hooks {
			add("%s: %s", h, hookUse(h))
		}
		for _, field := range plan.InstallOnly {
			add("install-only field %s", field)
		}
		for _, secret := range plan.Secrets {
			add("generated %s: %s", secret, secretText(secret))
		}
		for _, change := range plan.Changes {
			add("%s", change)
			for _, secret := range change.Secrets {
				add("generated %s if %s: %s", secret, conditionText(change), secretText(secret))
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(lines)))
}

func hookUse(h bundle.PlannedHook) string {
	switch {
	case h.Required:
		return "required, so the add-on needs an installer"
	case h.LeftOut:
		return "left out of the plain manifest"
	}
	return "in the plain manifest, under a hashed name"
}

func secretText(s bundle.Secret) string {
	var parts []string
	note := func(given bool, format string, args ...any) {
		if given {
			parts = append(parts, fmt.Sprintf(format, args...))
		}
	}
	for _, r := range s.Random {
		note(true, "random key %s", r.Key)
		note(r.Length != 0, "length %d", r.Length)
		note(r.Alphabet != "", "of %q", r.Alphabet)
		note(r.Format != "", "as %s", r.Format)
	}
	if c := s.Certificate; c != nil {
		cert, key, ca := c.Keys()
		names := slices.Concat([]string{c.Service, c.CommonName}, c.DNSNames, c.IPAddresses)
		note(true, "certificate in %s", strings.TrimSpace(cert+" "+key+" "+ca))
		note(true, "for %s", strings.Join(strings.Fields(strings.Join(names, " ")), " "))
		note(c.IsCA, "a CA")
		note(c.SelfSigned, "self-signed")
		note(c.Issuer != "", "issued by %s", c.Issuer)
		note(c.ValidFor != "", "valid for %s", c.ValidFor)
	}
	for _, c := range s.Copies {
		note(true, "%s copied to %s", c.Key, c.To)
	}
	for _, field := range s.Restarts {
		note(true, "restarts %s", field.Object)
	}
	note(len(parts) == 0, "nothing")
	return strings.Join(parts, ", ")
}
