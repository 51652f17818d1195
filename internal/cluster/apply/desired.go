package apply

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"

	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/manifest"
)

// serverMetadata names the fields of metadata that only the server sets.
var serverMetadata = []string{"creationTimestamp", "generation", "managedFields", "resourceVersion", "selfLink", "uid"}

// object is one object of a release, from what is wanted to what is there.
type object struct {
	Ref
	want *unstructured.Unstructured
	// live is nil if the cluster has no such object.
	live *unstructured.Unstructured
	// unread marks one that could not be read before the add-on's pods were written.
	unread bool
	// applied is the server's answer to the write, once there has been one.
	applied *unstructured.Unstructured
	// generate is set for a Secret whose values are made here. declaredOnly marks
	// one that the bundle has no object for, and generated one that gets new values.
	generate                *bundle.Secret
	declaredOnly, generated bool
	// ignore holds the paths of the fields that are set only when the object is created.
	ignore []string

	// upToDate marks an object that needs no write, and fingerprint is its [Entry.Fingerprint].
	upToDate    bool
	fingerprint string
	// adopt marks a live object that is not yet this add-on's.
	adopt bool
	// recreate marks a live object that cannot be changed in place.
	recreate bool
	// displaces holds the dropped objects that must go before this one is written.
	displaces []*unstructured.Unstructured
	// takesAddress marks a Service that gets a node port or cluster IP from another.
	takesAddress bool
	// left holds the fields that stay as they are, and clashes those of others that must go.
	left, clashes *fieldpath.Set
	// migrate marks an object whose managedFields must move to its present API version.
	migrate bool
	// rollsOut marks a workload whose pod template changes.
	rollsOut bool
	// restart and checksums are those of its [Entry].
	restart, checksums string
}

func objectFor(want *unstructured.Unstructured) *object {
	return &object{Ref: refOf(want), want: want, left: &fieldpath.Set{}, clashes: &fieldpath.Set{}}
}

func (o *object) content() manifest.Object { return view(o.want) }

// buildObjects works out the objects as they are to be applied. It goes on past one
// that is at fault, so that no other add-on prunes what this one is to take over.
func (rel *release) buildObjects() (first error) {
	byID := map[manifest.ID]*object{}
	rel.byID = byID
	stashes, first := rel.buildHooks()
	for _, source := range slices.Concat(rel.addon.Objects, stashes) {
		o, err := rel.newObject(source)
		if err == nil && byID[o.ID()] != nil {
			err = fmt.Errorf("it has %s twice, once its namespace is filled in", o)
		}
		if err != nil {
			first = cmp.Or(first, err)
			continue
		}
		byID[o.ID()], rel.objects = o, append(rel.objects, o)
		rel.hasVolumes = rel.hasVolumes || o.isVolume() || source.Get("spec", "volumeClaimTemplates") != nil
	}
	rel.addGeneratedSecrets()
	contents := []any{rel.addon.Secrets}
	for _, o := range rel.objects {
		contents = append(contents, o.want.Object)
	}
	for _, hook := range rel.hooks {
		contents = append(contents, hook.Content)
	}
	rel.revision = hash(contents)
	if rel.restoring != nil {
		rel.revision = rel.restoring.Revision
	}
	for _, o := range rel.objects {
		if !o.isNamespace() {
			setMeta(o.want, "labels", AddonLabel, rel.addon.Name)
		}
		ssautils.RemoveCABundleFromCRD(o.want) // the server refuses a placeholder there
	}
	manifests := rel.manifests()
	for _, field := range rel.addon.Ignore {
		if i := field.Index(manifests); i >= 0 {
			rel.objects[i].ignore = append(rel.objects[i].ignore, field.Path)
		}
	}
	return first
}

func (rel *release) newObject(source manifest.Object) (*object, error) {
	u := &unstructured.Unstructured{Object: runtime.DeepCopyJSON(source.Content)}
	namespaced, err := rel.namespaced(source)
	if err != nil {
		return nil, err
	}
	if namespaced {
		u.SetNamespace(cmp.Or(u.GetNamespace(), metav1.NamespaceDefault))
	} else {
		u.SetNamespace("")
	}
	// Manifests that were saved from a cluster have these, and an apply must not.
	delete(u.Object, "status")
	for _, field := range serverMetadata {
		unstructured.RemoveNestedField(u.Object, "metadata", field)
	}
	o := objectFor(u)
	for _, field := range []string{"labels", "annotations"} {
		_, _, err := unstructured.NestedNullCoercingStringMap(u.Object, "metadata", field)
		if err != nil && source.Get("metadata", field) != nil {
			return nil, fmt.Errorf("%s: every value of metadata.%s must be a string: put it in quotes", o, field)
		}
	}
	if o.is("rbac.authorization.k8s.io", "ClusterRole") && source.Get("aggregationRule") != nil {
		delete(u.Object, "rules") // a controller fills them in, and "rules: []" would empty them again
	}
	return o, foldStringData(o.content())
}

// namespaced asks the cluster, or for a kind that is yet to come, its CRD.
func (rel *release) namespaced(o manifest.Object) (bool, error) {
	kind := RefOf(o).kind()
	if resource, coming := rel.custom[kind.GroupKind()]; coming {
		return resource.Namespaced, nil
	}
	mapping, err := rel.client.RESTMapper().RESTMapping(kind.GroupKind(), kind.Version)
	if err == nil {
		return mapping.Scope.Name() == meta.RESTScopeNameNamespace, nil
	}
	aggregated := slices.ContainsFunc(rel.addon.Objects,
		func(api manifest.Object) bool { return RefOf(api).serves(RefOf(o)) })
	switch {
	case aggregated:
		return rel.custom.Namespaced(o), nil
	case meta.IsNoMatchError(err):
		return false, fmt.Errorf(
			"the cluster does not serve %s %s, which %s needs: install the add-on that has its CRD first", o.APIVersion(),
			o.Kind(), o)
	}
	return false, fmt.Errorf("look up %s %s: %w", o.APIVersion(), o.Kind(), err)
}

// foldStringData moves a Secret's stringData to data, since the server keeps no
// record of who set the former and would never remove such a key. It checks the
// values here because the server's complaint would quote them.
func foldStringData(o manifest.Object) error {
	if !RefOf(o).isSecret() {
		return nil
	}
	data := map[string]any{}
	for _, field := range []string{"data", "stringData"} {
		values, ok := o.Content[field].(map[string]any)
		if !ok && o.Content[field] != nil {
			return fmt.Errorf("%s: %s must be a mapping", o, field)
		}
		for key, value := range values {
			text, ok := value.(string)
			if !ok && value != nil {
				return fmt.Errorf("%s: %s.%s must be a string: put it in quotes", o, field, key)
			}
			if field == "stringData" {
				text = base64.StdEncoding.EncodeToString([]byte(text))
			} else if _, err := base64.StdEncoding.DecodeString(text); err != nil {
				return fmt.Errorf("%s: data.%s is not base64: encode it, or put it under stringData", o, key)
			}
			data[key] = text
		}
		delete(o.Content, field)
	}
	if len(data) > 0 {
		o.Content["data"] = data
	}
	return nil
}

func setMeta(u *unstructured.Unstructured, field, key, value string) {
	values, _, _ := unstructured.NestedNullCoercingStringMap(u.Object, "metadata", field)
	if values == nil {
		values = map[string]string{}
	}
	values[key] = value
	_ = unstructured.SetNestedStringMap(u.Object, values, "metadata", field)
}

func (r Ref) stub() *unstructured.Unstructured {
	u := &unstructured.Unstructured{}
	u.SetGroupVersionKind(r.kind())
	u.SetNamespace(r.Namespace)
	u.SetName(r.Name)
	return u
}

func hash(value any) string {
	h := sha256.New()
	_ = json.NewEncoder(h).Encode(value) // JSON values always encode
	return hex.EncodeToString(h.Sum(nil)[:8])
}
