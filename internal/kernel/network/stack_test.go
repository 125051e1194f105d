package network

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/tickloop/tickloop/internal/testutil"
)

func TestMain(m *testing.M) { testutil.Main(m) }

func openFIFO(t *testing.T) *os.File {
	path := filepath.Join(t.TempDir(), "fifo")
	testutil.Check(t, unix.Mkfifo(path, 0o600))
	f := testutil.Must(os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0))
	t.Cleanup(func() { f.Close() })
	return f
}

func TestNamedFIFOIsRefusedOnlyWhereItsEOFIsSilent(t *testing.T) {
	f := openFIFO(t)
	_, err := (&stack{refuseFIFOs: true}).AdoptStream(f)
	testutil.ErrorIs(t, err, errors.ErrUnsupported)
	testutil.Contains(t, err, "does not report the end of a named FIFO")

	testutil.Check(t, testutil.Must(new(stack).AdoptStream(f)).Close())
}

func TestPipeOnNoDeviceIsNotANamedFIFO(t *testing.T) {
	info := testutil.Must(openFIFO(t).Stat())
	testutil.Equal(t, isNamedFIFO(info), true)
	info.Sys().(*syscall.Stat_t).Dev = 0 // as macOS describes one from pipe(2)
	testutil.Equal(t, isNamedFIFO(info), false)
}
