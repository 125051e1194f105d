package loop

import (
	"github.com/tickloop/tickloop/internal/env"
	"github.com/tickloop/tickloop/internal/realtime"
	"github.com/tickloop/tickloop/internal/simhook"
)

// Simulated makes the loop a host of a simulated world.
//
// Deprecated: No code outside this module can make its argument. Use loopsim.World.Host.
func Simulated(host *simhook.Host) Option {
	return func(c *config) { c.SetEnvironment(host.Environment) }
}

// These methods are exported for package loopenv.

func (c *config) SetEnvironment(e env.Environment) { c.environment = e }
func (c *config) SetBubble(b env.Bubble)           { c.bubble = b }
func (c *config) HasClock() bool                   { return c.clock != nil }

// chooseEnvironment is the one place where a loop gets its environment and its clock.
func (l *Loop) chooseEnvironment(cfg *config) error {
	l.busy.jobLevel = working
	cfg.inBubble = realtime.InBubble()
	switch {
	case cfg.environment != nil:
		l.env = cfg.environment
	case !cfg.inBubble:
		l.env = newKernel(l)
	case cfg.clock != nil:
		l.env = newKernelInBubble(l)
	default:
		l.env = newKernelOnBubbleTime(l, cfg.bubble)
		l.busy.jobLevel = notBusy // a job's goroutine is in the bubble, whose clock waits for it
	}
	l.inbox.init(l.env, cfg.maxPosts) // before the clock, which may wake the loop from any goroutine
	host := Local(l, func(*Loop) *env.Host { return &env.Host{Environment: l.env} })
	if cfg.stallHandler != nil {
		host.NameStep = l.nameStep
	}
	l.env.Attach((*environmentView)(l))

	fake := cfg.clock
	if source := l.env.Clock(); source != nil {
		fake = NewFakeClock(func(c *FakeClock) { c.source = source })
	}
	return l.clock.start(l, fake, cfg.resolution)
}

// noteWork tells the environment of work that arrives between Run calls, as
// when one host of a world starts a task on another.
func (l *Loop) noteWork() {
	if l.state.Load() == stateIdle {
		l.env.WorkAdded()
	}
}

// An environmentView is a Loop as its environment sees it. It is a type of its
// own so that these methods are not part of Loop's API.
type environmentView Loop

func (v *environmentView) Runnable() bool {
	return (*Loop)(v).hasWork() || v.tasks.settling.Len() > 0
}

func (v *environmentView) TaskName() string {
	if t := v.tasks.current; t != nil && t.named {
		return v.tasks.names.get(t)
	}
	return ""
}

func (v *environmentView) Call(fn func())            { (*Loop)(v).call(fn) }
func (v *environmentView) PollWatches() (quiet bool) { return v.watcher.poll() }
func (v *environmentView) DispatchWatches()          { v.watcher.dispatch() }
