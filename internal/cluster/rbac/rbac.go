// Package rbac works out the minimal RBAC rules with which package apply can
// install, upgrade and remove add-ons. It needs no cluster.
package rbac

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"bundlectl.dev/internal/addon"
	"bundlectl.dev/internal/addon/kinds"
	"bundlectl.dev/internal/cluster/apply"
	"bundlectl.dev/internal/cluster/hooks"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/manifest"
)

// Options name what is made.
type Options struct {
	// Name is the name of the roles and their bindings.
	Name string
	// Account is the ServiceAccount that they are bound to.
	Account struct{ Namespace, Name string }
	// Off names add-ons that are switched off. An apply looks whether they are gone.
	Off []string
}

// Result is a ServiceAccount with its rights.
type Result struct {
	// Objects are in apply order. They include the add-on's Namespaces that have
	// a Role, which can be made only once they exist.
	Objects []manifest.Object
	// Warnings name the rights that are wide, or guessed.
	Warnings []string
}

// derivation gathers the rights for one result.
type derivation struct {
	table    kinds.Table
	rights   []right
	warnings []string
	// namespaces holds those that the add-ons create.
	namespaces map[string]bool
}

// Derive returns the rights for these add-ons, which may be several versions of one.
func Derive(addons []*addon.Addon, opts Options) (*Result, error) {
	d := &derivation{table: kinds.Table{}, namespaces: map[string]bool{}}
	addons = allForms(addons)
	for _, addon := range addons {
		d.table.Learn(addon.Objects)
	}
	d.allow(right{resource: "namespaces", name: "kube-system"}, "get") // its UID is the cluster's id
	for _, addon := range addons {
		if err := d.addon(addon); err != nil {
			return nil, fmt.Errorf("%s: %w", addon.Name, err)
		}
	}
	for _, name := range opts.Off {
		d.allow(right{namespace: apply.InventoryNamespace, resource: "configmaps", name: apply.InventoryName(name)}, "get")
	}
	objects, err := d.objects(opts)
	if err == nil {
		err = checkParameters(addons, objects)
	}
	return &Result{Objects: objects, Warnings: d.warnings}, err
}

// allForms returns each add-on and its alternatives, with their hooks among their objects.
func allForms(addons []*addon.Addon) (forms []*addon.Addon) {
	for _, a := range addons {
		for _, form := range append([]*addon.Addon{a}, a.Alternatives...) {
			joined := *form
			_, stashes := hooks.Keep(form.Hooks)
			joined.Objects = slices.Concat(form.Objects, form.Hooks, stashes)
			forms = append(forms, &joined)
		}
	}
	return forms
}

// checkParameters refuses rights that depend on a parameter which has no value.
func checkParameters(addons []*addon.Addon, objects []manifest.Object) error {
	text := manifest.Encode(objects)
	for _, a := range addons {
		if a.Bundle == nil {
			continue
		}
		for _, name := range a.Bundle.Config.RequiredParameters() {
			if a.Parameters[name] == "" && bytes.Contains(text, []byte("${"+name+"}")) {
				return fmt.Errorf("%s: %w", a.Name, &bundle.ParameterError{Name: name, Err: bundle.ErrMissingParameter})
			}
		}
	}
	return nil
}

func (d *derivation) allow(r right, verbs ...string) {
	for _, r.verb = range verbs {
		d.rights = append(d.rights, r)
	}
}

func (d *derivation) warnf(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(d.warnings, text) {
		d.warnings = append(d.warnings, text)
	}
}

// A server-side apply that creates an object is checked as a create of that
// name, so every one of these can be limited to a name.
var (
	keep   = []string{"get", "create", "patch"}
	manage = []string{"get", "create", "patch", "delete"}
)

func (d *derivation) addon(addon *addon.Addon) error {
	d.allow(
		right{namespace: apply.InventoryNamespace, resource: "configmaps", name: apply.InventoryName(addon.Name)},
		manage...)
	for _, id := range addon.Reads {
		d.allow(right{namespace: id.Namespace, resource: "configmaps", name: id.Name}, "get")
	}
	for _, secret := range addon.Secrets {
		d.allow(right{namespace: secret.Namespace, resource: "secrets", name: secret.Name}, manage...)
	}
	roles := map[manifest.ID]bool{}
	for _, o := range addon.Objects {
		r := d.rightTo(o)
		if apply.RefOf(o).HoldsData() {
			d.allow(r, keep...)
		} else {
			d.allow(r, manage...)
		}
		if o.Group() == "apps" || o.Group() == "batch" && o.Kind() == "Job" { // for what its pods use and how they do, and for who scales it
			d.allow(right{namespace: r.namespace, resource: "pods"}, "list")
		}
		if o.Group() == "apps" && o.Kind() == "Deployment" { // to tell its new pods from its old
			d.allow(right{namespace: r.namespace, group: "apps", resource: "replicasets"}, "list")
		}
		if o.Group() == "" && o.Kind() == "PersistentVolumeClaim" { // its class says whether it waits for a pod
			class, _ := o.Get("spec", "storageClassName").(string)
			d.allow(right{group: "storage.k8s.io", resource: "storageclasses", name: class}, "get")
		}
		if o.Group() == "apps" && o.Kind() != "DaemonSet" {
			d.allow(right{namespace: r.namespace, group: "autoscaling", resource: "horizontalpodautoscalers"}, "list")
		}
		if kinds.IsNamespace(o.ID()) {
			d.namespaces[o.Name()] = true
		}
		if o.Group() == rbacv1.GroupName && (o.Kind() == "Role" || o.Kind() == "ClusterRole") {
			holds, err := d.role(o, r)
			if err != nil {
				return fmt.Errorf("%s: %w", o, err)
			}
			roles[manifest.ID{Kind: o.Kind(), Namespace: r.namespace, Name: o.Name()}] = holds
		}
	}
	for _, o := range addon.Objects {
		if o.Group() == rbacv1.GroupName && (o.Kind() == "RoleBinding" || o.Kind() == "ClusterRoleBinding") {
			d.binding(o, roles)
		}
		d.parameters(o)
	}
	return nil
}

// rightTo returns a right to one object, with no verb yet.
func (d *derivation) rightTo(o manifest.Object) right {
	resource, known := d.table.Resource(o)
	r := right{group: o.Group(), resource: resource.Name, name: o.Name()}
	if !known {
		d.warnf("no CRD of %s %s is at hand, so its resource is taken to be %q; "+
			"name the add-on that has the CRD as well", o.APIVersion(), o.Kind(), resource.Name)
		r.namespace = o.Namespace() // with none, a cluster-wide right holds whatever its scope is
	} else if resource.Namespaced {
		r.namespace = cmp.Or(o.Namespace(), "default")
	}
	return r
}

// role adds what the role grants, since nobody may write a role with rights
// that they lack. It reports whether that is all that the role will grant.
func (d *derivation) role(o manifest.Object, self right) (holds bool, err error) {
	if o.Get("aggregationRule") != nil {
		d.allow(self, "escalate")
		d.warnf("%s aggregates other roles, which takes the right to escalate it: the account can put any right into it", o)
		return false, nil
	}
	var role rbacv1.Role
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(map[string]any{"rules": o.Get("rules")},
		&role); err != nil {
		return false, err
	}
	for _, rule := range role.Rules {
		for _, r := range rightsOf(rule, self.namespace) {
			d.rights = append(d.rights, r)
			if r.wild() {
				d.warnf("%s grants a wildcard, which the account must hold too: %s", o, describe(rule))
			} else if r.verb == "escalate" || r.verb == "bind" || r.verb == "impersonate" {
				d.warnf("%s grants a way to further rights, which the account must hold too: %s", o, describe(rule))
			}
		}
	}
	return true, nil
}

// binding adds the right to bind a role whose rights the account does not hold.
func (d *derivation) binding(o manifest.Object, roles map[manifest.ID]bool) {
	kind, _ := o.Get("roleRef", "kind").(string)
	name, _ := o.Get("roleRef", "name").(string)
	r := right{namespace: d.rightTo(o).namespace, group: rbacv1.GroupName, resource: "clusterroles", name: name}
	role := manifest.ID{Kind: kind, Name: name}
	if kind == "Role" {
		r.resource, role.Namespace = "roles", r.namespace
	}
	if roles[role] {
		return
	}
	d.allow(r, "bind")
	if name == "cluster-admin" || name == "admin" || name == "edit" {
		d.warnf("%s binds %s, a role with wildcards or nearly all rights, which the account can then give itself", o, name)
	}
}

// parameters adds the right to read what an admission policy takes its
// parameters from, which the server asks of whoever writes the policy.
func (d *derivation) parameters(o manifest.Object) {
	apiVersion, _ := o.Get("spec", "paramKind", "apiVersion").(string)
	if o.Group() != "admissionregistration.k8s.io" || apiVersion == "" {
		return
	}
	r := d.rightTo(
		manifest.Object{Content: map[string]any{"apiVersion": apiVersion, "kind": o.Get("spec", "paramKind", "kind")}})
	d.allow(right{group: r.group, resource: r.resource}, "get")
}
