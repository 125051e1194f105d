// Package storm draws a list of faults from a seed, causes them at their times, and
// searches for the shortest list that still makes a run fail.
//
// A fault is plain data, and the whole list is drawn before the first one happens.
// Any of them can therefore be left out without changing the others.
package storm

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tickloop/tickloop/internal/sim/network"
	"github.com/tickloop/tickloop/internal/sim/trace"
)

// A Kind says what a Fault does.
type Kind uint8

// The kinds up to Reset act on the links between Hosts and Peers, and the others on Hosts.
const (
	Partition Kind = iota
	SlowLinks
	Loss
	Duplication
	Reset
	Stall
	Kill
	Crash
	Drift
	SlowDisk
	DiskErrors
)

// A Fault is one thing that a storm does, and later undoes.
type Fault struct {
	Kind   Kind
	At     time.Duration // the world's time at which it begins or, with an Aim, begins to wait
	Length time.Duration
	Aim    Aim
	Long   bool // it keeps Hosts from useful work for a good part of the storm

	Hosts  []string
	Peers  []string // may include Hosts; a host is never paired with itself
	OneWay bool     // only the direction from Hosts to Peers is affected

	Told        Ends          // for Reset
	Grace       time.Duration // for Kill: if it is not zero, SIGTERM comes this long before, at the start of Length
	Period      time.Duration // if it is not zero, the fault turns off and on at this interval
	Delay       network.Span  // for SlowLinks; SlowDisk uses Max
	Probability float64       // for Loss, Duplication and DiskErrors
	AllCalls    bool          // for DiskErrors: not only writes and syncs fail
	Rates       []float64     // for Drift, one for each of Hosts

	// The Driver sets these when the fault begins. It also updates At, Length and Hosts then.
	Begun   bool
	Trigger string // the host whose activity it was aimed at, if that came in time
}

// Ends says which ends of a connection are told of its reset.
type Ends uint8

// The choices of ends.
const (
	BothEnds Ends = iota
	OnlyHosts
	OnlyPeers
)

// An Aim makes a fault wait for some activity, and begin just after it. The zero Aim waits for nothing.
type Aim struct {
	After   Activity
	Delay   time.Duration // from the activity to the fault
	Timeout time.Duration // after this the fault begins without the activity
	// AnyHost makes the fault act on whichever host is active first, in place of Hosts.
	// Otherwise only the activity of Hosts counts.
	AnyHost bool
	// OrLongWrite makes the fault begin at once if a LongWrite comes before the activity.
	OrLongWrite bool
}

// An Activity is something that a host does, and that a fault can be aimed at.
type Activity uint8

// The activities.
const (
	Write Activity = iota + 1
	Sync
	Send
	SendAfterWrite // a host's first send since a write, which often promises that the write is stored
	Rewrite        // a Write that truncates, renames or removes a file, which is rare beside appends
	LongWrite      // a write of several pages has begun, which a kill can cut short
	Return         // a long partition, stall or outage of the host has ended
)

var activityNames = [...]string{
	Write: "a write on", Sync: "a sync on", Send: "a send on", SendAfterWrite: "a send on",
	Rewrite: "a file was truncated, renamed or removed on", Return: "the return of",
	LongWrite: "a write began on",
}

// String describes the fault for a report.
func (f *Fault) String() string {
	text := f.Action()
	if f.Kind != Reset {
		text += " for " + short(f.Length)
	}
	if f.Period > 0 {
		text += ", turning off and on every " + short(f.Period)
	}
	if f.Trigger != "" {
		delay := "directly"
		if f.Aim.Delay > 0 {
			delay = short(f.Aim.Delay)
		}
		text += fmt.Sprintf(", %s after %s %s", delay, activityNames[f.Aim.After], trace.Quote(f.Trigger))
	}
	return text
}

// Action describes what the fault does, but not when.
func (f *Fault) Action() string {
	hosts := list(f.Hosts)
	switch f.Kind {
	case Partition:
		return "partition " + f.links()
	case SlowLinks:
		return fmt.Sprintf("slow links %s by %s to %s", f.links(), short(f.Delay.Min), short(f.Delay.Max))
	case Loss:
		return fmt.Sprintf("%.0f%% loss %s", 100*f.Probability, f.links())
	case Duplication:
		return fmt.Sprintf("%.0f%% duplication %s", 100*f.Probability, f.links())
	case Reset:
		return "reset connections " + f.links() + f.told()
	case Stall:
		return "stall " + hosts
	case Kill:
		if f.Grace > 0 {
			return fmt.Sprintf("SIGTERM and, within %s, kill %s", short(f.Grace), hosts)
		}
		return "kill " + hosts
	case Crash:
		return "crash " + hosts
	case Drift:
		return fmt.Sprintf("clock drift on %s at rates %g", hosts, f.Rates[:min(len(f.Rates), maxListed)])
	case SlowDisk:
		return fmt.Sprintf("slow disk on %s by %s", hosts, short(f.Delay.Max))
	default:
		calls := "writes and syncs"
		if f.AllCalls {
			calls = "all calls"
		}
		return fmt.Sprintf("%.0f%% disk errors on %s (%s)", 100*f.Probability, hosts, calls)
	}
}

func (f *Fault) links() string {
	peers := without(f.Peers, f.Hosts)
	switch {
	case len(peers) == 0:
		return "among " + list(f.Hosts)
	case f.OneWay:
		return list(f.Hosts) + " -> " + list(peers)
	default:
		return list(f.Hosts) + " <-> " + list(peers)
	}
}

func (f *Fault) told() string {
	switch f.Told {
	case OnlyHosts:
		return ", telling only " + list(f.Hosts)
	case OnlyPeers:
		return ", without telling " + list(f.Hosts)
	default:
		return ""
	}
}

func without(hosts, unwanted []string) []string {
	return slices.DeleteFunc(slices.Clone(hosts), func(name string) bool { return slices.Contains(unwanted, name) })
}

// maxListed bounds the hosts that a description names.
const maxListed = 9

func list(hosts []string) string {
	var names []string
	for _, name := range hosts[:min(len(hosts), maxListed)] {
		names = append(names, trace.Quote(name))
	}
	if more := len(hosts) - len(names); more > 0 {
		names = append(names, fmt.Sprint(more, " more"))
	}
	return strings.Join(names, ", ")
}

// short formats d with three significant digits.
func short(d time.Duration) string {
	unit := time.Duration(1)
	for d/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit).String()
}
