package loopnet_test

import (
	"syscall"
	"testing"

	"github.com/tickloop/tickloop/internal/sock"
	"github.com/tickloop/tickloop/internal/testutil"
)

func TestAcceptRetriesEveryErrorThatItsManualLists(t *testing.T) {
	for _, errno := range []error{
		syscall.ENETDOWN, syscall.EPROTO, syscall.ENOPROTOOPT, syscall.EHOSTDOWN,
		syscall.ENONET, syscall.EHOSTUNREACH, syscall.EOPNOTSUPP, syscall.ENETUNREACH,
	} {
		t.Run(errno.Error(), func(t *testing.T) {
			stack := layer{wrap: func(s sock.Stream) sock.Stream { return s }, accept: func() (err error) {
				err, errno = errno, nil
				return err
			}}
			onStack(t, tcp, stack.over, func(r *rig) {
				r.pair()
				testutil.Equal(t, r.loop.Clock().Elapsed(), 0)
				testutil.Equal(t, len(r.errors), 0)
			})
		})
	}
}
