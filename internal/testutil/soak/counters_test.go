package soak_test

import (
	"maps"
	"slices"
	"sync"
	"testing"
)

// The counters hold, by name, how many events are expected and how many have happened.
// Any goroutine may use them.
type counters struct {
	mu                 sync.Mutex
	expected, observed map[string]int
}

func (c *counters) expect(counter string, n int)  { c.add(c.expected, counter, n) }
func (c *counters) observe(counter string, n int) { c.add(c.observed, counter, n) }

func (c *counters) add(counts map[string]int, counter string, n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	counts[counter] += n
}

func (c *counters) match() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Equal(c.expected, c.observed)
}

func (c *counters) check(t *testing.T) {
	if !c.match() {
		t.Errorf("the counts differ:\nexpected %v\nobserved %v", c.expected, c.observed)
	}
	for _, counter := range slices.Sorted(maps.Keys(c.observed)) {
		t.Logf("%12d %s", c.observed[counter], counter)
	}
}
