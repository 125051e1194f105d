package soak_test

import (
	"maps"
	"slices"
	"sync"
	"testing"
)

// The books hold what one party is owed and what the other has paid, by account.
// Any goroutine may use them.
type books struct {
	mu         sync.Mutex
	owed, paid map[string]int
}

func (b *books) owe(account string, n int) { b.enter(b.owed, account, n) }
func (b *books) pay(account string, n int) { b.enter(b.paid, account, n) }

func (b *books) enter(column map[string]int, account string, n int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	column[account] += n
}

func (b *books) balanced() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return maps.Equal(b.owed, b.paid)
}

func (b *books) audit(t *testing.T) {
	if !b.balanced() {
		t.Errorf("the books do not balance:\nowed %v\npaid %v", b.owed, b.paid)
	}
	for _, account := range slices.Sorted(maps.Keys(b.paid)) {
		t.Logf("%12d %s", b.paid[account], account)
	}
}
