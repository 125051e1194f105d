package container_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/internal/testutil"
)

func TestListAgreesWithASlice(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 0))
	var list container.List[int]
	var nodes [6]container.Node[int]
	var model []int
	for range 5000 {
		i := rng.IntN(len(nodes))
		at := slices.Index(model, i)
		testutil.Equal(t, list.Remove(&nodes[i]), at >= 0)
		if at >= 0 {
			model = slices.Delete(model, at, at+1)
		} else {
			list.Push(&nodes[i], i)
			model = append(model, i)
		}
		if got := slices.Collect(list.All()); !slices.Equal(got, model) || list.Len() != len(model) {
			t.Fatalf("got %v with length %d, want %v", got, list.Len(), model)
		}
	}
}

func TestVisitorMayRemoveItsNodeOrStop(t *testing.T) {
	var list container.List[int]
	for i := range 4 {
		list.Add(i)
	}
	for n := range list.Nodes() {
		if n.Value == 2 {
			break
		}
		list.Remove(n)
	}
	testutil.Equal(t, list.Front().Value, 2)
	for v := range list.All() {
		testutil.Equal(t, v, 2)
		break
	}
}
