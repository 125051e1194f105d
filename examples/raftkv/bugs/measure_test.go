package main

import (
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
)

func TestARareBugGetsMoreSeeds(t *testing.T) {
	for _, c := range []struct{ oneIn, failing, tried int }{{20, 5, 100}, {25, 40, 1000}, {200, 5, 1000}} {
		failing, tried, err := sample(100, func(n int) ([]string, error) { return make([]string, n/c.oneIn), nil })
		testutil.Check(t, err)
		testutil.Equal(t, len(failing), c.failing)
		testutil.Equal(t, tried, c.tried)
	}
}
