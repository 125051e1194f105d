package looppool_test

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/looppool"
	"github.com/tickloop/tickloop/loopsim"
)

// A register is a loop's copy of one value.
type register struct {
	value, invalidations int
	cached               bool
}

type registers = looppool.Pool[*register]

func valueOf(_ *loop.Task, r *register) (int, error) { return r.value, nil }

// staleCache has loop 1 cache loop 0's value. Its bug is to keep a reply that an invalidation has overtaken.
func staleCache(task *loop.Task, p *registers, repaired bool) error {
	fill := func(task *loop.Task, cache *register) (int, error) {
		if cache.cached {
			return cache.value, nil
		}
		before := cache.invalidations
		value, err := looppool.Call(task, p, 0, valueOf)
		cache.value, cache.cached = value, !repaired || cache.invalidations == before
		return value, err
	}
	write := func(owner *register) {
		owner.value++
		_ = p.Post(1, func(cache *register) { cache.cached, cache.invalidations = false, cache.invalidations+1 })
	}
	task.Loop().CallLater(time.Millisecond, func() { _ = p.Post(0, write) })
	testutil.Must(looppool.Call(task, p, 1, fill))
	if err := task.Sleep(time.Second); err != nil {
		return err
	}
	if testutil.Must(looppool.Call(task, p, 1, fill)) != 1 {
		return errors.New("planted race: the cache is stale")
	}
	return nil
}

// lostUpdate has loops 1 and 2 add to loop 0's value. Its bug is to read and write in two messages.
func lostUpdate(task *loop.Task, p *registers, repaired bool) error {
	add := func(task *loop.Task, _ *register) (int, error) {
		if repaired {
			return 0, p.Post(0, func(owner *register) { owner.value++ })
		}
		value, err := looppool.Call(task, p, 0, valueOf)
		return 0, errors.Join(err, p.Post(0, func(owner *register) { owner.value = value + 1 }))
	}
	first := loop.Spawn(task.Loop(), func(task *loop.Task) (int, error) { return looppool.Call(task, p, 1, add) })
	if err := task.Sleep(2 * time.Millisecond); err != nil { // which is usually long enough
		return err
	}
	testutil.Must(looppool.Call(task, p, 2, add))
	testutil.Must(first.Await(task))
	if testutil.Must(looppool.Call(task, p, 0, valueOf)) != 2 {
		return errors.New("planted race: an update is lost")
	}
	return nil
}

var races = map[string]func(*loop.Task, *registers, bool) error{"cache": staleCache, "update": lostUpdate}

// plantVariable, if it is set, leaves the bugs in.
const plantVariable = "LOOPPOOL_PLANT_RACES"

func TestRacyPrograms(t *testing.T) {
	for name, program := range races {
		t.Run(name, func(t *testing.T) {
			loopsim.Explore(t, 500, func(t *testing.T, w *loopsim.World) {
				testutil.Check(t, w.Run(func(task *loop.Task, _ *loopnet.Network) error {
					return looppool.Run(task, 3, func(*loop.Task, *registers, int) (*register, error) { return new(register), nil },
						func(p *registers) error { return program(task, p, os.Getenv(plantVariable) == "") })
				}))
			})
		})
	}
}

func TestExploreFindsAndReplaysPlantedRaces(t *testing.T) {
	failure := regexp.MustCompile(`(?s)(planted race.*?)To replay it:.*?go test -run '([^']*)'`)
	explore := func(pattern string) (events, replay string) {
		cmd := testutil.Child(t, pattern, plantVariable+"=1")
		output, _ := cmd.CombinedOutput()
		match := failure.FindStringSubmatch(string(output))
		if match == nil {
			t.Fatalf("the race was not found:\n%s", output)
		}
		return match[1], match[2]
	}
	for name := range races {
		events, replay := explore(fmt.Sprintf("^TestRacyPrograms$/^%s$", name))
		again, _ := explore(replay)
		testutil.Equal(t, again, events)
	}
}
