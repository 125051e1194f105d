package storm_test

import (
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/sim/agenda"
	"github.com/tickloop/tickloop/internal/sim/storm"
	"github.com/tickloop/tickloop/internal/testutil"
)

func TestTheDriverAimsFlapsAndUndoes(t *testing.T) {
	var a agenda.Agenda
	var got testutil.Events
	onA := []string{"a"}
	d := storm.Start(&a, []*storm.Fault{
		{Kind: storm.Crash, Hosts: onA, At: 10, Length: 1, Aim: storm.Aim{After: storm.SendAfterWrite, Delay: 2, Timeout: 100, AnyHost: true}},
		{Kind: storm.Kill, Hosts: onA, At: 10, Length: 1, Aim: storm.Aim{After: storm.Sync, Delay: 2, Timeout: 100}},
		{Kind: storm.Partition, Hosts: onA, At: 200, Length: 30, Period: 10},
		{Kind: storm.Stall, Hosts: onA, At: 900, Length: 500},
	}, 1000, func(f *storm.Fault) func() {
		got.Add("%d: %s", a.Now(), f.Action())
		return func() { got.Add("%d: undo", a.Now()) }
	})
	for at, activity := range map[time.Duration]storm.Activity{5: storm.Send, 20: storm.Send, 30: storm.Write, 40: storm.Sync, 50: storm.Send} {
		a.Set(&agenda.Entry{Fire: func() { d.Note("b", activity) }}, at)
	}
	a.Set(&agenda.Entry{Fire: d.Stop}, 1000)
	for _, ok := a.Next(); ok; _, ok = a.Next() {
		a.Advance()
	}
	got.Want(t, "52: crash b", "53: undo", "110: kill a", "111: undo",
		"200: partition among a", "210: undo", "220: partition among a", "230: undo", "900: stall a", "1000: undo")
}

func TestRareActivitiesAndReturnsTriggerTheirFaults(t *testing.T) {
	var a agenda.Agenda
	var got testutil.Events
	onA, both := []string{"a"}, []string{"a", "b"}
	d := storm.Start(&a, []*storm.Fault{
		{Kind: storm.Kill, Hosts: onA, Length: 1, Aim: storm.Aim{After: storm.Write, Delay: 1, Timeout: 500}},
		{Kind: storm.Crash, Hosts: onA, Length: 1, Aim: storm.Aim{After: storm.Rewrite, Delay: 1, Timeout: 500}},
		{Kind: storm.Crash, Hosts: both, Length: 1, Aim: storm.Aim{After: storm.Return, Timeout: 500}},
		{Kind: storm.Stall, Hosts: onA, At: 100, Length: 200, Long: true},
	}, 1000, func(f *storm.Fault) func() {
		got.Add("%d: %s", a.Now(), f.Action())
		return func() {}
	})
	for _, at := range []time.Duration{10, 20} {
		a.Set(&agenda.Entry{Fire: func() { d.Note("a", storm.Rewrite) }}, at)
	}
	for _, ok := a.Next(); ok; _, ok = a.Next() {
		a.Advance()
	}
	got.Want(t, "11: crash a", "21: kill a", "100: stall a", "300: crash a, b")
}
