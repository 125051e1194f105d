// Package trace records what happens in a simulated world: as a digest, as
// text, and as Chrome trace events. It formats nothing until somebody asks.
package trace

import (
	"fmt"
	"time"
)

// An Event is one thing that happened. Hosts are given by their numbers.
type Event struct {
	At   time.Duration
	Size int64  // of a message, in bytes; of a stall, in nanoseconds
	ID   uint64 // ties a message's departure to its arrival
	Sum  uint32 // the checksum of a message's bytes

	File *FileCall // of a File event; Record copies it
	Text string    // describes a Fault event
	Loop string    // names the loop of a pool on which it happened, if it did

	From, To         int32 // equal, unless the event is about a link or a message
	FromPort, ToPort uint16

	Kind    Kind
	Message Message
	Cause   Cause
}

// A Kind says what happened.
type Kind uint8

// The kinds of Event. From Send on they are about a message.
const (
	Step Kind = iota // counts for the digest, but is left out of traces
	Boot
	Timer
	JobRun
	JobResult
	PoolMessage // arrives from another loop of the host
	File
	Crash
	Kill
	Stop
	Exit
	Stall
	Resume
	Fault // any fault that has no kind of its own
	Partition
	Heal
	ResetConns
	Send
	Arrive
	Drop
	Delay
)

var kindNames = [...]string{
	"step", "boot", "timer", "run job", "job result", "message", "file",
	"crash", "kill", "stop", "exit", "stall", "resume", "fault", "partition", "heal", "reset connections",
	"send", "receive", "drop", "delay",
}

func (k Kind) String() string { return kindNames[k] }

// isFault reports whether the event is a fault, or the effect of one on a message.
func (e *Event) isFault() bool {
	switch e.Kind {
	case Crash, Kill, Exit, Stall, Fault, Partition, Heal, ResetConns, Drop, Delay:
		return true
	default:
		return false
	}
}

// A Message is a type of datagram or stream segment.
type Message uint8

// The kinds of Message.
const (
	Datagram    Message = iota
	Unreachable         // the answer to a datagram for a closed port
	Syn
	SynAck
	Ack
	Data
	Handshake // of TLS; its size and bytes are not recorded
	Encrypted // application data under TLS; not recorded either
	Fin
	Reset
	Probe  // of keep-alive
	Opaque // a segment or a datagram to or from goroutine code; its size and bytes are not recorded
)

var messageNames = [...]string{
	"datagram", "port unreachable", "SYN", "SYN-ACK", "ACK", "data", "TLS handshake", "TLS data", "FIN", "RST", "keep-alive probe", "goroutine data",
}

func (m Message) String() string { return messageNames[m] }

// Plain reports whether the message carries bytes that are the same in every run.
func (m Message) Plain() bool { return m == Datagram || m == Data }

// A Cause says why a message was dropped or delayed.
type Cause uint8

// The causes.
const (
	NoCause Cause = iota
	Lost
	Partitioned
	HostDown
	PortClosed
	BufferFull
	SenderGone
)

var causeNames = [...]string{"", "lost", "partitioned", "host is down", "port is closed", "buffer is full", "its socket is gone"}

func (c Cause) String() string { return causeNames[c] }

// host returns the host on which e is shown.
func (e *Event) host() int32 {
	if e.Kind == Arrive {
		return e.To
	}
	return e.From
}

// source returns the name under which e is shown.
func (e *Event) source(hosts []string) string {
	if e.Loop != "" {
		return e.Loop
	}
	return hosts[e.host()]
}

// fold returns digest with e added.
func (e *Event) fold(digest uint64) uint64 {
	digest = mix(digest, uint64(e.At))
	digest = mix(digest, uint64(e.From)<<32|uint64(e.To))
	digest = mix(digest, uint64(e.Kind)<<48|uint64(e.Message)<<40|uint64(e.Cause)<<32|uint64(e.FromPort)<<16|uint64(e.ToPort))
	if e.Kind != Step {
		digest = mix(mix(digest, uint64(e.Size)), e.ID<<32|uint64(e.Sum))
	}
	if e.File != nil {
		digest = e.File.fold(digest)
	}
	if e.Text != "" {
		digest = mixText(digest, e.Text)
	}
	return digest
}

func mixText(digest uint64, text string) uint64 {
	word := uint64(len(text))
	for i := range len(text) {
		word = word<<8 | uint64(text[i])
		if i%7 == 6 {
			digest, word = mix(digest, word), 0
		}
	}
	return mix(digest, word)
}

func mix(digest, word uint64) uint64 {
	const golden = 0x9e3779b97f4a7c15 // 2⁶⁴/φ, which is odd
	digest = (digest ^ word + 1) * golden
	return digest ^ digest>>32
}

// A FileCall describes a call on a host's disk. Only Op and Path must be set.
type FileCall struct {
	Op           string
	Path         string
	NewPath      string // of a rename
	Offset, Size int64
	Err          error
}

func (c *FileCall) String() string {
	text := c.Op + " " + Quote(c.Path)
	if c.NewPath != "" {
		text += " -> " + Quote(c.NewPath)
	}
	if c.Size != 0 {
		text += fmt.Sprintf(", %d B", c.Size)
	}
	if c.Offset != 0 {
		text += fmt.Sprintf(" at %d", c.Offset)
	}
	if c.Err != nil {
		text += ": " + escape(c.Err.Error())
	}
	return text
}

func (c *FileCall) fold(digest uint64) uint64 {
	digest = mixText(mixText(mixText(digest, c.Op), c.Path), c.NewPath)
	digest = mix(mix(digest, uint64(c.Offset)), uint64(c.Size))
	if c.Err != nil {
		digest = mixText(digest, c.Err.Error())
	}
	return digest
}
