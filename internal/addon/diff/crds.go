package diff

import (
	"fmt"
	"slices"

	"bundlectl.dev/pkg/manifest"
)

// LostVersion is a version of a custom resource that is no longer served.
type LostVersion struct {
	CRD     string `json:"crd"`
	Version string `json:"version"`
	// How is "unserved" where the CRD still lists the version, "dropped" where
	// it does not, and "deleted" where the whole CRD is gone.
	How string `json:"how"`
	// Stored marks the version in which objects were stored.
	Stored bool `json:"stored"`
}

func (v LostVersion) String() string {
	name := v.CRD + " " + v.Version
	switch {
	case v.How == "deleted":
		return name + ": the CRD is gone, and deleting it deletes its objects"
	case v.How == "unserved":
		return name + ": no longer served"
	case v.Stored:
		return fmt.Sprintf("%s: removed though objects are stored in it, "+
			"so the apply fails until they are migrated and status.storedVersions is mended", name)
	}
	return name + ": removed"
}

type crdVersion struct {
	name           string
	served, stored bool
}

func lostVersions(old, next manifest.Object) (lost []LostVersion) {
	if !old.IsCRD() {
		return nil
	}
	now := crdVersions(next)
	for _, v := range crdVersions(old) {
		how := "unserved"
		switch i := slices.IndexFunc(now, func(n crdVersion) bool { return n.name == v.name }); {
		case !v.served && !v.stored, i >= 0 && (now[i].served || !v.served):
			continue
		case next.Content == nil:
			how = "deleted"
		case i < 0:
			how = "dropped"
		}
		lost = append(lost, LostVersion{old.Name(), v.name, how, v.stored})
	}
	return lost
}

func crdVersions(crd manifest.Object) (all []crdVersion) {
	for _, v := range items(crd.Get("spec", "versions")) {
		all = append(all, crdVersion{text(v["name"]), v["served"] == true, v["storage"] == true})
	}
	if only := text(crd.Get("spec", "version")); all == nil && only != "" { // v1beta1's short form
		all = append(all, crdVersion{only, true, true})
	}
	return all
}
