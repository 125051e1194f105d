package explore

import (
	"context"
	"fmt"
	"os"
	"runtime/pprof"
	"strings"
	"testing"
)

// showLabels is the GODEBUG setting that has tracebacks show each goroutine's labels.
const showLabels = "tracebacklabels=1"

// WithSeedLabel calls run with a label on its goroutine that names the seed, which the goroutines
// that it starts inherit. So if one of them ends the process, by a panic or a fatal error, the
// traceback names the seed, although no code of the test gets to run.
func WithSeedLabel(tb testing.TB, seed uint64, run func()) {
	if settings := os.Getenv("GODEBUG"); !strings.Contains(settings, showLabels) {
		//nolint:usetesting // tb.Setenv would refuse a parallel test
		_ = os.Setenv("GODEBUG", strings.TrimPrefix(settings+","+showLabels, ",")) // it fails only on a bad name or value
	}
	label := pprof.Labels("loopsim", fmt.Sprintf("seed %d of %s", seed, tb.Name()))
	pprof.Do(context.Background(), label, func(context.Context) { run() })
}
