package storm

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"time"
)

// A Class is a set of the kinds of fault that a user can ask for. The bits are those of loopsim.Faults.
type Class uint

// The classes.
const (
	Partitions Class = 1 << iota
	Delays
	Resets
	Stalls
	Kills
	Crashes
	ClockDrift
	DiskFailures
)

// A plan has from minFaults to maxFaults.
const (
	minFaults = 10
	maxFaults = 80
)

// Options say what a storm may do.
type Options struct {
	Start, Length time.Duration
	Classes       Class
	Hosts         []string // the links between these can fail
	Machines      []string // those of Hosts that can also fail themselves
}

// A planner draws one storm. Bugs differ in the conditions that they need, so it
// first draws a character for the whole storm: which classes occur, how often, and
// for how long. That finds more than one even mix would.
type planner struct {
	Options
	r *rand.Rand

	drawn        Class // those of Classes that this storm uses
	count        int
	typical      time.Duration // the median length of a fault
	aimedShare   float64       // of the faults that can be aimed
	favourite    Activity      // half of the aims are at this
	quickRestart time.Duration // the longest that a quick restart takes
	longestAim   time.Duration // the longest that a kill or crash comes after its activity
	burstShare   float64       // of all faults, those that closely follow another
	totalShare   float64       // of kills and crashes, those that take down every machine
}

// A generator draws the faults of one class.
type generator struct {
	class  Class
	share  float64 // of storms, those that have this class
	weight float64 // how many of their faults it gets, beside the other classes
	draw   func(*planner) Fault
}

var generators = []generator{
	{Partitions, 0.65, 3, (*planner).partition},
	{Delays, 0.55, 2, (*planner).delay},
	{Resets, 0.5, 1, (*planner).reset},
	{Stalls, 0.55, 1.5, (*planner).stall},
	{Kills, 0.55, 1.5, func(p *planner) Fault { return p.outage(Kill) }},
	{Crashes, 0.7, 3, func(p *planner) Fault { return p.outage(Crash) }},
	{ClockDrift, 0.8, 1, (*planner).drift},
	{DiskFailures, 0.6, 2, (*planner).diskErrors},
}

// Plan returns the faults of a storm, in order of time. It returns none if the
// options leave nothing to do, as with partitions among one host.
func Plan(r *rand.Rand, opts Options) []Fault {
	p := &planner{Options: opts, r: r}
	mix := p.drawMix()
	if len(mix) == 0 || opts.Length == 0 {
		return nil
	}
	for _, g := range mix {
		p.drawn |= g.class
	}
	p.count = p.drawCount()
	p.typical = scale(opts.Length/time.Duration(p.count), p.logUniform(0.15, 2))
	p.aimedShare = 0.3 + 0.6*r.Float64()
	p.totalShare = p.logUniform(0.05, 0.7)
	p.burstShare = 0.1 + 0.6*r.Float64()
	p.longestAim = p.between(2*minAimDelay, maxAimDelay)
	p.favourite = p.activity()
	p.quickRestart = p.between(2*time.Millisecond, min(200*time.Millisecond, opts.Length/30))

	faults := make([]Fault, p.count)
	for i := range faults {
		faults[i] = p.choose(mix).draw(p)
	}
	faults = p.schedule(faults)
	for i := range faults {
		p.vary(&faults[i])
	}
	slices.SortStableFunc(faults, func(a, b Fault) int { return cmp.Compare(a.At, b.At) })
	return faults
}

// drawCount makes most storms dense, which suits a bug that needs one lucky fault. The
// rest are sparse, for bugs that need the daemon to get somewhere between faults.
func (p *planner) drawCount() int {
	if p.chance(0.3) {
		return minFaults + p.r.IntN(2*minFaults)
	}
	return minFaults + max(p.r.IntN(maxFaults-minFaults+1), p.r.IntN(maxFaults-minFaults+1))
}

// drawMix returns the generators that this storm uses, with its own weights.
func (p *planner) drawMix() []generator {
	possible := p.Classes
	if len(p.Hosts) < 2 {
		possible &^= Partitions | Resets
	}
	if len(p.Machines) == 0 {
		return nil // only the client is named, and it has no link to itself
	}
	allowed := slices.DeleteFunc(slices.Clone(generators), func(g generator) bool { return g.class&possible == 0 })
	var mix []generator
	for len(mix) == 0 && len(allowed) > 0 {
		for _, g := range allowed {
			if p.chance(g.share) {
				g.weight *= p.logUniform(1, 6)
				mix = append(mix, g)
			}
		}
	}
	return mix
}

func (p *planner) choose(mix []generator) generator {
	var chosen generator
	total := 0.0
	for _, g := range mix {
		total += g.weight
		if p.chance(g.weight / total) {
			chosen = g
		}
	}
	return chosen
}

func (p *planner) chance(probability float64) bool { return p.r.Float64() < probability }

// logUniform draws from low to high, with each factor of ten as likely as the next.
// It keeps three decimal places, as math.Pow's last bits differ between machines.
func (p *planner) logUniform(low, high float64) float64 {
	return low * math.Round(1000*math.Pow(high/low, p.r.Float64())) / 1000
}

// between is logUniform for durations. It returns low if high is less.
func (p *planner) between(low, high time.Duration) time.Duration {
	return scale(low, p.logUniform(1, max(float64(high)/float64(low), 1)))
}

// scale returns d times factor, and at least a nanosecond.
func scale(d time.Duration, factor float64) time.Duration {
	return time.Duration(min(max(float64(d)*factor, 1), 1<<62))
}

const (
	// A disruptive fault is long if it lasts for longShare of its storm.
	longShare = 0.05
	// In a storm that keeps its long faults apart, they fill at most this much of it.
	maxLongShare = 0.7
	// maxTries bounds the draws for a time that is clear of them.
	maxTries = 10
)

// disruptive reports whether f can keep a host from doing any useful work.
func (f *Fault) disruptive() bool {
	return f.Kind == Partition || f.Kind == Stall || f.Kind == Kill || f.Kind == Crash
}

// schedule gives faults their times, and returns as many as it was given.
//
// Some bugs need faults to pile up. Others need the healthy hosts to make progress while
// one is away, which they rarely can in a dense storm. So most storms keep every
// other disruptive fault short, and clear of their long ones.
func (p *planner) schedule(faults []Fault) []Fault {
	var long, others []Fault
	apart, room := p.chance(0.6), scale(p.Length, maxLongShare)
	for _, f := range faults {
		limit := scale(p.Length, longShare)
		f.Long = f.disruptive() && f.Length >= limit
		switch {
		case !apart || !f.disruptive():
			others = append(others, f)
		case f.Long && f.Length <= room:
			long, room = append(long, f), room-f.Length
		default:
			f.Length, f.Long = scale(min(f.Length, limit), 0.3), false
			others = append(others, f)
		}
	}

	var placed, reserved []Fault
	for i, f := range slices.Concat(long, others) {
		if f.Long && p.chance(0.6) {
			p.aimAtBusiest(&f)
		}
		for range maxTries {
			f.At = p.Start + p.startTime(placed)
			if !f.disruptive() || !slices.ContainsFunc(reserved, f.overlaps) {
				break
			}
		}
		placed = append(placed, f)
		if i < len(long) {
			reserved = append(reserved, f)
		}
		if p.canFreeze(&f) && p.chance(0.5) {
			placed = append(placed, p.freeze(&f))
		}
		// A storm that has drawn no restarts gets none here, as they wipe out what a bug has left in memory.
		if p.drawn&(Kills|Crashes) != 0 && p.leavesSomeBehind(&f) && p.chance(0.8) {
			placed = append(placed, p.outageOnReturn(&f))
		}
	}
	return placed[:len(faults)]
}

func (f *Fault) overlaps(other Fault) bool {
	return f.At-other.At < other.Length && other.At-f.At < f.Length
}

// startTime returns a time from the storm's start. Many bugs need a second fault
// while a daemon is still dealing with the first, so some faults closely follow the
// beginning or the end of another.
func (p *planner) startTime(earlier []Fault) time.Duration {
	if len(earlier) > 0 && p.chance(p.burstShare) {
		other := &earlier[p.r.IntN(len(earlier))]
		at := other.At - p.Start + scale(p.typical, p.logUniform(0.01, 1))
		if p.chance(0.5) {
			at += other.Length
		}
		if 0 <= at && at < p.Length { // a huge sum wraps around
			return at
		}
	}
	return time.Duration(p.r.Int64N(int64(p.Length)))
}
