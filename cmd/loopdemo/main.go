// Loopdemo is a lease server, where keys expire unless they are renewed. The same
// code runs on real time, on virtual time, and on a simulated network:
//
//	loopdemo                             the server and three clients, on virtual time
//	loopdemo serve [-addr HOST:PORT]     the server, until SIGINT or SIGTERM
//	loopdemo sim [-seed N] [-trace FILE] storms of faults, replayed from a seed
//
// It speaks a subset of the Redis protocol, versions 2 and 3, as arrays or inline. It works
// with redis-cli, redis-benchmark, go-redis, redigo, redis-py and ioredis on their default
// settings. It has no authentication and keeps nothing on disk.
//
//	PING [message]    ECHO message    QUIT    DBSIZE    INFO [section...]    HELLO [2 | 3]
//	SET key value [NX | XX] [EX seconds | PX milliseconds]
//	GET key    DEL key...    PEXPIRE key milliseconds    PTTL key
//	RPUSH key item...    BLPOP key... seconds
//	MULTI    EXEC    DISCARD
//
// As in Redis, a client may write a whole pipeline before it reads, and one that half-closes
// gets its replies up to the first BLPOP that has to wait. At a shutdown, clients have a
// second to take their replies.
//
// # Limits
//
// These limits keep the server under 2 GiB of resident memory. That leaves out the kernel's socket
// buffers, up to 4 KiB of spare room in the buffer of each client that has replies unsent, and
// 1 KiB for each closed connection whose peer has yet to acknowledge it.
//
//	what                          limit                      beyond it
//	clients                       10,000                     an error, and the connection closes
//	one request                   8 MiB and 65,536 words,    the same, as for a malformed one
//	                              or 64 KiB if inline
//	requests behind a BLPOP       16 MiB                     the same
//	all clients' waiting requests,
//	  transactions and BLPOPs     256 MiB                    the same, for the client with most
//	one transaction               64 MiB of requests         an error, and EXEC runs none of it
//	one client's unread pipeline  16 MiB of requests and     reading stops, and the client is reset
//	                              64 MiB of replies          if it then takes nothing for 10 s
//	one client's unsent replies   80 MiB                     it is reset; its EXEC still completes
//	all clients' unsent replies   128 MiB                    the clients that have taken none for longest
//	                                                         are reset
//	the store                     512 MiB                    an OOM error for a command that adds to it
//
// A fragmented heap can take more than those limits count, so the server also measures its own
// memory. Above 1,280 MiB a command that would allocate in the store gets the OOM error.
//
// # Exit status
//
// It is 0 for success, 1 for a failure and 2 for a wrong command line.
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
