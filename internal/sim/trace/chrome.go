package trace

import (
	"bufio"
	"encoding/json"
	"io"
	"time"
)

// maxStacked bounds the events that are shown at one instant. Perfetto nests
// those of a track, and drops what lies too deep, so its arrows go astray.
const maxStacked = 64

// A chromeTrace writes the Trace Event Format, with a thread for each host.
type chromeTrace struct {
	out     *bufio.Writer // keeps its first error for Flush
	encoder *json.Encoder
	named   int // hosts that have a track

	shownAt time.Duration // the time given to the last event
	stacked int           // events that were given it
}

type chromeEvent struct {
	Name     string            `json:"name"`
	Category string            `json:"cat,omitempty"`
	Phase    string            `json:"ph"`
	Time     float64           `json:"ts"`
	Duration *float64          `json:"dur,omitempty"`
	Process  int               `json:"pid"`
	Thread   int32             `json:"tid"`
	ID       uint64            `json:"id,omitempty"`
	Binding  string            `json:"bp,omitempty"`
	Scope    string            `json:"s,omitempty"`
	Args     map[string]string `json:"args,omitempty"`
}

func beginChrome(out io.Writer) *chromeTrace {
	c := &chromeTrace{out: bufio.NewWriter(out)}
	c.encoder = json.NewEncoder(c.out)
	_, _ = c.out.WriteString(`{"traceEvents":[` + "\n" + `{"name":"process_name","ph":"M","ts":0,"pid":1,"tid":0,"args":{"name":"world"}}` + "\n")
	return c
}

func (c *chromeTrace) add(e Event, description string, hosts []string) {
	c.nameTracks(hosts)
	mark := chromeEvent{
		Name: e.Kind.String(), Category: "host", Phase: "i", Scope: "t",
		Time: microseconds(c.place(e.At)), Thread: e.host() + 1,
		Args: map[string]string{"event": description},
	}
	switch e.Kind {
	case Send, Arrive:
		c.addMessage(e, mark)
		return
	case Crash, Stall, Partition, Heal, Drop, Delay:
		mark.Category = "fault"
	}
	c.write(mark)
}

// place returns the time to show for the next event. It spreads a burst over the
// following nanoseconds, and keeps the order, so no arrow ends before it begins.
func (c *chromeTrace) place(at time.Duration) time.Duration {
	if at > c.shownAt || c.stacked == maxStacked {
		c.shownAt, c.stacked = max(at, c.shownAt+1), 0
	}
	c.stacked++
	return c.shownAt
}

// addMessage writes one end of an arrow, straight after the slice that it is tied to.
// Perfetto keeps that order only if the slice has no length.
func (c *chromeTrace) addMessage(e Event, slice chromeEvent) {
	slice.Name += " " + e.Message.String()
	slice.Category, slice.Phase, slice.Scope, slice.Duration = "message", "X", "", new(0.0)
	c.write(slice)

	flow := chromeEvent{Name: e.Message.String(), Category: "message", Phase: "s", Time: slice.Time, Thread: slice.Thread, ID: e.ID}
	if e.Kind == Arrive {
		flow.Phase, flow.Binding = "f", "e"
	}
	c.write(flow)
}

func (c *chromeTrace) nameTracks(hosts []string) {
	for _, name := range hosts[c.named:] {
		c.named++
		c.write(chromeEvent{Name: "thread_name", Phase: "M", Thread: int32(c.named), Args: map[string]string{"name": name}})
	}
}

func (c *chromeTrace) write(e chromeEvent) {
	e.Process = 1
	_ = c.out.WriteByte(',')
	_ = c.encoder.Encode(e)
}

func (c *chromeTrace) end(hosts []string) error {
	c.nameTracks(hosts)
	_, _ = c.out.WriteString("]}\n")
	return c.out.Flush()
}

func microseconds(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }
