package loopsim_test

import (
	"path"
	"strings"
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loopsim"
)

func TestTheEnvironmentReplacesTheRangeOfSeeds(t *testing.T) {
	for value, want := range map[string]string{
		"5-7": "5 6 7",
		"9-9": "9",
		"18446744073709551614-18446744073709551615": "18446744073709551614 18446744073709551615",
	} {
		t.Setenv("TICKLOOP_SEEDS", value)
		var got testutil.Events
		loopsim.Explore(t, 3, func(t *testing.T, w *loopsim.World) {
			got.Add("%s", strings.TrimPrefix(path.Base(t.Name()), "seed="))
			w.Sometimes("not judged", false)
		})
		got.Want(t, strings.Fields(want)...)
	}
}

func TestChildSometimes(t *testing.T) {
	childRole(t)
	loopsim.Explore(t, 10, func(t *testing.T, w *loopsim.World) {
		w.Sometimes("once", strings.HasSuffix(t.Name(), "=7"))
		w.Sometimes("once", false)
		w.Sometimes("never", false)
	})
}

func TestSometimesIsJudgedOverTheWholeRange(t *testing.T) {
	out, passed := child(t, "any", "^TestChildSometimes$")
	testutil.Equal(t, passed, false)
	testutil.Contains(t, out, `Sometimes("never") was false at every call in all 10 seeds`)
	testutil.Equal(t, strings.Contains(out, "once"), false)

	for _, pick := range []string{"/seed=3", "/=[12]"} {
		_, passed = child(t, "any", "^TestChildSometimes$"+pick)
		testutil.Equal(t, passed, true)
	}
}

func TestAMalformedVariableFailsTheTest(t *testing.T) {
	for variable, values := range map[string][]string{"TICKLOOP_SEEDS": {"7", "3-2", "-1-2", "1-x"}, "TICKLOOP_REPLAY": {"x", "1:2,y"}} {
		for _, value := range values {
			t.Run(variable+"="+value, func(t *testing.T) {
				t.Setenv(variable, value)
				out, passed := child(t, "any", "^TestChildSometimes$")
				testutil.Equal(t, passed, false)
				testutil.Contains(t, out, variable+` is "`+value+`"`)
			})
		}
	}
}
