// Loopdemo is a lease server, where keys expire unless they are renewed. The same
// code runs on real time, on virtual time, and on a simulated network:
//
//	loopdemo                             the server and three clients, on virtual time
//	loopdemo serve [-addr HOST:PORT]     the server, until SIGINT or SIGTERM
//	loopdemo sim [-seed N] [-trace FILE] storms of faults, replayed from a seed
//
// It speaks a subset of the Redis protocol, as arrays or inline, so redis-cli and
// redis-benchmark can drive it. It has no authentication and keeps nothing on disk.
//
//	PING [message]    ECHO message    QUIT    DBSIZE
//	SET key value [NX | XX] [EX seconds | PX milliseconds]
//	GET key    DEL key...    PEXPIRE key milliseconds    PTTL key
//	RPUSH key item...    BLPOP key... seconds
//
// A request may have 8 MiB and 65,536 words, or 64 KiB if it is inline. One that
// is larger or malformed gets an error and loses its connection. The store holds
// 512 MiB, and then refuses to grow. There may be 10,000 clients, and a blocked one
// may send 16 MiB ahead. As in Redis, a client that half-closes gets its replies up
// to the first BLPOP that has to wait. At a shutdown, clients have a second to take theirs.
//
// The exit status is 0 for success, 1 for a failure and 2 for a wrong command line.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
)

const usage = `Usage:
  loopdemo                              run a lease server and three clients on virtual time
  loopdemo serve [-addr HOST:PORT]      serve Redis clients until SIGINT or SIGTERM
  loopdemo sim [-seed N] [-trace FILE]  simulate storms of partitions and crashes

Flags:
  -addr HOST:PORT  where to listen; port 0 picks a free one (default ` + defaultAddr + `)
  -seed N          chooses the run; the same seed replays it (default 1)
  -trace FILE      also write the run as Chrome trace-event JSON, which Perfetto opens

Exit status: 0 for success, 1 for a failure, 2 for a wrong command line.
`

const defaultAddr = "127.0.0.1:6380"

func main() { os.Exit(run(os.Args[1:], os.Stdout, os.Stderr)) }

func run(args []string, stdout, stderr io.Writer) (status int) {
	action, err := parseCommandLine(args)
	if errors.Is(err, flag.ErrHelp) {
		fmt.Fprint(stdout, usage)
		return 0
	}
	if err != nil {
		fmt.Fprintf(stderr, "loopdemo: %v\n\n%s", err, usage)
		return 2
	}
	if err := action(stdout); err != nil {
		fmt.Fprintln(stderr, "loopdemo:", err)
		return 1
	}
	return 0
}

func parseCommandLine(args []string) (action func(out io.Writer) error, err error) {
	if len(args) == 0 {
		return demo, nil
	}
	flags := flag.NewFlagSet(args[0], flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	switch args[0] {
	case "serve":
		addr := defaultAddr
		flags.Func("addr", "", func(value string) (err error) {
			addr = value
			_, _, err = net.SplitHostPort(value) // Listen would take an empty one for every interface
			return err
		})
		action = func(out io.Writer) error { return serve(out, addr) }
	case "sim":
		seed, trace := flags.Uint64("seed", 1, ""), flags.String("trace", "", "")
		action = func(out io.Writer) error { return simulate(out, *seed, *trace) }
	case "help", "-h", "-help", "--help":
		return nil, flag.ErrHelp
	default:
		return nil, fmt.Errorf("unknown command %q", args[0])
	}
	if err := flags.Parse(args[1:]); err != nil {
		return nil, err
	}
	if flags.NArg() > 0 {
		return nil, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	}
	return action, nil
}
