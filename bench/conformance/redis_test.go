package conformance

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/internal/testutil/simweb"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
	"github.com/tickloop/tickloop/loopstd"
)

// serveCounters is a callback server that knows one Redis command, INCR.
func serveCounters(_ *loop.Task, n *loopnet.Network) error {
	counters := map[string]int{}
	testutil.Must(n.Listen("tcp", ":6379")).OnAccept(func(c *loopnet.Conn) {
		c.OnData(func(data []byte) int {
			args, size := parseCommand(data)
			switch {
			case size == 0:
			case strings.EqualFold(args[0], "incr"):
				counters[args[1]]++
				_ = c.Send(fmt.Appendf(nil, ":%d\r\n", counters[args[1]])) // the client may have gone
			default:
				_ = c.Send([]byte("-ERR unknown command\r\n"))
			}
			return size
		})
	})
	return nil
}

// parseCommand returns a size of zero until a whole command is there. No argument may hold a line's end.
func parseCommand(data []byte) (args []string, size int) {
	count := 0
	for i, line := range bytes.SplitAfter(data, []byte("\r\n")) {
		text, whole := strings.CutSuffix(string(line), "\r\n")
		size += len(line)
		switch {
		case !whole:
			return nil, 0
		case i == 0:
			count = testutil.Must(strconv.Atoi(text[1:]))
		case i%2 == 0:
			args = append(args, text)
			if len(args) == count {
				return args, size
			}
		}
	}
	return nil, 0
}

// The callers wait for the pool's one connection. That takes timers from a
// sync.Pool of go-redis, which the next bubble must not find there.
func TestGoRedisInManyBubblesInARow(t *testing.T) {
	const callers = 5
	loopsim.Explore(t, 30, func(t *testing.T, w *loopsim.World) {
		w.Bubble(t, func(t *testing.T) {
			w.Host("redis", serveCounters)
			testutil.Check(t, w.Run(simweb.Goroutine(func(ctx context.Context, n *loopstd.Net) error {
				client := redis.NewClient(&redis.Options{
					Addr: "redis:6379", Dialer: n.DialContext, PoolSize: 1, MaxRetries: -1, ReadTimeout: 3 * time.Second,
				})
				defer func() { testutil.Check(t, client.Close()) }()
				var calls sync.WaitGroup
				for range callers {
					calls.Go(func() { testutil.Equal(t, client.Incr(ctx, "visits").Err(), nil) })
				}
				calls.Wait()
				testutil.Equal(t, client.Incr(ctx, "visits").Val(), callers+1)

				w.Do(func() { w.Partition("client", "redis") })
				start := time.Now()
				testutil.ErrorIs(t, client.Incr(ctx, "visits").Err(), os.ErrDeadlineExceeded)
				testutil.Equal(t, time.Since(start), 3*time.Second)
				return nil
			})))
		})
	})
}
