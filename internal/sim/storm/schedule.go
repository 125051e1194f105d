package storm

import (
	"slices"
	"time"
)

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
		switch f.Long = f.disruptive() && f.Length >= limit; {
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
			if f.At = p.Start + p.startTime(placed); !f.disruptive() || !slices.ContainsFunc(reserved, f.overlaps) {
				break
			}
		}
		if placed = append(placed, f); i < len(long) {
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
