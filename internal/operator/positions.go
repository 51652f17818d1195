package operator

import (
	"cmp"
	"maps"

	"bundlectl.dev/pkg/trust"
)

// positions is a [trust.Memory] that an Addon's status keeps across restarts.
type positions struct {
	newest map[string]trust.Position
	// sequence is that of the position which was last asked for.
	sequence uint64
}

// Advance needs no lock: a resolution has its own copy, and reads one channel.
func (m *positions) Advance(key string, p trust.Position) (trust.Position, error) {
	held, isNew := m.newest[key].Advance(p)
	if isNew {
		m.newest[key] = held
	}
	m.sequence = held.Sequence
	return held, nil
}

func (m *positions) clone() positions { return positions{newest: maps.Clone(m.newest)} }

// load takes from a status what is newer than the operator remembers.
func (m *positions) load(status Status) {
	if m.newest == nil {
		m.newest = map[string]trust.Position{}
	}
	for key, sequence := range status.Sequences {
		if sequence <= m.newest[key].Sequence {
			continue
		}
		p := trust.Position{Sequence: sequence}
		for _, change := range status.Changes[key] {
			p.Changes = append(p.Changes, trust.Change(change))
		}
		m.newest[key] = p
	}
}

func (m *positions) store(status *Status) {
	status.Sequence = cmp.Or(m.sequence, status.Sequence)
	status.Sequences, status.Changes = map[string]uint64{}, map[string][]Change{}
	for key, p := range m.newest {
		status.Sequences[key] = p.Sequence
		for _, change := range p.Changes {
			status.Changes[key] = append(status.Changes[key], Change(change))
		}
	}
}
