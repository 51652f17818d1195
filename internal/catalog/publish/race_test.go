package publish_test

import (
	"context"
	"errors"
	"sync"
	"testing"

	"bundlectl.dev/internal/catalog/publish"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/client"
	"bundlectl.dev/pkg/trust"
)

// late lets a rival go first, after a writer's checks and before it proposes its change.
type late struct {
	store.Store
	rival func()
}

func (s late) Advance(ctx context.Context, name string, own store.Change, fold store.Fold) error {
	s.rival()
	return s.Store.Advance(ctx, name, own, fold)
}

// onEachSchedule gives a test the ways in which one write can overtake another:
// race runs second in the middle of first.
func onEachSchedule(t *testing.T, test func(t *testing.T, o *origin, race func(first, second func(*origin) error) (error, error))) {
	for _, name := range []string{"directory", "registry", "registry, stalled before its head"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := newOrigin(t)
			if name != "directory" {
				o, _ = newRegistry(t)
			}
			test(t, o, func(first, second func(*origin) error) (errFirst, errSecond error) {
				rival := sync.OnceFunc(func() { errSecond = second(o) })
				var slow store.Store = late{o.store, rival}
				if name == "registry, stalled before its head" {
					slow = &stalling{o.store, func() error { rival(); return nil }}
				}
				errFirst = first(&origin{t, slow, o.opts})
				return errFirst, errSecond
			})
		})
	}
}

func editing(ref string, edit channel.Edit) func(*origin) error {
	return func(o *origin) error {
		_, err := o.edit("stable", ref, edit)
		return err
	}
}

func TestOfTwoWritersThatWouldLeaveARequirementUnmetOneFails(t *testing.T) {
	add := func(o *origin) error {
		_, err := o.tryPush("stable", "app@1.0.0; ; lib")
		return err
	}
	remove, withdraw := editing("lib@1.0.0", channel.Edit{Op: channel.OpRemove}), editing("lib@1.0.0", yank)
	for name, pair := range map[string][2]func(*origin) error{
		"add and remove": {add, remove}, "remove and add": {remove, add}, "add and yank": {add, withdraw}, "yank and add": {withdraw, add},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			onEachSchedule(t, func(t *testing.T, o *origin, race func(first, second func(*origin) error) (error, error)) {
				o.push("stable", "lib@1.0.0")
				first, second := race(pair[0], pair[1])
				if (first == nil) == (second == nil) {
					t.Fatalf("got %v and %v, want exactly one to fail", first, second)
				}
				_ = refuses(0, errors.Join(first, second))(t, "requirement unmet")
				added := (first == nil) == (name[:3] == "add")
				want := map[bool]string{true: "1.0.0"}[added]
				o.offers("stable", "app", 30, want)
				o.offers("stable", "lib", 30, want)
			})
		})
	}
}

func TestOfARacingRaiseAndHaltTheHaltStands(t *testing.T) {
	raise := editing("app@2.0.0", channel.Edit{Op: channel.OpRollout, Percent: 25})
	halt := editing("app@2.0.0", channel.Edit{Op: channel.OpRollout, Reason: "crashes"})
	for name, pair := range map[string][2]func(*origin) error{"raise first": {raise, halt}, "halt first": {halt, raise}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			onEachSchedule(t, func(t *testing.T, o *origin, race func(first, second func(*origin) error) (error, error)) {
				o.push("stable", "app@1.0.0", "app@2.0.0")
				must(o.edit("stable", "app@2.0.0", channel.Edit{Op: channel.OpRollout, Percent: 5}))(t)
				if err := errors.Join(race(pair[0], pair[1])); err != nil && !errors.Is(err, publish.ErrOvertaken) {
					t.Fatal(err)
				}
				if e := o.channel("stable").Entry("app", "2.0.0"); e.Percent() != 0 || e.Halt == nil {
					t.Errorf("it is at %d%%, with the halt %v", e.Percent(), e.Halt)
				}
				must(o.writer().Rollback(t.Context(), "stable", 2))(t)
				if o.channel("stable").Entry("app", "2.0.0").Halt == nil {
					t.Error("a rollback lifted the halt")
				}
			})
		})
	}
}

func TestAYankThatRacesWithARemoveStillHolds(t *testing.T) {
	onEachSchedule(t, func(t *testing.T, o *origin, race func(first, second func(*origin) error) (error, error)) {
		o.push("stable", "app@1.0.0", "app@2.0.0")
		if err := errors.Join(race(editing("app@2.0.0", yank), editing("app@2.0.0", channel.Edit{Op: channel.OpRemove}))); err != nil {
			t.Fatal(err)
		}
		o.push("stable", "app@2.0.0")
		o.offers("stable", "app", 30, "1.0.0")
	})
}

func TestAForkIsRefusedLongAfterItsHeadsStopListingTheLostChange(t *testing.T) {
	key := newKey(t)
	o := newOrigin(t).with(signedBy(key))
	o.push("stable", "app@1.0.0", "app@2.0.0", "other@1.0.0")
	backup := o.channel("stable").Head.Raw
	readers := map[string]*client.Client{"in memory": client.FromSource(o.store, client.Options{})}
	state := t.TempDir()
	read := func() map[string]error {
		verifier := &trust.Verifier{Keys: []trust.PublicKey{key.Public()}, Memory: trust.FileMemory(state)}
		readers["on disk"] = client.FromSource(o.store, client.Options{Verifier: verifier})
		errs := map[string]error{}
		for name, reader := range readers {
			_, errs[name] = reader.Channel(t.Context(), "stable")
		}
		return errs
	}
	goOn := func() {
		for i := range channel.FoldWindow + 10 {
			must(o.edit("stable", "other@1.0.0", channel.Edit{Op: channel.OpRollout, Percent: i}))(t)
		}
	}
	require := func(want error) {
		t.Helper()
		for name, err := range read() {
			if !errors.Is(err, want) {
				t.Errorf("the reader %s got %v, want %v", name, err, want)
			}
		}
	}
	must(o.edit("stable", "app@2.0.0", yank))(t)
	require(nil)
	if err := o.store.SetHead(t.Context(), "stable", &store.Next{Head: backup}); err != nil {
		t.Fatal(err)
	}
	goOn()
	require(trust.ErrForked)

	must(o.writer().Recover(t.Context(), "stable", publish.RecoverOptions{Sequence: 2}))(t)
	o.push("stable", "other@2.0.0")
	require(nil)
	goOn() // far ahead on one line of history is no fork
	require(nil)
}
