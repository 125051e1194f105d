package main

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/internal/testutil/testcert"
)

const (
	// serverVariable makes the test binary the server.
	serverVariable = "RESTART_TEST_SERVER"
	// hangLimit is real time that a passing test never waits for.
	hangLimit = 30 * time.Second
)

func TestMain(m *testing.M) {
	if os.Getenv(serverVariable) != "" {
		main()
		return
	}
	testutil.Main(m)
}

// A server is a process and its successors.
type server struct {
	t             *testing.T
	network, addr string
	keyFile       string
	clientTLS     *tls.Config   // nil for plain text
	log           *bufio.Reader // of them all, so it ends when the last has exited
	pid           int           // of the newest
}

func newServer(t *testing.T, network string) *server {
	dir := testutil.Must(os.MkdirTemp("", "")) //nolint:usetesting // t.TempDir may be too long for a Unix address
	t.Cleanup(func() { testutil.Check(t, os.RemoveAll(dir)) })
	s := &server{t: t, network: network, addr: "127.0.0.1:0", keyFile: filepath.Join(dir, "key.pem")}
	if network == "unix" {
		s.addr = filepath.Join(dir, "s")
	}
	return s
}

func (s *server) command(secure bool) *exec.Cmd {
	cmd := exec.Command(testutil.Must(os.Executable()), "-network", s.network, "-addr", s.addr)
	if secure {
		serverTLS, clientTLS := testcert.Configs("localhost")
		cert := serverTLS.Certificates[0]
		both := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Certificate[0]})
		both = append(both, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: testutil.Must(x509.MarshalPKCS8PrivateKey(cert.PrivateKey))})...)
		testutil.Check(s.t, os.WriteFile(s.keyFile, both, 0o600))
		s.clientTLS, clientTLS.ServerName = clientTLS, "localhost"
		cmd.Args = append(cmd.Args, "-cert", s.keyFile, "-key", s.keyFile)
	}
	return cmd
}

func (s *server) start(cmd *exec.Cmd) {
	r, w, err := os.Pipe()
	testutil.Check(s.t, err)
	defer w.Close()
	testutil.Check(s.t, r.SetReadDeadline(time.Now().Add(4*hangLimit)))
	cmd.Env, cmd.Stderr = append(os.Environ(), serverVariable+"=1"), w
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	testutil.Check(s.t, cmd.Start())
	s.log = bufio.NewReader(r)
	s.t.Cleanup(func() {
		if s.t.Failed() {
			_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // they may all have gone
		}
		testutil.Check(s.t, cmd.Wait())
		r.Close()
	})
	s.addr = s.awaitListening()
}

// awaitListening reads the next line of the log, which must be the first of a new process.
func (s *server) awaitListening() (addr string) {
	line, _ := s.log.ReadString('\n')
	_, message, _ := strings.Cut(line, "process")
	if _, err := fmt.Sscanf(message, "%d is listening on %s", &s.pid, &addr); err != nil {
		s.t.Fatalf("the server logged %q", line)
	}
	return addr
}

func (s *server) signal(sig syscall.Signal) { testutil.Check(s.t, syscall.Kill(s.pid, sig)) }

// stop waits until every process has exited, with nothing more to say.
func (s *server) stop() {
	s.signal(syscall.SIGTERM)
	rest, err := io.ReadAll(s.log)
	testutil.Equal(s.t, string(rest), "")
	testutil.Check(s.t, err)
}

func (s *server) dial() (net.Conn, error) {
	c, err := net.Dial(s.network, s.addr)
	if err != nil {
		return nil, err
	}
	if s.clientTLS != nil {
		c = tls.Client(c, s.clientTLS)
	}
	return c, c.SetDeadline(time.Now().Add(hangLimit))
}

// ask returns the ID of the process that answers.
func ask(c net.Conn) (pid int, err error) {
	if _, err := io.WriteString(c, "hello\n"); err != nil {
		return 0, err
	}
	_, err = fmt.Fscanf(bufio.NewReader(c), "%d hello\n", &pid)
	return pid, err
}

// visit is one client, which asks a few times.
func (s *server) visit() error {
	c, err := s.dial()
	if err != nil {
		return err
	}
	defer c.Close()
	for i := 0; i < 3 && err == nil; i++ {
		_, err = ask(c)
	}
	return err
}

// connectToNewest dials until the newest process answers. Its predecessor accepts for a moment longer.
func (s *server) connectToNewest() net.Conn {
	for start := time.Now(); time.Since(start) < hangLimit; {
		c := testutil.Must(s.dial())
		pid, err := ask(c)
		testutil.Check(s.t, err)
		if pid == s.pid {
			return c
		}
		c.Close()
	}
	s.t.Fatalf("process %d never answered", s.pid)
	return nil
}

// restart also checks that a connection to the old process lasts until after the new one has taken over.
func (s *server) restart() {
	held, old := s.connectToNewest(), s.pid
	defer held.Close()
	s.signal(syscall.SIGHUP)
	testutil.Equal(s.t, s.awaitListening(), s.addr)
	s.connectToNewest().Close()
	pid, err := ask(held)
	testutil.Check(s.t, err)
	testutil.Equal(s.t, pid, old)
}

// underLoad calls fn while clients come and go, none of which may fail.
func (s *server) underLoad(fn func()) {
	var clients sync.WaitGroup
	var done atomic.Bool
	var served atomic.Int64
	defer func() {
		done.Store(true)
		clients.Wait()
		s.t.Logf("%d clients were served", served.Load())
	}()
	for range 8 {
		clients.Go(func() {
			for !done.Load() {
				if err := s.visit(); err != nil {
					s.t.Errorf("a client failed: %v", err)
					return
				}
				served.Add(1)
				time.Sleep(time.Millisecond) // or the ports in TIME_WAIT could run out
			}
		})
	}
	fn()
}

func TestRestartsRefuseAndDropNoClient(t *testing.T) {
	restarts := 20
	if testing.Short() {
		restarts = 3
	}
	for _, network := range []string{"tcp", "unix"} {
		for _, secure := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s,tls=%v", network, secure), func(t *testing.T) {
				s := newServer(t, network)
				s.start(s.command(secure))
				s.underLoad(func() {
					for range restarts {
						s.restart()
					}
				})
				s.stop()
			})
		}
	}
}

func TestServerGoesOnIfItsSuccessorFails(t *testing.T) {
	s := newServer(t, "tcp")
	s.start(s.command(true))
	s.underLoad(func() {
		testutil.Check(t, os.Rename(s.keyFile, s.keyFile+".away"))
		s.signal(syscall.SIGHUP)
		for _, want := range []string{"no such file", "restart failed", "exit status 1|signal: killed"} {
			line, _ := s.log.ReadString('\n')
			if !regexp.MustCompile(want).MatchString(line) {
				t.Fatalf("the server logged %q, want %q", line, want)
			}
		}
		testutil.Check(t, os.Rename(s.keyFile+".away", s.keyFile))
		s.restart()
	})
	s.stop()
}

func TestSocketActivation(t *testing.T) {
	s := newServer(t, "tcp")
	ln := testutil.Must(net.Listen(s.network, s.addr))
	defer ln.Close()
	socket := testutil.Must(ln.(*net.TCPListener).File())
	defer socket.Close()
	early := testutil.Must(net.Dial(s.network, ln.Addr().String())) // the client that makes systemd start the service

	cmd := exec.Command("sh", "-c", `LISTEN_PID=$$ LISTEN_FDS=1 exec "$@"`, "sh")
	cmd.Args, cmd.ExtraFiles = append(cmd.Args, s.command(false).Args...), []*os.File{socket}
	s.start(cmd)
	testutil.Equal(t, s.addr, ln.Addr().String())
	testutil.Check(t, testutil.Second(ask(early)))
	early.Close()
	s.restart()
	s.stop()
}
