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

	faults  []*scheduledFault
	waiting []*scheduledFault // aimed faults whose activity has not come, oldest first
	aimed   *scheduledFault   // the one whose activity has come, until it begins
	wrote   map[string]bool   // the hosts that have written since their last send
	stopped bool
}

// A scheduledFault is one fault, and how far it has got.
type scheduledFault struct {
	*Fault
	next agenda.Entry
	undo func() // nil unless it is in effect
}

// Start schedules faults, none of which lasts beyond end. The driver calls apply to cause each.
func Start(a *agenda.Agenda, faults []*Fault, end time.Duration, apply func(*Fault) (undo func())) *Driver {
	d := &Driver{agenda: a, end: end, apply: apply, wrote: map[string]bool{}}
	for _, planned := range faults {
		f := &scheduledFault{Fault: planned}
		d.faults = append(d.faults, f)
		if f.Aim.After == 0 {
			d.schedule(f, f.At, d.begin)
		} else {
			d.schedule(f, f.At, d.await)
		}
	}
	return d
}

// Stop undoes the faults that are in effect, and drops those that have not begun.
func (d *Driver) Stop() {
	d.stopped, d.waiting = true, nil
	for _, f := range d.faults {
		d.agenda.Cancel(&f.next)
		f.turnOff()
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
	i := slices.IndexFunc(d.waiting, func(f *scheduledFault) bool {
		awaited := f.Aim.After == activity || f.Aim.OrLongWrite && activity == LongWrite
		return awaited && (f.Aim.AnyHost || slices.Contains(f.Hosts, host))
	})
	if i < 0 {
		return false
	}
	f := d.waiting[i]
	d.aimed, d.waiting, f.Trigger = f, slices.Delete(d.waiting, i, i+1), host
	if activity == LongWrite {
		f.Aim.After, f.Aim.Delay = LongWrite, 0
	}
	if f.Aim.AnyHost {
		f.Hosts = []string{host}
	}
	d.schedule(f, d.agenda.After(f.Aim.Delay), d.begin)
	return true
}

// schedule has step called at a time. If that is not before the end, Stop comes first.
func (d *Driver) schedule(f *scheduledFault, at time.Duration, step func(*scheduledFault)) {
	d.agenda.Cancel(&f.next)
	if at < d.end {
		f.next.Fire = func() { step(f) }
		d.agenda.Set(&f.next, at)
	}
}

// await has an aimed fault wait for its activity.
func (d *Driver) await(f *scheduledFault) {
	d.waiting = append(d.waiting, f)
	timeout := min(f.Aim.Timeout, (d.end-d.agenda.Now())/8*7) // so that it does begin
	d.schedule(f, d.agenda.After(timeout), d.begin)
}

func (d *Driver) begin(f *scheduledFault) {
	if d.aimed == f {
		d.aimed = nil
	}
	d.waiting = slices.DeleteFunc(d.waiting, func(other *scheduledFault) bool { return other == f })
	f.Begun, f.At = true, d.agenda.Now()
	f.Length = min(f.Length, d.end-f.At)
	d.toggle(f)
}

// toggle turns a fault on or off, and schedules the next change.
func (d *Driver) toggle(f *scheduledFault) {
	left := f.At + f.Length - d.agenda.Now()
	if f.undo == nil {
		f.undo = d.apply(f.Fault)
	} else {
		f.turnOff()
	}
	switch {
	case d.stopped: // the fault took down the host that called Storm
		f.turnOff()
	case f.Period > 0 && f.Period < left:
		d.schedule(f, d.agenda.After(f.Period), d.toggle)
	default:
		d.schedule(f, d.agenda.After(left), d.finish)
	}
}

// finish ends a fault that has lasted for its length.
func (d *Driver) finish(f *scheduledFault) {
	f.turnOff()
	if f.Long {
		d.trigger(f.Hosts[0], Return)
	}
}

func (f *scheduledFault) turnOff() {
	if undo := f.undo; undo != nil {
		f.undo = nil
		undo()
	}
}
