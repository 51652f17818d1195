package publish

import "errors"

// The refusals that have a way out, which the caller words.
var (
	// ErrImmutable marks other content under a version that exists.
	ErrImmutable = errors.New("a version never changes")
	// ErrUnmet marks a change that [Options.Force] would let through.
	ErrUnmet = errors.New("this would leave a requirement unmet")
	// ErrUnfinished marks a promotion that would offer to all what only some have tried.
	ErrUnfinished = errors.New("promoting an unfinished rollout needs a share to start at")
	// ErrOvertaken marks a change that another writer's has made impossible.
	ErrOvertaken = errors.New("another writer changed")
	// ErrNoKey marks an unsigned write to a signed channel.
	ErrNoKey = errors.New("an unsigned write is refused")
	// ErrOtherKey marks a head that none of the writer's keys signed.
	ErrOtherKey = errors.New("a writer builds only on a head that one of its own or trusted keys signed")
	// ErrBadChange marks a pending change that no honest writer would have left.
	ErrBadChange = errors.New("pending change")
	// ErrBehind marks a head that does not follow the last one that this machine signed.
	ErrBehind = errors.New("readers would refuse the result")
	// ErrConfigType marks a bundle with our own config type that a registry would not take.
	ErrConfigType = errors.New("its config has a media type that some registries do not know")
)
