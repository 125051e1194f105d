package network

import (
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
)

func TestLargeSparesAreReusedWithinABound(t *testing.T) {
	const kept = maxLargeSpareBytes / maxPiece
	var n Net
	for range 2 { // taking them out makes room again
		for range 2 * kept {
			n.recycle(&message{data: make([]byte, maxPiece)})
		}
		testutil.Equal(t, cap(n.spareMessage(maxSmallMessage).data), 0)
		reused := 0
		for cap(n.spareMessage(maxPiece).data) == maxPiece {
			reused++
		}
		testutil.Equal(t, reused, kept)
	}
}
