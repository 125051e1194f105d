package disk

import (
	"iter"
	"maps"
	"slices"
)

// maxDenseGap is the longest hole, in pages, that a pageTable's slice spans.
const maxDenseGap = 64

// A pageTable holds a file's pages by index. Most files have no long hole, so their pages are
// in a slice. Those that lie beyond such a hole are in a map, so that no cost depends on an offset.
type pageTable struct {
	dense  []*page         // nil for a hole; it never ends in one
	sparse map[int64]*page // from len(dense) on
}

func (t *pageTable) denseEnd() int64 { return int64(len(t.dense)) }

// at returns nil for a hole.
func (t *pageTable) at(index int64) *page {
	if index < t.denseEnd() {
		return t.dense[index]
	}
	return t.sparse[index]
}

// put sets a page, and returns the one that it replaces, or nil.
func (t *pageTable) put(index int64, pg *page) (old *page) {
	old = t.at(index)
	if old == nil && t.denseEnd() <= index && index <= t.denseEnd()+maxDenseGap {
		t.extendDense(index)
	}
	switch {
	case index < t.denseEnd():
		t.dense[index] = pg
	case t.sparse == nil:
		t.sparse = map[int64]*page{index: pg}
	default:
		t.sparse[index] = pg
	}
	return old
}

// extendDense has the slice cover index, and the pages that follow it without a hole.
func (t *pageTable) extendDense(index int64) {
	for next := t.denseEnd(); next <= index || t.sparse[next] != nil; next++ {
		t.dense = append(t.dense, t.sparse[next])
		delete(t.sparse, next)
	}
}

// remove makes a hole of a page.
func (t *pageTable) remove(index int64) {
	if index >= t.denseEnd() {
		delete(t.sparse, index)
		return
	}
	t.dense[index] = nil
	for len(t.dense) > 0 && t.dense[len(t.dense)-1] == nil {
		t.dense = t.dense[:len(t.dense)-1]
	}
	if cap(t.dense) > max(4*len(t.dense), maxDenseGap) {
		t.dense = slices.Clone(t.dense)
	}
}

// between yields, in any order, each page that overlaps the bytes from start to end. It takes time in proportion
// to that range or to all the pages, whichever is less. The caller may replace or remove the page that it is visiting.
func (t *pageTable) between(start, end int64) iter.Seq2[int64, *page] {
	return func(yield func(int64, *page) bool) {
		if start >= end {
			return
		}
		next, last := start/pageSize, (end-1)/pageSize
		for ; next < t.denseEnd() || last-next < int64(len(t.sparse)); next++ {
			if next > last {
				return
			}
			if pg := t.at(next); pg != nil && !yield(next, pg) {
				return
			}
		}
		for index, pg := range t.sparse {
			if next <= index && index <= last && !yield(index, pg) {
				return
			}
		}
	}
}

func (t *pageTable) clone() pageTable { return pageTable{slices.Clone(t.dense), maps.Clone(t.sparse)} }
