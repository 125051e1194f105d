package bubble

import (
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"strings"
)

// maxStacks bounds the goroutines that one report shows.
const maxStacks = 100

// bubbleInHeader finds the bubble in a traceback's first line, such as
// "goroutine 7 [sleep (durable), synctest bubble 3]:".
var bubbleInHeader = regexp.MustCompile(`^goroutine [^\n]*, synctest bubble (\d+)`)

func bubbleOf(stack string) (id string) {
	if match := bubbleInHeader.FindStringSubmatch(stack); match != nil {
		return match[1]
	}
	return ""
}

func ownBubbleID() string {
	header := make([]byte, 256)
	return bubbleOf(string(header[:runtime.Stack(header, false)]))
}

// Stacks returns the tracebacks of the test's goroutines, beginning with those
// that are not durably blocked. Any goroutine may call it, inside the bubble or not.
func (b *Bubble) Stacks() string {
	var active, blocked []string
	id := b.id.Load()
	for stack := range strings.SplitSeq(strings.TrimSpace(allStacks()), "\n\n") {
		switch header, _, _ := strings.Cut(stack, "\n"); {
		case id == nil || bubbleOf(stack) != *id || isScaffolding(stack):
		case strings.Contains(header, "(durable)"):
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

func allStacks() string {
	for size := 1 << 16; ; size *= 4 {
		buf := make([]byte, size)
		if n := runtime.Stack(buf, true); n < size {
			return string(buf[:n])
		}
	}
}
