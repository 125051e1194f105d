package loopsim_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loopsim"
)

// FuzzChild fails for every seed but 0 to 3.
func FuzzChild(f *testing.F) {
	if os.Getenv(childVariable) == "" {
		f.Skip("another test runs this one")
	}
	passing := map[uint64]bool{}
	for seed := range uint64(4) {
		passing[loopsim.New(seed).Rand().Uint64()] = true
	}
	loopsim.Fuzz(f, func(t *testing.T, w *loopsim.World) {
		if w.Sometimes("not judged", false); !passing[w.Rand().Uint64()] {
			fragileWorld(t, w, "error")
		}
	})
}

func TestFuzzFindsShrinksAndKeepsASeed(t *testing.T) {
	t.Chdir(t.TempDir())
	out, passed := child(t, "fuzz", "^FuzzChild$", "-fragile=a", "-test.v")
	testutil.Equal(t, passed, true)
	testutil.Contains(t, out, "PASS: FuzzChild/seed#0", "PASS: FuzzChild/seed#3")

	out, passed = child(t, "fuzz", "^$", "-fragile=a", "-test.fuzz=^FuzzChild$", "-test.fuzztime=1m", "-test.parallel=1", "-test.fuzzcachedir=cache")
	testutil.Equal(t, passed, false)
	found := wantMatch(t, out, `(seed \d+ failed).\s+shrunk from \d+ faults to 1\n`)[1]
	testutil.Equal(t, len(testutil.Must(filepath.Glob("testdata/fuzz/FuzzChild/*"))), 1)
	testutil.Contains(t, replay(t, "fuzz", out), found)

	out, passed = child(t, "fuzz", "^FuzzChild$", "-fragile=a")
	testutil.Equal(t, passed, false)
	testutil.Contains(t, out, found)
}
