package loopnet_test

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"syscall"
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loopnet"
)

// The DNS record types for addresses.
const (
	typeA    = 1
	typeAAAA = 28
)

// A nameServer answers every question with a loopback address. No query leaves the process.
type nameServer struct {
	mu    sync.Mutex
	asked []uint16 // record types
}

func (s *nameServer) dial(context.Context, string, string) (net.Conn, error) {
	client, server := net.Pipe()
	go s.answer(server)
	return client, nil
}

// answer serves one query, in the framing of DNS over TCP.
func (s *nameServer) answer(c net.Conn) {
	defer c.Close()
	var size uint16
	if binary.Read(c, binary.BigEndian, &size) != nil {
		return
	}
	query := make([]byte, size)
	if _, err := io.ReadFull(c, query); err != nil {
		return
	}
	const headerSize = 12
	nameEnd := headerSize + slices.Index(query[headerSize:], 0) + 1
	recordType := binary.BigEndian.Uint16(query[nameEnd:])
	s.mu.Lock()
	s.asked = append(s.asked, recordType)
	s.mu.Unlock()

	ip := net.IPv6loopback
	if recordType == typeA {
		ip = net.IP{127, 0, 0, 1}
	}
	question := query[headerSize : nameEnd+4]
	header := []byte{query[0], query[1], 0x81, 0x80, 0, 1, 0, 1, 0, 0, 0, 0} // one question, one answer
	record := slices.Concat(question, []byte{0, 0, 0, 0, 0, byte(len(ip))}, ip)
	reply := slices.Concat(header, question, record)
	_, _ = c.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(reply))), reply...)) // the resolver reports a failure
}

func TestDialLooksUpOnlyItsOwnFamily(t *testing.T) {
	system := net.DefaultResolver
	defer func() { net.DefaultResolver = system }()
	errResolved := errors.New("resolved")
	stopBeforeConnecting := loopnet.WithControl(func(string, string, syscall.RawConn) error { return errResolved })
	for network, want := range map[string][]uint16{
		"tcp": {typeA, typeAAAA}, "tcp4": {typeA}, "tcp6": {typeAAAA},
		"udp": {typeA, typeAAAA}, "udp4": {typeA}, "udp6": {typeAAAA},
	} {
		var server nameServer
		net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: server.dial}
		onKernel(t, tcp, func(r *rig) {
			_, err := r.net.Dial(r.task, network, "name.invalid.:1", stopBeforeConnecting)
			if !errors.Is(err, syscall.EAFNOSUPPORT) { // a kernel without IPv6
				testutil.ErrorIs(t, err, errResolved)
			}
		})
		slices.Sort(server.asked)
		if !slices.Equal(server.asked, want) {
			t.Errorf("%s asked for record types %v, want %v", network, server.asked, want)
		}
	}
}
