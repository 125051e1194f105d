// Percore is a store of counters that uses every core. It keeps them in memory, sharded by key over the
// loops of a pool. A client is served on any loop, which calls the loop that owns each key.
//
//	add KEY   adds one to the counter, and answers with its new value
//	get KEY   answers with its value
//	count     answers with the number of counters
package main

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/looppool"
)

const (
	idleTimeout = time.Minute
	// These bound the memory of a shard.
	maxLine     = 256
	maxCounters = 1 << 20
)

func main() {
	addr := flag.String("addr", "127.0.0.1:7000", "where to listen")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	err := loop.Run(ctx, func(t *loop.Task) error {
		ln, err := loopnet.New(t.Loop()).Listen("tcp", *addr)
		if err != nil {
			return err
		}
		log.Printf("listening on %s", ln.Addr())
		return serve(t, ln)
	})
	if err != nil && err != context.Canceled {
		log.Fatal(err)
	}
}

// A shard is the state of one loop. Only that loop touches it, so it needs no lock.
type shard struct {
	pool     *looppool.Pool[*shard]
	counters map[string]int
}

func serve(t *loop.Task, ln *loopnet.Listener) error {
	setup := func(_ *loop.Task, p *looppool.Pool[*shard], _ int) (*shard, error) {
		return &shard{pool: p, counters: map[string]int{}}, nil
	}
	return looppool.Run(t, 0, setup, func(p *looppool.Pool[*shard]) error {
		return p.Serve(t, ln, handle)
	})
}

func handle(t *loop.Task, s *shard, c *loopnet.Conn) error {
	c.SetIdleTimeout(idleTimeout)
	lines := bufio.NewReaderSize(c, maxLine)
	for {
		line, err := lines.ReadSlice('\n')
		if err != nil {
			return ignoreEOF(err)
		}
		reply, err := answer(t, s.pool, strings.Fields(string(line)))
		if err != nil {
			return err
		}
		if _, err := fmt.Fprintln(c, reply); err != nil {
			return err
		}
	}
}

// ignoreEOF also drops a last line that has no end, which may have been cut short.
func ignoreEOF(err error) error {
	if err == io.EOF {
		return nil
	}
	return err
}

func answer(t *loop.Task, p *looppool.Pool[*shard], words []string) (string, error) {
	switch {
	case len(words) == 2 && words[0] == "add":
		key := words[1]
		return looppool.Call(t, p, p.Owner(key), func(_ *loop.Task, owner *shard) (string, error) {
			return owner.add(key), nil
		})
	case len(words) == 2 && words[0] == "get":
		key := words[1]
		return looppool.Call(t, p, p.Owner(key), func(_ *loop.Task, owner *shard) (string, error) {
			return strconv.Itoa(owner.counters[key]), nil
		})
	case len(words) == 1 && words[0] == "count":
		sizes, err := looppool.Each(t, p, func(_ *loop.Task, s *shard) (int, error) { return len(s.counters), nil })
		total := 0
		for _, size := range sizes {
			total += size
		}
		return strconv.Itoa(total), err
	default:
		return "error: want add KEY, get KEY or count", nil
	}
}

func (s *shard) add(key string) (reply string) {
	if s.counters[key] == 0 && len(s.counters) == maxCounters {
		return "error: too many counters"
	}
	s.counters[key]++
	return strconv.Itoa(s.counters[key])
}
