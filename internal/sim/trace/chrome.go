package trace

import (
	"bufio"
	"encoding/json"
	"io"
	"math"
	"time"
)

// Chrome's trace engine ties an arrow to a slice by its timestamp, so no two events
// may share one. Events of one instant are shown a nanosecond apart, which Perfetto
// can tell apart too. A burst of more than maxSpread goes on in finer steps, to stay
// near its true time. Perfetto rounds those to nanoseconds, and nests up to 64 slices
// that share one without losing any.
const (
	nanosecond = 1e-3 // timestamps are in microseconds
	maxSpread  = 500 * nanosecond
	fineStep   = nanosecond / 60
)

// A chromeTrace writes the Trace Event Format, with a thread for each host.
type chromeTrace struct {
	out     *bufio.Writer // keeps its first error for Flush
	encoder *json.Encoder
	tracks  map[string]int // thread numbers, by the name of a host or a logger
	hosts   int            // how many hosts have been given a track
	last    float64        // the timestamp of the last event
}

type chromeEvent struct {
	Name     string            `json:"name"`
	Category string            `json:"cat,omitempty"`
	Phase    string            `json:"ph"`
	Time     float64           `json:"ts"`
	Duration *float64          `json:"dur,omitempty"`
	Process  int               `json:"pid"`
	Thread   int               `json:"tid"`
	ID       uint64            `json:"id,omitempty"`
	Binding  string            `json:"bp,omitempty"`
	Scope    string            `json:"s,omitempty"`
	Args     map[string]string `json:"args,omitempty"`
}

func beginChrome(out io.Writer) *chromeTrace {
	c := &chromeTrace{out: bufio.NewWriter(out), tracks: map[string]int{}, last: math.Inf(-1)}
	c.encoder = json.NewEncoder(c.out)
	_, _ = c.out.WriteString(`{"traceEvents":[` + "\n" + `{"name":"process_name","ph":"M","ts":0,"pid":1,"tid":0,"args":{"name":"world"}}` + "\n")
	return c
}

func (c *chromeTrace) add(e *Event, description string, hosts []string) {
	c.addHosts(hosts)
	mark := c.mark(e.At, e.source(hosts), e.Kind.String(), description)
	switch {
	case e.Kind == Send || e.Kind == Arrive:
		c.addMessage(e, mark)
		return
	case e.Kind == File:
		mark.Name, mark.Category = e.File.Op, "file"
	case e.isFault():
		mark.Category = "fault"
	}
	c.write(mark)
}

func (c *chromeTrace) addLogLine(at time.Duration, source, text string) {
	mark := c.mark(at, source, "log", text)
	mark.Category = "log"
	c.write(mark)
}

// mark returns an instant event with a timestamp of its own.
func (c *chromeTrace) mark(at time.Duration, track, name, description string) chromeEvent {
	return chromeEvent{
		Name: name, Category: "host", Phase: "i", Scope: "t", Time: c.timestamp(at), Thread: c.track(track),
		Args: map[string]string{"event": description},
	}
}

// timestamp returns a time for the next event that is later than all before it.
// The order is kept, so no arrow ends before it begins.
func (c *chromeTrace) timestamp(at time.Duration) float64 {
	exact, step := float64(at)/float64(time.Microsecond), nanosecond
	if c.last-exact >= maxSpread {
		step = fineStep
	}
	if exact > c.last+step/2 {
		c.last = exact
	} else {
		c.last = max(c.last+step, math.Nextafter(c.last, math.Inf(1))) // after months, step is lost in rounding
	}
	return c.last
}

// addMessage writes one end of an arrow, straight after the slice that it is tied to.
// Perfetto keeps that order only if the slice has no length.
func (c *chromeTrace) addMessage(e *Event, slice chromeEvent) {
	slice.Name += " " + e.Message.String()
	slice.Category, slice.Phase, slice.Scope, slice.Duration = "message", "X", "", new(0.0)
	c.write(slice)

	flow := chromeEvent{Name: e.Message.String(), Category: "message", Phase: "s", Time: slice.Time, Thread: slice.Thread, ID: e.ID}
	if e.Kind == Arrive {
		flow.Phase, flow.Binding = "f", "e"
	}
	c.write(flow)
}

// addHosts gives each new host a track, whether or not it has any event.
func (c *chromeTrace) addHosts(hosts []string) {
	for ; c.hosts < len(hosts); c.hosts++ {
		c.track(hosts[c.hosts])
	}
}

// track returns the thread number for name, and declares the thread at its first use.
func (c *chromeTrace) track(name string) int {
	if c.tracks[name] == 0 {
		c.tracks[name] = len(c.tracks) + 1
		c.write(chromeEvent{Name: "thread_name", Phase: "M", Thread: c.tracks[name], Args: map[string]string{"name": name}})
	}
	return c.tracks[name]
}

func (c *chromeTrace) write(e chromeEvent) {
	e.Process = 1
	_ = c.out.WriteByte(',')
	_ = c.encoder.Encode(e)
}

func (c *chromeTrace) end(hosts []string) error {
	c.addHosts(hosts)
	_, _ = c.out.WriteString("]}\n")
	return c.out.Flush()
}
