// Package trace records what happens in a simulated world: as a digest, as
// text, and as Chrome trace events. It formats nothing until somebody asks.
package trace

import (
	"encoding/binary"
	"fmt"
	"time"
)

// An Event is one thing that happened. Hosts are given by their numbers.
type Event struct {
	At   time.Duration
	Size int64  // of a message, in bytes; of a stall, in nanoseconds
	ID   uint64 // ties a message's departure to its arrival
	Sum  uint32 // the checksum of a message's bytes

	File *FileCall // of a File event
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

// These are odd and otherwise arbitrary. A sum of fields, each times one of them, changes whenever
// one field does, and its products can be computed side by side.
const (
	factor1 = 0xa0761d6478bd642f
	factor2 = 0xe7037ed1a0b428db
	factor3 = 0x8ebc6af09c88c6e3
	factor4 = 0x589965cc75374cc3
	factor5 = 0xbf58476d1ce4e5b9
)

// fold returns digest with e added.
func (e *Event) fold(digest uint64) uint64 {
	hosts := uint64(e.From)<<32 | uint64(e.To)
	kind := uint64(e.FromPort)<<40 | uint64(e.ToPort)<<24 | uint64(e.Message)<<16 | uint64(e.Cause)<<8 | uint64(e.Kind)
	digest = mix(digest, uint64(e.At)*factor1+hosts*factor2+kind*factor3+uint64(e.Size)*factor4+(e.ID<<32|uint64(e.Sum))*factor5)
	if e.File != nil {
		digest = mix(digest, e.File.hash())
	}
	if e.Text != "" {
		digest = mix(digest, hashText(e.Text))
	}
	return digest
}

// foldStep is fold for a Step, which has only these fields.
func foldStep(digest uint64, at time.Duration, host int32) uint64 {
	return mix(digest, uint64(at)*factor1+(uint64(host)<<32|uint64(host))*factor2)
}

func hashText(text string) uint64 {
	hash := uint64(len(text)) * factor1
	for ; len(text) >= 8; text = text[8:] {
		hash = mix(hash, binary.LittleEndian.Uint64([]byte(text[:8])))
	}
	var rest uint64
	for i := range len(text) {
		rest = rest<<8 | uint64(text[i])
	}
	return hash ^ rest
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

func (c *FileCall) hash() uint64 {
	hash := hashText(c.Op)*factor1 + hashText(c.Path)*factor2 + hashText(c.NewPath)*factor3 +
		uint64(c.Offset)*factor4 + uint64(c.Size)*factor5
	if c.Err != nil {
		hash = mix(hash, hashText(c.Err.Error()))
	}
	return hash
}
