//go:build linux && !race && !386 && !s390x

package sock

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/tickloop/tickloop/internal/testutil"
)

func TestTransfersDoNotWaitOnABlockingSocket(t *testing.T) {
	fd, _ := testutil.SocketPair(t)
	testutil.Check(t, unix.SetNonblock(fd, false))
	p := make([]byte, 1<<20)
	testutil.ErrorIs(t, testutil.Second(receive(fd, p)), unix.EAGAIN)
	var err error
	for err == nil {
		_, err = send(fd, p)
	}
	testutil.ErrorIs(t, err, unix.EAGAIN)
}
