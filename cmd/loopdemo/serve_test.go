package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
)

// startServe runs "loopdemo serve" in a process. Its stop function checks that sig ends it cleanly.
func startServe(t *testing.T) (addr string, stop func(sig os.Signal)) {
	t.Helper()
	ctx, kill := context.WithTimeout(t.Context(), 5*time.Minute)
	t.Cleanup(kill)
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, os.Args[0], "serve", "-addr", "127.0.0.1:0")
	cmd.Env, cmd.Stderr = append(os.Environ(), asCommand+"=1"), &stderr
	stdout := testutil.Must(cmd.StdoutPipe())
	testutil.Check(t, cmd.Start())
	testutil.Must(fmt.Fscanf(stdout, "listening on %s\n", &addr))
	return addr, func(sig os.Signal) {
		t.Helper()
		testutil.Check(t, cmd.Process.Signal(sig))
		if err := cmd.Wait(); err != nil || stderr.Len() > 0 {
			t.Errorf("after signal %v: error %v, and on stderr: %s", sig, err, &stderr)
		}
	}
}

func TestServeExitsCleanlyOnASignal(t *testing.T) {
	big := "*3|$3|SET|$1|k|$1000000|" + strings.Repeat("v", 1e6) + "|"
	for sig, clients := range map[os.Signal][]string{
		os.Interrupt:    {"", "BLPOP jobs 0|", "*2|$3|GE"},
		syscall.SIGTERM: {big + strings.Repeat("GET k|", 100)}, // and never reads
	} {
		addr, stop := startServe(t)
		for _, requests := range clients {
			conn := testutil.Must(net.Dial("tcp", addr))
			defer conn.Close()
			testutil.Must(io.WriteString(conn, crlf("PING|"+requests)))
			testutil.Must(io.ReadFull(conn, make([]byte, len("+PONG\r\n"))))
		}
		time.Sleep(50 * time.Millisecond) // for the requests to take effect
		stop(sig)
	}
}

func TestServeExitsThoughAClientKeepsSending(t *testing.T) {
	addr, stop := startServe(t)
	conn := testutil.Must(net.Dial("tcp", addr))
	var client sync.WaitGroup
	defer client.Wait()
	defer conn.Close()
	client.Go(func() {
		for testutil.Second(io.WriteString(conn, "PING\r\n")) == nil {
			time.Sleep(time.Millisecond)
		}
	})
	testutil.Must(conn.Read(make([]byte, 1)))
	stop(syscall.SIGTERM)
}
