package files

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"syscall"
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
)

func TestReadFileIsThatOfPackageOS(t *testing.T) {
	t.Chdir(t.TempDir())
	// The last two are made up by Linux, and claim to be empty and to fill a page.
	names := []string{"sparse", "missing", ".", "", "a\x00b", "1/child", os.DevNull, "/proc/version", "/sys/devices/system/cpu/possible"}
	for _, size := range []int{0, 1, 511, 512, 4096, 1<<20 + 1} {
		names = append(names, strconv.Itoa(size))
		testutil.Check(t, os.WriteFile(strconv.Itoa(size), bytes.Repeat([]byte("0123456"), size)[:size], 0o600))
	}
	testutil.Check(t, os.WriteFile("sparse", nil, 0o600))
	testutil.Check(t, os.Truncate("sparse", 1<<20))
	descriptors := testutil.OpenDescriptors()
	for _, name := range names {
		got, gotErr := osFS{}.ReadFile(name)
		want, wantErr := os.ReadFile(name)
		if !bytes.Equal(got, want) || (got == nil) != (want == nil) || fmt.Sprintf("%#v", gotErr) != fmt.Sprintf("%#v", wantErr) {
			t.Errorf("%q: got %d bytes and error %v, want %d and %v", name, len(got), gotErr, len(want), wantErr)
		}
	}
	testutil.Equal(t, testutil.OpenDescriptors(), descriptors)
}

func TestReadFileReadsAFIFOToItsEnd(t *testing.T) {
	name, text := t.TempDir()+"/fifo", make([]byte, 200<<10)
	testutil.Check(t, syscall.Mkfifo(name, 0o600))
	written := make(chan error)
	go func() { written <- os.WriteFile(name, text, 0) }()
	testutil.Equal(t, len(testutil.Must(osFS{}.ReadFile(name))), len(text))
	testutil.Check(t, <-written)
}

func TestReadFileOfAGrowingFileEndsBetweenWrites(t *testing.T) {
	name, record := t.TempDir()+"/log", bytes.Repeat([]byte("x"), 64)
	f := testutil.Must(os.Create(name))
	written := make(chan error, 1)
	go func() {
		for range 5000 {
			testutil.Must(f.Write(record))
		}
		written <- f.Close()
	}()
	for len(written) == 0 {
		data := testutil.Must(osFS{}.ReadFile(name))
		testutil.Equal(t, len(data)%len(record), 0)
		testutil.Equal(t, bytes.Count(data, []byte("x")), len(data))
	}
	testutil.Check(t, <-written)
}
