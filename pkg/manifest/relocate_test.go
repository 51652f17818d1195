package manifest

import (
	"strings"
	"testing"
)

func TestNoTwoImagesShareARelocatedName(t *testing.T) {
	long := strings.Repeat("a", 120)
	refs := []string{
		"a.test:5000/x", "a.test-5000/x", "a.test-5000:80/x", "a.test-5000-80/x", "a.test/5000/x",
		"a.test/b/c", "a.test/b_c", "a.test/b__c", "a.test/b-c", "b/c", "a.test/" + long + "/b", "a.test/" + long + "/c",
	}
	for _, registry := range []string{"in.test/p", "in.test/p" + FlatLayout} {
		seen := map[string]string{}
		for _, ref := range refs {
			got := Relocate(ref+":v1", registry)
			if _, err := ParseImage(got); err != nil || seen[got] != "" {
				t.Errorf("%s becomes %s, like %q (%v)", ref, got, seen[got], err)
			}
			seen[got] = ref
			if strings.HasSuffix(registry, FlatLayout) && strings.Count(got, "/") != 2 {
				t.Errorf("%s is not flat", got)
			}
		}
	}
	if got := Relocate("a.test:5000/b/c:v1", "in.test/p"+FlatLayout); got != "in.test/p/a.test-5000_b_c:v1" {
		t.Errorf("got %s", got)
	}
}
