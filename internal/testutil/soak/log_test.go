package soak_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopwal"
)

// A journal is a log that holds the records numbered from first up to next.
type journal struct {
	*soak
	name        string
	log         *loopwal.Log // nil while it is closed
	first, next int
}

func record(n int) []byte {
	return append(fmt.Appendf(nil, "%d:", n), newStream(byte(n), 1+n*n%3001)...)
}

// work appends on both sides of a possible rewrite, and now and then closes the log, so that it is replayed.
func (j *journal) work(random *rand.Rand) error {
	const kept = 50
	return j.onLoop(func(t *loop.Task) error {
		if j.log == nil {
			if err := j.open(t); err != nil {
				return err
			}
		}
		j.append(1 + random.IntN(100))
		var last *loop.Future[struct{}]
		during := j.loop.Go(func(*loop.Task) error { // runs once t waits
			last = j.append(1 + random.IntN(100))
			return nil
		})
		if random.IntN(4) == 0 {
			j.first = max(j.first, j.next-kept)
			if err := j.log.Rewrite(t, j.records); err != nil {
				return err
			}
		}
		if _, err := during.Await(t); err != nil {
			return err
		}
		if random.IntN(8) == 0 {
			return j.close(t)
		}
		return testutil.Second(last.Await(t))
	})
}

// append returns the future of the last record.
func (j *journal) append(count int) (last *loop.Future[struct{}]) {
	const counter = "records made durable"
	j.counters.expect(counter, count)
	durable := 0
	for i := range count {
		last = j.log.Append(record(j.next))
		j.next++
		last.OnDone(func(_ struct{}, err error) {
			j.fail(err)
			if i != durable {
				j.t.Errorf("append %d finished in place %d", i, durable)
			}
			durable++
			j.counters.observe(counter, 1)
		})
	}
	return last
}

func (j *journal) records(yield func([]byte) bool) {
	for n := j.first; n < j.next; n++ {
		if !yield(record(n)) {
			return
		}
	}
}

// open fails unless the log replays exactly the journal's records.
func (j *journal) open(t *loop.Task) (err error) {
	n := j.first
	j.counters.expect("records replayed", j.next-j.first)
	j.log, err = loopwal.Open(t, j.name, func(got []byte) error {
		if !bytes.Equal(got, record(n)) {
			return fmt.Errorf("the log replayed %.20q in place of record %d", got, n)
		}
		n++
		return nil
	})
	j.counters.observe("records replayed", n-j.first)
	if err == nil && n != j.next {
		return fmt.Errorf("the log ends before record %d, want %d", n, j.next)
	}
	return err
}

func (j *journal) close(t *loop.Task) error {
	log := j.log
	if log == nil {
		return nil
	}
	j.log = nil
	return log.Close(t)
}

// reopenAndClose checks the records that no replay has seen yet.
func (j *journal) reopenAndClose(t *loop.Task) error {
	return errors.Join(j.close(t), j.open(t), j.close(t))
}
