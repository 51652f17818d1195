package plan

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"bundlectl.dev/internal/addon"
)

// WriteLocks writes what runs during each step to dir/FROM-to-TO.lock, and what
// runs after each earlier round of it to dir/FROM-to-TO-roundN.lock. It records
// the files in the steps, and removes those that an earlier plan left for them.
func (p *Plan) WriteLocks(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	if err := p.removeLocks(dir); err != nil {
		return err
	}
	for i := range p.Steps {
		s := &p.Steps[i]
		for round, picks := range s.rounds {
			name, runsOn := s.From+"-to-"+s.To, s.To
			if round < len(s.rounds)-1 {
				name, runsOn = fmt.Sprintf("%s-round%d", name, round+1), s.From
			}
			path := filepath.Join(dir, name+".lock")
			lock := addon.Lock{Channel: p.Channel, Kubernetes: runsOn, Channels: map[string]string{}, Addons: picks}
			for _, pick := range picks {
				if other, ok := p.Channels[pick.Name]; ok {
					lock.Channels[pick.Name] = other
				}
			}
			if err := lock.Write(path); err != nil {
				return err
			}
			s.Locks = append(s.Locks, path)
		}
	}
	return nil
}

// removeLocks keeps a round that is no longer needed, or a step that is now
// blocked, from passing for a part of this plan.
func (p *Plan) removeLocks(dir string) error {
	files, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, file := range files {
		for i, to := range p.minors[1:] {
			ending, ours := strings.CutPrefix(file.Name(), p.minors[i].String()+"-to-"+to.String())
			if ours && lockEnding.MatchString(ending) {
				err = errors.Join(err, os.Remove(filepath.Join(dir, file.Name())))
			}
		}
	}
	return err
}

var lockEnding = regexp.MustCompile(`^(-round[0-9]+)?\.lock$`)
