package apply

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"bundlectl.dev/internal/base/shell"
	"bundlectl.dev/internal/cluster/helm"
)

const (
	helmManager = "helm"
	lastApplied = "kubectl.kubernetes.io/last-applied-configuration"
)

// installers are the managers whose fields become ours on adoption, so that a
// later version can drop them. Those of `kubectl edit`, `scale` and `rollout
// restart` are left out: taking away a restart's annotation is another restart.
var installers = []string{
	"kubectl", "kubectl-client-side-apply", "kubectl-create", "kubectl-replace", "kubectl-last-applied",
	"before-first-apply", helmManager,
}

// installerMarks are the annotations by which an earlier installer knows an object.
var installerMarks = []string{lastApplied, helm.NameAnnotation, helm.NamespaceAnnotation}

func installerAnnotations(live *unstructured.Unstructured) *fieldpath.Set {
	set := &fieldpath.Set{}
	for _, key := range installerMarks {
		if _, has := live.GetAnnotations()[key]; has {
			set.Insert(fieldpath.MakePathOrDie("metadata", "annotations", key))
		}
	}
	return set
}

// HelmRelease returns the current revision of a Helm release.
func (c *Cluster) HelmRelease(ctx context.Context, namespace, name string) (*helm.Release, error) {
	releases, err := helm.List(ctx, c.client, namespace, name)
	if err != nil {
		return nil, err
	}
	if len(releases) == 0 {
		return nil, fmt.Errorf("the namespace %q has no Helm release %q: `helm list --all-namespaces` lists them",
			namespace, name)
	}
	return releases[0], nil
}

// checkHelmReleases refuses to install a second copy beside a release of the
// same chart, and reports what an adopted release has that the add-on lacks.
func (rel *release) checkHelmReleases(ctx context.Context) error {
	fromHelm := filter(rel.objects, func(o *object) bool {
		return o.adopt && o.live.GetAnnotations()[helm.NameAnnotation] != ""
	})
	for _, o := range fromHelm {
		name, namespace := o.helmRelease()
		warnf(ctx, "Helm still lists release %s, and uninstalling it would delete the adopted objects; "+
			"make Helm forget it with: %s",
			name, shell.Join("kubectl", "delete", "secret", "-n", namespace, "-l", "owner=helm,name="+name))
	}
	if len(fromHelm) == 0 && (!rel.Adopt || rel.result.Previous != "") {
		return nil
	}
	releases, err := helm.List(ctx, rel.client, "", "")
	if apierrors.IsForbidden(err) {
		warnf(ctx, "cannot look for a Helm release that this would duplicate or leave in part: %v", err)
		return nil
	} else if err != nil {
		return err
	}
	takesWorkload := slices.ContainsFunc(rel.objects, func(o *object) bool { return o.isWorkload() && o.live != nil })
	for _, release := range releases {
		adopted := slices.ContainsFunc(fromHelm, func(o *object) bool {
			name, namespace := o.helmRelease()
			return name == release.Name && namespace == release.Namespace
		})
		if !adopted && (takesWorkload || !rel.isFromChart(release.Chart)) {
			continue
		}
		orphans, err := rel.orphansOf(release)
		if err == nil {
			err = rel.refuseTwins(release, orphans)
		}
		if err != nil {
			return err
		}
		for _, orphan := range orphans {
			if adopted && !rel.afterHooks {
				reason := fmt.Sprintf("%s has it and the add-on does not, so nothing will manage it", release)
				rel.result.Changes = append(rel.result.Changes, Change{Ref: orphan, Action: Orphaned, Reason: reason})
			}
		}
	}
	return nil
}

func (o *object) helmRelease() (name, namespace string) {
	return o.live.GetAnnotations()[helm.NameAnnotation], o.live.GetAnnotations()[helm.NamespaceAnnotation]
}

func (rel *release) isFromChart(chart helm.Chart) bool {
	return chart.Name() == rel.addon.Name || slices.ContainsFunc(rel.objects, func(o *object) bool {
		version, found := strings.CutPrefix(o.want.GetLabels()["helm.sh/chart"], chart.Name()+"-")
		return found && strings.IndexAny(strings.TrimPrefix(version, "v"), "0123456789") == 0
	})
}

// orphansOf returns a release's objects that no add-on of this run wants.
func (rel *release) orphansOf(release *helm.Release) (orphans []Ref, err error) {
	objects, err := release.Objects()
	for _, o := range objects {
		ref := RefOf(o)
		if namespaced, _ := rel.namespaced(o); namespaced {
			ref.Namespace = cmp.Or(ref.Namespace, release.Namespace)
		} else {
			ref.Namespace = ""
		}
		if rel.byID[ref.ID()] == nil && rel.wanted[ref.ID()] == "" {
			orphans = append(orphans, ref)
		}
	}
	return orphans, err
}

// refuseTwins fails where the add-on, packed under another release name or
// namespace, would create what the release has under other names.
func (rel *release) refuseTwins(release *helm.Release, orphans []Ref) error {
	ours := rel.addon.Name
	for _, o := range rel.objects {
		ours = cmp.Or(o.want.GetLabels()["app.kubernetes.io/instance"], o.want.GetLabels()["release"], ours)
	}
	for _, o := range rel.objects {
		for _, orphan := range orphans {
			_, suffix, hasName := strings.Cut(orphan.Name, release.Name)
			renamed := ours != release.Name && hasName && strings.HasSuffix("-"+o.Name, suffix)
			moved := orphan.Name == o.Name && orphan.Namespace != o.Namespace
			if o.live == nil && o.Kind == orphan.Kind && (renamed || moved) {
				return fmt.Errorf("%w: this would create %s beside %s of %s; pack the chart with that release's name "+
					"and namespace, as in the file that `%s` writes", ErrConflict, o, orphan, release,
					shell.Join("bundlectl", "import", "helm", release.Name, "-n", release.Namespace))
			}
		}
	}
	return nil
}
