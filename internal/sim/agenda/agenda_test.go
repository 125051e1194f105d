package agenda_test

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/sim/agenda"
	"github.com/tickloop/tickloop/internal/testutil"
)

func TestMain(m *testing.M) { testutil.Main(m) }

func TestRandomOperationsAgreeWithASortedList(t *testing.T) {
	type due struct {
		entry int
		at    time.Duration
	}
	var a agenda.Agenda
	var model, fired []due
	entries := make([]agenda.Entry, 100)
	for i := range entries {
		entries[i].Fire = func() { fired = append(fired, due{i, a.Now()}) }
	}
	r := rand.New(rand.NewPCG(1, 2))
	for range 20_000 {
		d := due{r.IntN(len(entries)), a.After(time.Duration(r.IntN(50)))}
		forget := func() { model = slices.DeleteFunc(model, func(old due) bool { return old.entry == d.entry }) }
		switch op := r.IntN(10); {
		case op < 7:
			a.Set(&entries[d.entry], d.at)
			if !slices.Contains(model, d) {
				forget()
				model = append(model, d)
				slices.SortStableFunc(model, func(x, y due) int { return cmp.Compare(x.at, y.at) })
			}
		case op < 9:
			a.Cancel(&entries[d.entry])
			forget()
		case len(model) > 0:
			fired = nil
			a.Advance()
			if n := len(fired); n == 0 || !slices.Equal(fired, model[:n]) || n < len(model) && model[n].at == a.Now() {
				t.Fatalf("fired %v out of %v", fired, model)
			}
			model = model[len(fired):]
		}
		_, pending := a.Next()
		testutil.Equal(t, pending, len(model) > 0)
	}
}
