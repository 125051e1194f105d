package bubble

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tickloop/tickloop/internal/traceback"
)

// maxStacks bounds the goroutines that one report shows.
const maxStacks = 100

// Stacks returns the tracebacks of the test's goroutines, beginning with those
// that are not durably blocked. Any goroutine may call it, inside the bubble or not.
func (b *Bubble) Stacks() string {
	var active, blocked []string
	id := b.id.Load()
	for _, g := range traceback.All() {
		switch stack := string(g); {
		case id == nil || g.Bubble() != *id || isScaffolding(stack):
		case g.Durable():
			blocked = append(blocked, stack)
		default:
			active = append(active, stack)
		}
	}
	stacks := slices.Concat(active, blocked)
	if more := len(stacks) - maxStacks; more > 0 {
		stacks = append(stacks[:maxStacks], fmt.Sprintf("and %d more goroutines", more))
	}
	return strings.Join(stacks, "\n\n") + "\n"
}

// isScaffolding reports whether a goroutine only runs the bubble, and is none of the test's.
func isScaffolding(stack string) bool {
	frames, _, _ := strings.Cut(stack, "\ncreated by ")
	return strings.Contains(frames, "internal/synctest.Run(") || strings.Contains(frames, "testingSynctestTest(") ||
		strings.Contains(frames, "bubble.(*Bubble).")
}
