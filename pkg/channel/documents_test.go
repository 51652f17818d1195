package channel_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"bundlectl.dev/internal/base/channeltest"
	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/kube"
	"bundlectl.dev/pkg/trust"
)

func sample(t testing.TB) (head, index, list []byte) {
	c := channeltest.New(t, "app@1.9.0; kube <1.25", "app@1.10.0; requires lib@>=1; rollout 10", "lib@1.0.0; yanked leaks; serves a.example/v1/A")
	head, err := document.Marshal(channel.Head{
		APIVersion: document.APIVersion, Kind: "ChannelHead", Origin: "test", Channel: "stable", Sequence: 1, Index: channel.RefTo(c.Index.Raw),
	})
	if err != nil {
		t.Fatal(err)
	}
	return head, c.Index.Raw, c.Lists["app"].Raw
}

func parseHeadPayload(payload []byte) error {
	envelope, err := trust.Seal(channel.HeadPayloadType, payload, nil)
	if err == nil {
		_, err = channel.ParseHead(envelope)
	}
	return err
}

func TestMalformedDocumentsAreIntegrityFailures(t *testing.T) {
	head, index, list := sample(t)
	parseIndex := func(data []byte) error { _, err := channel.ParseIndex(data); return err }
	parseList := func(data []byte) error { _, err := channel.ParseEntryList(data); return err }
	for _, c := range []struct {
		data  []byte
		parse func([]byte) error
		edits [][2]string
	}{
		{head, parseHeadPayload, [][2]string{{`"sequence":1`, `"sequence":0`}, {`"stable"`, `"../x"`}, {"sha256:", "sha256:../"}, {"ChannelHead", "Other"}}},
		{index, parseIndex, [][2]string{{`"app"`, `"zebra"`}, {`"app"`, `"../app"`}, {`"1.34"`, `"soon"`}, {`"size":`, `"size":-`}, {"]}\n", ""}}},
		{list, parseList, [][2]string{{"1.10.0", "1.9.0"}, {"1.10.0", "v1.10"}, {"1.10.0", "2.0.0/.."}, {`"rollout":10`, `"rollout":101`}, {`"lib"`, `"a/b"`}}},
	} {
		if err := c.parse(c.data); err != nil {
			t.Fatal(err)
		}
		for _, edit := range c.edits {
			if err := c.parse(bytes.Replace(c.data, []byte(edit[0]), []byte(edit[1]), 1)); !errors.Is(err, bundle.ErrIntegrity) {
				t.Errorf("%s in place of %s: got %v", edit[1], edit[0], err)
			}
		}
		if err := c.parse(bytes.Replace(c.data, []byte("{"), []byte(`{"later":[1],`), 1)); err != nil {
			t.Errorf("an unknown field was not passed over: %v", err)
		}
		err := c.parse(bytes.Replace(c.data, []byte("dev/v1"), []byte("dev/v2"), 1))
		if !errors.Is(err, document.ErrNewer) || errors.Is(err, bundle.ErrIntegrity) || !strings.Contains(err.Error(), "bundlectl.dev/v2") {
			t.Errorf("a newer apiVersion: got %v", err)
		}
	}
}

func TestTheOrderOfAddsShapesNoDocument(t *testing.T) {
	var lines []string
	for i := range 30 {
		lines = append(lines, fmt.Sprintf("app%d@1.%d.0; requires lib%d", i%4, i, i%3))
	}
	want := channeltest.New(t, lines...).Index.Raw
	random := rand.New(rand.NewPCG(1, 2))
	for range 20 {
		random.Shuffle(len(lines), func(i, j int) { lines[i], lines[j] = lines[j], lines[i] })
		if got := channeltest.New(t, lines...).Index.Raw; !bytes.Equal(got, want) {
			t.Fatalf("%v gave another index", lines)
		}
	}
}

func TestApplyLeavesItsChannelAlone(t *testing.T) {
	c := channeltest.New(t, "app@1.0.0", "lib@1.0.0")
	edits := []channel.Edit{
		{Op: channel.OpYank, Addon: "app", Version: "1.0.0", Reason: "leaks"},
		{Op: channel.OpRemove, Addon: "lib", Version: "1.0.0"},
	}
	next, events, err := c.Apply(edits)
	if err != nil || len(events) != 2 || len(next.Names()) != 1 || next.Entry("app", "1.0.0").Yanked == nil {
		t.Fatalf("got %v, %v", events, err)
	}
	if c.Entry("app", "1.0.0").Yanked != nil || len(c.Names()) != 2 {
		t.Error("the first channel changed")
	}
	if _, events, err := next.Apply(edits); err != nil || len(events) > 0 {
		t.Errorf("the same edits again gave %v, %v", events, err)
	}
	rival := *c.Entry("app", "1.0.0")
	rival.Ref = channel.RefTo([]byte("other"))
	for _, edit := range []channel.Edit{{Op: channel.OpAdd, Addon: "app", Version: "1.0.0", Entry: &rival}, {Op: channel.OpRollout, Addon: "lib", Version: "1.0.0"}} {
		if _, _, err := next.Apply([]channel.Edit{edit}); !errors.Is(err, channel.ErrConflict) {
			t.Errorf("%s: got %v", edit.Op, err)
		}
	}
}

func FuzzHead(f *testing.F) {
	head, _, _ := sample(f)
	f.Add(head)
	f.Fuzz(func(t *testing.T, payload []byte) {
		if err := parseHeadPayload(payload); err != nil && !errors.Is(err, bundle.ErrIntegrity) && !errors.Is(err, document.ErrNewer) {
			t.Errorf("%v is of no known kind", err)
		}
	})
}

// FuzzIndexAndEntries holds that whatever parses can be resolved and edited.
func FuzzIndexAndEntries(f *testing.F) {
	_, index, list := sample(f)
	f.Add(index, list)
	f.Fuzz(func(t *testing.T, indexData, listData []byte) {
		index, indexErr := channel.ParseIndex(indexData)
		list, listErr := channel.ParseEntryList(listData)
		if indexErr != nil || listErr != nil {
			return
		}
		c := &channel.Channel{Head: &channel.Head{}, Index: index, Lists: map[string]*channel.EntryList{list.Name: list}}
		if _, err := channel.Resolve(c, channel.Query{Addons: channeltest.Refs(list.Name), Kubernetes: kube.Minor(24)}); err != nil && err.Error() == "" {
			t.Error("an error with no text")
		}
		if next, _, err := c.Apply([]channel.Edit{{Op: channel.OpRemove, Addon: list.Name, Version: "1.9.0"}}); err == nil {
			if _, err := channel.ParseIndex(next.Index.Raw); err != nil {
				t.Errorf("wrote an index that cannot be read: %v", err)
			}
		}
	})
}
