package storm

import (
	"slices"
	"time"

	"github.com/tickloop/tickloop/internal/sim/network"
)

// This file draws the single faults of a plan. Nothing is known about the daemon's
// own timeouts, so lengths are spread widely, in proportion to the storm's.

const (
	// A kill or crash that is aimed comes this long after its activity.
	minAimDelay = time.Millisecond
	maxAimDelay = 20 * time.Millisecond
	// maxDrift is how far a clock's rate may be from true, in thousandths.
	maxDrift = 100
)

func (p *planner) partition() Fault {
	f := Fault{Kind: Partition, Length: p.longerLength()}
	switch shape := p.r.IntN(10); {
	case shape < 5: // isolate one machine
		f.Hosts, f.Peers = p.machines(1), p.Hosts
		if len(p.Machines) > 1 && p.chance(0.5) {
			f.Peers = p.Machines // the client still reaches it
		}
		if p.chance(p.aimedShare / 2) {
			f.Aim = p.aim(0)
		}
	case shape < 8: // split the hosts in two
		f.Hosts = p.sample(p.Hosts, 1+p.r.IntN(len(p.Hosts)-1))
		f.Peers = without(p.Hosts, f.Hosts)
	default:
		f.Hosts, f.Peers = p.pair()
	}
	f.OneWay = p.chance(0.25)
	if f.OneWay && f.Aim.After == 0 && p.chance(0.5) {
		f.Hosts, f.Peers = without(f.Peers, f.Hosts), f.Hosts
	}
	if p.chance(0.1) {
		f.Period = max(f.Length/time.Duration(3+2*p.r.IntN(6)), 1)
	}
	return f
}

func (p *planner) delay() Fault {
	f := Fault{Length: p.longerLength()}
	switch kind := p.r.IntN(10); {
	case kind < 3 || len(p.Hosts) < 2:
		f.Kind, f.Hosts = SlowDisk, p.oneOrAllMachines()
		f.Delay.Max = p.between(5*time.Millisecond, p.Length/30)
		return f
	case kind < 7:
		most := p.between(5*time.Millisecond, p.Length/10)
		if p.chance(0.3) { // late enough to outlast a timeout
			most, f.Length = scale(p.Length, p.logUniform(0.02, 0.25)), p.longLength()
		}
		f.Kind, f.Delay = SlowLinks, network.Span{Max: most}
		if p.chance(0.5) { // evenly slow, where the other kind reorders datagrams
			f.Delay.Min = most * 3 / 4
		}
	case kind < 9:
		f.Kind, f.Probability = Loss, p.logUniform(0.05, 0.6)
	default:
		f.Kind, f.Probability = Duplication, p.logUniform(0.1, 1)
	}
	switch p.r.IntN(3) {
	case 0:
		f.Hosts, f.Peers, f.OneWay = p.Hosts, p.Hosts, true
	case 1:
		f.Hosts, f.Peers, f.OneWay = p.machines(1), p.Hosts, p.chance(0.5)
	default:
		f.Hosts, f.Peers = p.pair()
		f.OneWay = p.chance(0.5)
	}
	return f
}

func (p *planner) reset() Fault {
	f := Fault{Kind: Reset, Hosts: p.machines(1), Peers: p.Hosts}
	if p.chance(p.aimedShare) {
		f.Aim = p.aim(0) // with no delay, what was just sent is lost
	} else if p.chance(0.5) {
		f.Hosts, f.Peers = p.pair()
	}
	return f
}

func (p *planner) stall() Fault {
	f := Fault{Kind: Stall, Length: p.longerLength(), Hosts: p.machines(1)}
	if p.chance(0.5) { // a short stall is little more than a slow link
		f.Length = p.longLength()
	}
	if p.chance(p.aimedShare / 2) {
		f.Aim = p.aim(0)
	}
	return f
}

// canFreeze reports whether f is a stall that freeze can add to.
func (p *planner) canFreeze(f *Fault) bool {
	return f.Kind == Stall && f.Aim.After == 0 && p.Classes&Partitions != 0 && len(p.Machines) > 1
}

// freeze returns a partition that covers a stall and outlasts it, as when a virtual
// machine is paused. The host then runs again before it can learn what it has missed.
func (p *planner) freeze(stall *Fault) Fault {
	return Fault{Kind: Partition, At: stall.At, Length: scale(stall.Length, p.logUniform(1.05, 2)), Hosts: stall.Hosts, Peers: p.Machines}
}

// leavesSomeBehind reports whether f keeps some machines away for long, while the others can go on.
func (p *planner) leavesSomeBehind(f *Fault) bool {
	return f.Long && len(f.Hosts) < len(p.Machines) && slices.Contains(p.Machines, f.Hosts[0])
}

// outageOnReturn returns a quick restart of every machine, aimed at the end of absence.
// The hosts that missed something then meet the others with only what those have stored.
func (p *planner) outageOnReturn(absence *Fault) Fault {
	f := Fault{Kind: Crash, At: absence.At, Length: p.between(time.Millisecond, p.quickRestart), Hosts: p.Machines}
	if p.drawn&Crashes == 0 {
		f.Kind = Kill
	}
	f.Aim = Aim{After: Return, Timeout: p.Length}
	return f
}

// aimAtBusiest has a fault that takes one machine away choose the next to send instead.
// That is most often a leader or a primary, whose absence matters most.
func (p *planner) aimAtBusiest(f *Fault) {
	isolates := f.Kind != Partition || slices.Contains(f.Peers, f.Hosts[0])
	if len(f.Hosts) == 1 && isolates {
		f.Aim = Aim{After: Send, Delay: minAimDelay, Timeout: f.Length / 2, AnyHost: true}
	}
}

// outage draws a kill or a crash, which ends with a restart.
func (p *planner) outage(kind Kind) Fault {
	f := Fault{Kind: kind, Length: p.length(), Hosts: p.machines(1)}
	if p.chance(p.aimedShare) {
		f.Aim = p.aim(p.between(minAimDelay, p.longestAim))
		f.Aim.OrLongWrite = kind == Kill && f.Aim.After != Rewrite && p.chance(0.4)
	}
	if f.Aim.After != 0 || p.chance(0.3) { // back before its peers have noticed
		f.Length = p.between(time.Millisecond, p.quickRestart)
	}
	switch {
	case len(p.Machines) > 1 && p.chance(3/float64(p.count)): // the others must do without it
		f.Length = p.longLength()
	case p.chance(p.totalShare):
		f.Hosts, f.Aim.AnyHost = p.Machines, false
	case len(p.Machines) > 2 && p.chance(0.2):
		f.Hosts, f.Aim.AnyHost = p.machines(2+p.r.IntN(len(p.Machines)-2)), false
	}
	return f
}

// vary has some resets tell only one end, and some kills begin with SIGTERM. The time that
// such a kill allows is spread widely, so that some shutdowns finish and others are cut short.
func (p *planner) vary(f *Fault) {
	switch {
	case f.Kind == Reset && p.chance(0.4):
		f.Told = OnlyHosts + Ends(p.r.IntN(2))
	case f.Kind == Kill && !f.Aim.OrLongWrite && p.chance(0.4):
		f.Grace = p.between(time.Millisecond, p.Length/10)
		if p.chance(0.3) { // between the first few file calls, which need no sync
			f.Grace = p.between(10*time.Microsecond, time.Millisecond)
		}
		f.Length += f.Grace
	}
}

// drift is long, as a clock needs time to gain anything, and mostly at the limits.
func (p *planner) drift() Fault {
	f := Fault{Kind: Drift, Length: scale(p.Length, p.logUniform(0.2, 1)), Hosts: p.Machines}
	for range f.Hosts {
		thousandths := maxDrift * (2*p.r.IntN(2) - 1)
		if p.chance(0.2) {
			thousandths = p.r.IntN(2*maxDrift+1) - maxDrift
		}
		f.Rates = append(f.Rates, float64(1000+thousandths)/1000)
	}
	return f
}

func (p *planner) diskErrors() Fault {
	f := Fault{Kind: DiskErrors, Length: p.length(), Hosts: p.oneOrAllMachines(), Probability: p.logUniform(0.05, 0.7)}
	f.AllCalls = p.chance(0.5) // the others let a daemon that restarts get as far as its next sync
	return f
}

func (p *planner) aim(delay time.Duration) Aim {
	aim := Aim{After: p.favourite, Delay: delay, Timeout: p.Length / 4, AnyHost: p.chance(0.5)}
	if p.chance(0.5) {
		aim.After = p.activity()
	}
	if aim.After == Rewrite { // it may come only once or twice in a storm
		aim.Timeout = p.Length
	}
	return aim
}

func (p *planner) activity() Activity {
	activities := [...]Activity{Write, Sync, Send, SendAfterWrite, Rewrite}
	return activities[p.r.IntN(len(activities))]
}

func (p *planner) length() time.Duration { return scale(p.typical, p.logUniform(0.25, 4)) }

// longerLength is length, except that a few faults in each storm last for a good part
// of it. Those outlast the daemon's timeouts even when the others are short.
func (p *planner) longerLength() time.Duration {
	if p.chance(min(0.4, 7/float64(p.count))) {
		return p.longLength()
	}
	return p.length()
}

func (p *planner) longLength() time.Duration { return scale(p.Length, p.logUniform(0.05, 0.45)) }

func (p *planner) machines(n int) []string { return p.sample(p.Machines, n) }

func (p *planner) oneOrAllMachines() []string {
	if p.chance(0.3) {
		return p.Machines
	}
	return p.machines(1)
}

// pair returns the two ends of one link.
func (p *planner) pair() (a, b []string) {
	a = p.sample(p.Hosts, 1)
	return a, p.sample(without(p.Hosts, a), 1)
}

// sample returns n of the hosts, in their own order.
func (p *planner) sample(hosts []string, n int) []string {
	chosen := make([]string, n)
	for i, index := range slices.Sorted(slices.Values(p.r.Perm(len(hosts))[:n])) {
		chosen[i] = hosts[index]
	}
	return chosen
}
