package loop

import (
	"maps"
	"sync"
	"sync/atomic"

	"github.com/tickloop/tickloop/internal/container"
)

// The scheduler holds the loop's tasks.
type scheduler struct {
	current  *Task
	top      container.List[*Task] // those in no group
	yielded  container.Queue[*Task]
	settling container.List[Waker]
	total    atomic.Int64
	pool     coroutinePool
	scopes   []*timedScope // spare
	names    taskNames

	wakeups    uint64 // of parked tasks, since the loop was made
	overBudget int    // how many of the yielded tasks are at the start of a wait
}

// count returns the number of tasks. Any goroutine may call it.
func (s *scheduler) count() int { return int(s.total.Load()) }

func (s *scheduler) cancelAll() {
	for t := range s.top.All() {
		t.root.cancel()
	}
}

// taskNames holds the names apart from the tasks, so that any goroutine can read them for a dump.
type taskNames struct {
	mu     sync.Mutex
	byTask map[*Task]string
}

func (n *taskNames) set(t *Task, name string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.byTask == nil {
		n.byTask = map[*Task]string{}
	}
	n.byTask[t] = name
}

func (n *taskNames) remove(t *Task) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.byTask, t)
}

// get returns "" for a task with no name.
func (n *taskNames) get(t *Task) string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.byTask[t]
}

func (n *taskNames) all() map[*Task]string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return maps.Clone(n.byTask)
}
