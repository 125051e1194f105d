package main

import (
	"bufio"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

// daemonVariable makes the test binary run as the daemon.
const daemonVariable = "RAFTKV_TEST_DAEMON"

func TestMain(m *testing.M) {
	if os.Getenv(daemonVariable) != "" {
		main()
		return
	}
	testutil.Main(m)
}

// freeAddresses returns n different loopback addresses that nothing listens on.
func freeAddresses(n int) (addrs []string) {
	for range n {
		ln := testutil.Must(net.Listen("tcp", "127.0.0.1:0"))
		defer ln.Close()
		addrs = append(addrs, ln.Addr().String())
	}
	return addrs
}

func TestThreeProcessesSurviveKills(t *testing.T) {
	dir, addrs := t.TempDir(), freeAddresses(3*clusterSize)
	peers, lineAddrs, httpAddrs := addrs[:clusterSize], addrs[clusterSize:2*clusterSize], addrs[2*clusterSize:]
	var daemons [clusterSize]*exec.Cmd
	start := func(i int) {
		id := fmt.Sprint(i + 1)
		cmd := exec.Command(testutil.Must(os.Executable()), "-id", id, "-peers", strings.Join(peers, ","),
			"-dir", filepath.Join(dir, id), "-listen", lineAddrs[i], "-http", httpAddrs[i], "-snapshot-every", "20")
		cmd.Env, cmd.Stderr = append(os.Environ(), daemonVariable+"=1"), t.Output()
		testutil.Check(t, cmd.Start())
		daemons[i] = cmd
	}
	kill := func(i int) {
		_ = daemons[i].Process.Kill() // it may have ended already
		_ = daemons[i].Wait()
	}
	for i := range daemons {
		start(i)
		defer kill(i)
	}

	var h history
	testutil.Check(t, loop.Run(t.Context(), func(task *loop.Task) error {
		viaLines := &client{send: lineTransport(loopnet.New(task.Loop()), lineAddrs), timeout: requestTimeout, history: &h, rand: rand.New(rand.NewPCG(1, 0))}
		viaHTTP := &client{send: httpTransport(httpAddrs), timeout: requestTimeout, history: &h, rand: rand.New(rand.NewPCG(2, 0))}
		return task.Timeout(2*time.Minute, func() error {
			for i := range daemons { // the other two carry on, and it catches up when it returns
				kill(i)
				for range 10 {
					if err := viaLines.do(task, opAppend); err != nil {
						return err
					}
				}
				start(i)
				if err := viaHTTP.visitAll(task); err != nil {
					return err
				}
			}
			for i := range daemons { // now only the disks have the data
				kill(i)
			}
			for i := range daemons {
				start(i)
			}
			return viaLines.visitAll(task)
		})
	}))
	testutil.Check(t, h.check())

	for _, cmd := range daemons {
		testutil.Check(t, cmd.Process.Signal(syscall.SIGTERM))
	}
	for _, cmd := range daemons {
		testutil.Check(t, cmd.Wait())
	}
}

func TestIdleClientsLeaveDescriptorsForTheLog(t *testing.T) {
	const descriptors = 128
	addrs := freeAddresses(3)
	cmd := exec.Command("sh", "-c", fmt.Sprintf(`ulimit -n %d && exec "$@"`, descriptors), "sh", testutil.Must(os.Executable()),
		"-id", "1", "-peers", addrs[0], "-listen", addrs[1], "-http", addrs[2], "-dir", t.TempDir(), "-snapshot-every", "2")
	cmd.Env, cmd.Stderr = append(os.Environ(), daemonVariable+"=1"), t.Output()
	testutil.Check(t, cmd.Start())
	defer func() {
		testutil.Check(t, cmd.Process.Signal(syscall.SIGTERM))
		testutil.Check(t, cmd.Wait())
	}()
	dial := func(addr string) net.Conn {
		c, err := net.Dial("tcp", addr)
		for start := time.Now(); err != nil && time.Since(start) < time.Minute; c, err = net.Dial("tcp", addr) {
			time.Sleep(tickInterval)
		}
		testutil.Check(t, err)
		t.Cleanup(func() { c.Close() })
		return c
	}
	client := dial(addrs[1])
	for _, addr := range addrs {
		for range descriptors {
			dial(addr)
		}
	}
	// Only a daemon with a descriptor to spare can accept this one, and close it.
	last := dial(addrs[2])
	testutil.Check(t, last.SetDeadline(time.Now().Add(20*time.Second)))
	if _, err := last.Read(make([]byte, 1)); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatal("an HTTP connection past the limit was not closed")
	}
	replies := bufio.NewReader(client)
	for written := 0; written < 10; {
		testutil.Must(fmt.Fprintln(client, put("k", "v")))
		reply, err := replies.ReadString('\n')
		if err != nil {
			t.Fatal(err)
		}
		if strings.Contains(reply, `"ok"`) {
			written++
		}
	}
}
