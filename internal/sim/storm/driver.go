package storm

import (
	"slices"
	"time"

	"github.com/tickloop/tickloop/internal/sim/agenda"
)

// A Driver begins and ends the faults of one storm at their times. It acts only
// from the agenda, and so between the steps of hosts.
type Driver struct {
	agenda *agenda.Agenda
	end    time.Duration
	apply  func(*Fault) (undo func())

	runs    []*run
	waiting []*run          // aimed faults whose activity has not come, oldest first
	aimed   *run            // the one whose activity has come, until it begins
	wrote   map[string]bool // the hosts that have written since their last send
	stopped bool
}

// A run is the progress of one fault.
type run struct {
	*Fault
	next agenda.Entry
	undo func() // nil unless it is in effect
}

// Start schedules faults, none of which lasts beyond end. The driver calls apply to cause each.
func Start(a *agenda.Agenda, faults []*Fault, end time.Duration, apply func(*Fault) (undo func())) *Driver {
	d := &Driver{agenda: a, end: end, apply: apply, wrote: map[string]bool{}}
	for _, f := range faults {
		r := &run{Fault: f}
		d.runs = append(d.runs, r)
		if f.Aim.After == 0 {
			d.schedule(r, f.At, d.begin)
		} else {
			d.schedule(r, f.At, d.await)
		}
	}
	return d
}

// Stop undoes the faults that are in effect, and drops those that have not begun.
func (d *Driver) Stop() {
	d.stopped, d.waiting = true, nil
	for _, r := range d.runs {
		d.agenda.Cancel(&r.next)
		r.turnOff()
	}
}

// Note tells the driver that one of the storm's machines has written, synced or sent. The
// rarer activities come first, as the faults that wait for them have fewer chances.
func (d *Driver) Note(host string, activity Activity) {
	switch {
	case activity == Write:
		d.wrote[host] = true
		d.trigger(host, Write)
	case activity == Rewrite:
		d.wrote[host] = true
		if !d.trigger(host, Rewrite) {
			d.trigger(host, Write)
		}
	case activity == Send && d.wrote[host]:
		d.wrote[host] = false
		if !d.trigger(host, SendAfterWrite) {
			d.trigger(host, Send)
		}
	default:
		d.trigger(host, activity)
	}
}

// trigger schedules the oldest fault that waits for an activity, and reports whether there was one.
func (d *Driver) trigger(host string, activity Activity) bool {
	if d.aimed != nil { // one burst of activity must not use up all the faults that wait
		return false
	}
	i := slices.IndexFunc(d.waiting, func(r *run) bool {
		return r.Aim.After == activity && (r.Aim.AnyHost || slices.Contains(r.Hosts, host))
	})
	if i < 0 {
		return false
	}
	r := d.waiting[i]
	d.aimed, d.waiting, r.Trigger = r, slices.Delete(d.waiting, i, i+1), host
	if r.Aim.AnyHost {
		r.Hosts = []string{host}
	}
	d.schedule(r, d.agenda.After(r.Aim.Delay), d.begin)
	return true
}

// schedule has step called at a time. If that is not before the end, Stop comes first.
func (d *Driver) schedule(r *run, at time.Duration, step func(*run)) {
	d.agenda.Cancel(&r.next)
	if at < d.end {
		r.next.Fire = func() { step(r) }
		d.agenda.Set(&r.next, at)
	}
}

// await has an aimed fault wait for its activity.
func (d *Driver) await(r *run) {
	d.waiting = append(d.waiting, r)
	timeout := min(r.Aim.Timeout, (d.end-d.agenda.Now())/8*7) // so that it does begin
	d.schedule(r, d.agenda.After(timeout), d.begin)
}

func (d *Driver) begin(r *run) {
	if d.aimed == r {
		d.aimed = nil
	}
	d.waiting = slices.DeleteFunc(d.waiting, func(other *run) bool { return other == r })
	r.Begun, r.At = true, d.agenda.Now()
	r.Length = min(r.Length, d.end-r.At)
	d.toggle(r)
}

// toggle turns a fault on or off, and schedules the next change.
func (d *Driver) toggle(r *run) {
	left := r.At + r.Length - d.agenda.Now()
	if r.undo == nil {
		r.undo = d.apply(r.Fault)
	} else {
		r.turnOff()
	}
	switch {
	case d.stopped: // the fault took down the host that called Storm
		r.turnOff()
	case r.Period > 0 && r.Period < left:
		d.schedule(r, d.agenda.After(r.Period), d.toggle)
	default:
		d.schedule(r, d.agenda.After(left), d.finish)
	}
}

// finish ends a fault that has lasted for its length.
func (d *Driver) finish(r *run) {
	r.turnOff()
	if r.Long {
		d.trigger(r.Hosts[0], Return)
	}
}

func (r *run) turnOff() {
	if undo := r.undo; undo != nil {
		r.undo = nil
		undo()
	}
}
