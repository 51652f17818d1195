package channelsync

import (
	"fmt"
	"slices"

	"bundlectl.dev/internal/catalog/publish"
	"bundlectl.dev/pkg/channel"
)

// planRollouts raises, holds or stops each rollout of the listed add-ons and of
// those that they may require.
func (p *planner) planRollouts() error {
	for _, addon := range p.state.Index.Closure(p.spec.names()) {
		for _, version := range versionsOf(p.state, addon) {
			ref, e := publish.Ref{Addon: addon, Version: version}, p.state.Variants(addon, version)[0]
			// The last step is watched for as long as the others.
			finished := e.Percent() == 100 && !p.targetTimes.raisedLately(ref)
			if finished || e.Yanked != nil || p.base.YankOf(addon, version) != nil {
				continue
			}
			if err := p.planRollout(ref, &e); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *planner) planRollout(ref publish.Ref, e *channel.Entry) error {
	percent := e.Percent()
	step := Step{Addon: ref.Addon, Version: ref.Version, From: &percent}
	if percent == 0 {
		step.Action, step.To, step.Reason = ActionHalted, &percent, `"bundlectl channel rollout" resumes it`
		if e.Halt != nil {
			step.Reason = e.Halt.Reason + "; " + step.Reason
		}
		p.steps = append(p.steps, step)
		return nil
	}
	health, err := p.healthOf(ref, e)
	left, yank := p.targetTimes.left(ref), p.source.YankOf(ref.Addon, ref.Version)
	switch {
	case err == nil && len(health.failed) > p.spec.Rollout.MaxFailed:
		return p.stop(step, health)
	case percent == 100:
	case err != nil:
		p.wait(ref, &percent, "the fleet cannot be asked: "+err.Error())
	case yank != nil:
		p.wait(ref, &percent, fmt.Sprintf("it is yanked in %s: %s", p.spec.From, yank.Reason))
	case left > 0:
		p.wait(ref, &percent, fmt.Sprintf("this step lasts another %s; %s", roughly(left), health))
	case len(health.pending) > 0:
		p.wait(ref, &percent, health.String())
	default:
		return p.raise(step, health)
	}
	return nil
}

func (p *planner) raise(step Step, health health) error {
	steps := p.spec.Rollout.Steps
	next := steps[slices.IndexFunc(steps, func(percent int) bool { return percent > *step.From })]
	step.Action, step.To, step.Reason = ActionRaise, &next, health.String()
	p.steps = append(p.steps, step)
	_, err := p.edit(channel.Edit{
		Op: channel.OpRollout, Addon: step.Addon, Version: step.Version, Percent: next, Expect: step.From,
	})
	return err
}

// stop makes a halt or a yank that no later sync lifts. It expects nothing of the
// share, so it stands whatever raise it races with.
func (p *planner) stop(step Step, health health) error {
	reason := fmt.Sprintf("at %d%% it failed on %s", *step.From, some(health.failed))
	step.Action, step.Failed, step.Reason = p.spec.Rollout.OnFailure, true, reason
	edit := channel.Edit{Op: channel.OpYank, Addon: step.Addon, Version: step.Version, Reason: reason}
	if step.Action == ActionHalt {
		edit.Op, step.To = channel.OpRollout, new(0)
	}
	p.steps = append(p.steps, step)
	_, err := p.edit(edit)
	return err
}
