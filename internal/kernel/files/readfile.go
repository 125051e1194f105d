package files

import (
	"bytes"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"
)

// maxOneRead is within what every system lets one read ask for.
const maxOneRead = 1 << 30

// inCachedTest says that the go command will reuse this process's result until a file that it has used changes.
var inCachedTest = slices.ContainsFunc(os.Args, func(arg string) bool { return strings.HasPrefix(arg, "-test.testlogfile=") })

// showToGoTest is for a file that is opened without package os. Only that package can tell the go command of one.
func showToGoTest(name string) {
	if !inCachedTest {
		return
	}
	// An attempt counts even if it fails. With O_DIRECTORY it cannot disturb a FIFO or a device.
	if dir, err := os.OpenFile(name, syscall.O_DIRECTORY, 0); err == nil {
		_ = dir.Close() // nothing was written
	}
}

// ReadFile is os.ReadFile in four system calls instead of ten. That function offers
// every file to the runtime's poller, which refuses a regular one.
func (osFS) ReadFile(name string) ([]byte, error) {
	showToGoTest(name)
	fd, err := 0, error(syscall.EINTR)
	for err == syscall.EINTR {
		fd, err = syscall.Open(name, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	}
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	// A file with no blocks may be one that the kernel makes up, whose size means nothing.
	var stat syscall.Stat_t
	var data []byte
	if syscall.Fstat(fd, &stat) == nil && stat.Mode&syscall.S_IFMT == syscall.S_IFREG && stat.Blocks > 0 && stat.Size < maxOneRead {
		data = make([]byte, stat.Size+1) // the spare byte shows if it has grown
		n, err := syscall.Read(fd, data)
		data = data[:max(n, 0)]
		if err == nil && int64(n) == stat.Size {
			_ = syscall.Close(fd) // nothing was written
			return data, nil
		}
	}
	f := os.NewFile(uintptr(fd), name)
	defer f.Close()
	rest := bytes.NewBuffer(data)
	if size := stat.Size + bytes.MinRead; data == nil && int64(int(size)) == size {
		rest.Grow(int(size))
	}
	_, err = rest.ReadFrom(f)
	return rest.Bytes(), err
}
