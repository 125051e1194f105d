//go:build !race

package main

import (
	"testing"

	"github.com/tickloop/tickloop/loopsim"
)

// The race detector would make this ten times slower. FuzzOneLeaderPerTerm runs a few seeds under it.
func TestOneLeaderPerTerm(t *testing.T) {
	loopsim.Explore(t, 1000, func(t *testing.T, w *loopsim.World) {
		c := newCluster(w, saveBallot)
		if err := w.Run(c.storm); err != nil {
			t.Fatal(err)
		}
	})
}
