package loopnet_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tickloop/tickloop/internal/inflight"
	kernel "github.com/tickloop/tickloop/internal/kernel/network"
	"github.com/tickloop/tickloop/internal/sock"
	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/poller"
)

func TestDialErrors(t *testing.T) {
	onBoth(t, tcp, func(r *rig) {
		ln := r.listen()
		r.check(ln.Close())
		dial := func(network, address string, opts ...loopnet.Option) error {
			_, err := r.net.Dial(r.task, network, address, opts...)
			testutil.Equal(r, err.(*net.OpError).Op, "dial")
			return err
		}
		refused := dial("tcp", ln.Addr().String())
		testutil.ErrorIs(r, refused, syscall.ECONNREFUSED)
		testutil.Equal(r, refused.Error(), fmt.Sprintf("dial tcp %v: connect: connection refused", ln.Addr()))
		testutil.ErrorIs(r, dial("unix", r.socketPath()), syscall.ENOENT)
		testutil.ErrorIs(r, dial("ip", "127.0.0.1"), net.UnknownNetworkError("ip"))
		testutil.Contains(r, dial("tcp", "127.0.0.1"), "missing port")
		testutil.Contains(r, dial("tcp", "127.0.0.1:70000"), "invalid port")
		testutil.Contains(r, dial("tcp6", "127.0.0.1:1"), "no suitable address")
		testutil.Contains(r, dial("udp", "127.0.0.1:1", loopnet.WithTLS(nil)), "TLS needs a stream")
	})
}

func TestDialByNameInsideATimeout(t *testing.T) {
	onBoth(t, tcp, func(r *rig) {
		ln := r.listen()
		ln.OnAccept(echo)
		port := ln.Addr().(*net.TCPAddr).Port
		for _, host := range []string{"localhost", ""} {
			c := testutil.Must(loop.WaitFor(r.task, 5*time.Second, r.net.DialAsync("tcp", fmt.Sprint(host, ":", port))))
			r.send(c, "hi")
			r.expect(c, "hi")
		}
		addrs := testutil.Must(r.net.LookupHost(r.task, "localhost"))
		testutil.Equal(r, slices.Contains(addrs, netip.MustParseAddr("127.0.0.1")), true)
	})
}

func TestIPv6(t *testing.T) {
	probe, err := net.Listen("tcp6", "[::1]:0")
	if err != nil {
		t.Skipf("no IPv6 loopback: %v", err)
	}
	probe.Close()
	onKernel(t, transport{network: "tcp6", address: "[::1]:0"}, func(r *rig) {
		a, b := r.pair()
		r.send(a, "six")
		r.expect(b, "six")
		testutil.Equal(t, b.RemoteAddr().String(), a.LocalAddr().String())
		testutil.Contains(t, b.RemoteAddr(), "[::1]:")
	})
}

func TestSocketDefaults(t *testing.T) {
	onKernel(t, tcp, func(r *rig) {
		var fds []int
		hook := loopnet.WithControl(func(network, _ string, c syscall.RawConn) error {
			r.record(network)
			return c.Control(func(fd uintptr) { fds = []int{int(fd)} })
		})
		ln := r.listen(hook)
		r.dial(ln, hook)
		r.events.Want(t, "tcp4", "tcp4")
		fds = append(fds, r.lowestFreeDescriptor())
		testutil.Must(ln.Accept())
		for _, fd := range fds {
			testutil.Equal(t, testutil.Must(unix.GetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY)) != 0, true)
			testutil.Equal(t, testutil.Must(unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_KEEPALIVE)) != 0, true)
			testutil.Equal(t, testutil.Must(unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)), unix.FD_CLOEXEC)
		}
		refusal := errors.New("refused by the hook")
		_, err := r.net.Dial(r.task, "tcp", r.listen().Addr().String(),
			loopnet.WithControl(func(string, string, syscall.RawConn) error { return refusal }))
		testutil.ErrorIs(t, err, refusal)
	})
}

func TestUnixConnectToAFullBacklogFails(t *testing.T) {
	onKernel(t, streams[1], func(r *rig) {
		path, fd := r.socketPath(), testutil.Must(unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM, 0))
		defer func() { r.check(unix.Close(fd)) }()
		r.check(errors.Join(unix.Bind(fd, &unix.SockaddrUnix{Name: path}), unix.Listen(fd, 1)))
		for range 10 {
			if _, err := r.net.Dial(r.task, "unix", path); errors.Is(err, syscall.EAGAIN) || errors.Is(err, syscall.ECONNREFUSED) {
				return
			}
		}
		t.Error("ten connects succeeded")
	})
}

// A riggedStack resolves every name to addrs. A connect to IPv6 hangs, and one to 127.0.0.2 fails.
type riggedStack struct {
	sock.Stack
	addrs []netip.Addr
}

func (s riggedStack) Lookup(_, _ string, done func([]netip.Addr, error)) (cancel func()) {
	done(s.addrs, nil)
	return func() {}
}

func (s riggedStack) Dial(network string, remote net.Addr, opts sock.Options) (sock.Stream, error) {
	switch ip := sock.AddrPort(remote).Addr(); {
	case ip.Is6():
		return hangingStream{}, nil
	case ip.As4()[3] == 2:
		return nil, syscall.ENETUNREACH
	}
	return s.Stack.Dial(network, remote, opts)
}

type hangingStream struct{ sock.Stream }

func (hangingStream) Kind() sock.Kind                    { return sock.Bytes }
func (hangingStream) Notify(func(poller.Interest)) error { return nil }
func (hangingStream) Want(poller.Interest) error         { return nil }
func (hangingStream) Connected() error                   { return syscall.EAGAIN }
func (hangingStream) Abort() error                       { return nil }

func TestDialTriesEachAddress(t *testing.T) {
	for _, test := range []struct {
		addrs []string
		took  time.Duration
		err   error
	}{
		{[]string{"127.0.0.2", "127.0.0.1"}, 0, nil},
		{[]string{"::1", "::1", "::1", "127.0.0.1"}, 300 * time.Millisecond, nil},
		{[]string{"127.0.0.2", "127.0.0.2"}, 0, syscall.ENETUNREACH},
		{[]string{"::1", "127.0.0.2"}, time.Minute, context.DeadlineExceeded},
	} {
		rigged := func(l *loop.Loop) sock.Stack {
			s := riggedStack{Stack: inflight.Count(l, kernel.New(l))}
			for _, addr := range test.addrs {
				s.addrs = append(s.addrs, netip.MustParseAddr(addr))
			}
			return s
		}
		onStack(t, tcp, rigged, func(r *rig) {
			start, port := r.loop.Now(), r.listen().Addr().(*net.TCPAddr).Port
			_, err := r.net.Dial(r.task, "tcp", fmt.Sprint("name:", port), loopnet.WithDialTimeout(time.Minute))
			testutil.ErrorIs(t, err, test.err)
			testutil.Equal(t, r.loop.Since(start), test.took)
		})
	}
}

func TestHangingLookupsHoldUpNothingElse(t *testing.T) {
	stopped, stop := context.WithCancel(context.Background())
	system := net.DefaultResolver
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		<-stopped.Done() // no query leaves the process
		return nil, errors.New("no name server")
	}}
	defer func() {
		net.DefaultResolver = system
		stop()
	}()
	testutil.Check(t, loop.Run(context.Background(), func(task *loop.Task) error {
		l := task.Loop()
		for i := range 200 {
			l.Go(func(task *loop.Task) error {
				return testutil.Second(loopnet.New(l).LookupHost(task, fmt.Sprintf("h%d.invalid.", i)))
			})
		}
		testutil.Check(t, task.Settle())
		got, err := loop.Offload(l, func(context.Context) (int, error) { return 7, nil }).Await(task)
		testutil.Equal(t, got, 7)
		return err
	}))
}

func TestWildcardAddressFallsBackToIPv4(t *testing.T) {
	stack := func(l *loop.Loop) sock.Stack { return riggedStack{Stack: inflight.Count(l, kernel.New(l))} }
	onStack(t, tcp, stack, func(r *rig) {
		_, port, _ := net.SplitHostPort(r.listen().Addr().String())
		r.check(r.task.Timeout(time.Second, func() error { return testutil.Second(r.net.Dial(r.task, "tcp", "[::]:"+port)) }))
	})
}

func TestDialOfTheWildcardNamesItsRealPeer(t *testing.T) {
	onKernel(t, tcp, func(r *rig) {
		ln := r.listen()
		c := testutil.Must(r.net.Dial(r.task, "tcp", fmt.Sprint("0.0.0.0:", ln.Addr().(*net.TCPAddr).Port)))
		testutil.Equal(t, c.RemoteAddr().String(), ln.Addr().String())
	})
}

func TestDialOfUDPPortZeroEndsAsInPackageNet(t *testing.T) {
	c, want := net.Dial("udp", "127.0.0.1:0") // Linux allows it, and the BSDs do not
	if want == nil {
		c.Close()
	}
	testutil.Check(t, loop.Run(t.Context(), func(task *loop.Task) error {
		_, err := loopnet.New(task.Loop()).Dial(task, "udp", "127.0.0.1:0", loopnet.WithDialTimeout(5*time.Second))
		testutil.Equal(t, fmt.Sprint(err), fmt.Sprint(want))
		return nil
	}))
	inWorld(t, tcp, func(r *rig) { r.dialUDP(&net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)}) })
}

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
