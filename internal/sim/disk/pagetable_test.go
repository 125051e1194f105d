package disk

import (
	"maps"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
)

func TestMain(m *testing.M) { testutil.Main(m) }

func TestAPageTableAgreesWithAMap(t *testing.T) {
	for seed := range uint64(40) {
		r := rand.New(rand.NewPCG(seed, 0))
		var table pageTable
		model := map[int64]*page{}
		draw := func() int64 { return r.Int64N([]int64{maxDenseGap, 8 * maxDenseGap, 1 << 40}[r.IntN(3)]) }
		for range 500 {
			index, pg := draw(), new(page)
			testutil.Equal(t, table.put(index, pg), model[index])
			model[index] = pg

			first := draw()
			last, removes := first+draw()>>r.IntN(8), r.IntN(20) == 0
			want := maps.Clone(model)
			maps.DeleteFunc(want, func(index int64, _ *page) bool { return index < first || index > last })
			for index, pg := range table.between(first*pageSize+pageSize-1, (last+1)*pageSize) {
				testutil.Equal(t, pg, want[index])
				delete(want, index)
				if removes {
					table.remove(index)
					delete(model, index)
				} else {
					model[index] = new(page)
					table.put(index, model[index])
				}
			}
			testutil.Equal(t, len(want), 0)
		}
		copied := table.clone()
		for index := range model {
			table.remove(index)
		}
		testutil.Equal(t, len(table.dense)+len(table.sparse), 0)
		testutil.Equal(t, maps.Equal(maps.Collect(copied.between(0, math.MaxInt64)), model), true)
	}
}

func TestAFileThatIsFilledInAnyOrderNeedsNoMap(t *testing.T) {
	var table pageTable
	for _, index := range rand.New(rand.NewPCG(1, 0)).Perm(100 * maxDenseGap) {
		table.put(int64(index), new(page))
	}
	testutil.Equal(t, len(table.sparse), 0)
}

func TestAShrunkenFileGivesBackItsSlice(t *testing.T) {
	var table pageTable
	for i := range int64(1000) {
		table.put(i*maxDenseGap, new(page))
	}
	for index := range table.between(pageSize, math.MaxInt64) {
		table.remove(index)
	}
	testutil.Equal(t, table.at(0) != nil, true)
	if cap(table.dense) > maxDenseGap {
		t.Errorf("a file of one page keeps %d slots", cap(table.dense))
	}
}
