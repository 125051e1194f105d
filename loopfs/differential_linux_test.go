package loopfs_test

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopfs"
	"github.com/tickloop/tickloop/loopsim"
)

// A file is what *os.File and *loopfs.File have in common.
type file interface {
	io.ReadWriteSeeker
	io.ReaderAt
	io.WriterAt
	io.Closer
	Truncate(int64) error
	Sync() error
	Stat() (fs.FileInfo, error)
	Name() string
}

// A fileAPI is package os, or package loopfs for one task.
type fileAPI struct {
	openFile  func(string, int, fs.FileMode) (file, error)
	readFile  func(string) ([]byte, error)
	writeFile func(string, []byte, fs.FileMode) error
	mkdirAll  func(string, fs.FileMode) error
	readDir   func(string) ([]fs.DirEntry, error)
	stat      func(string) (fs.FileInfo, error)
	rename    func(string, string) error
	remove    func(string) error
}

var osAPI = fileAPI{
	func(name string, flag int, perm fs.FileMode) (file, error) { return os.OpenFile(name, flag, perm) },
	os.ReadFile, os.WriteFile, os.MkdirAll, os.ReadDir, os.Stat, os.Rename, os.Remove,
}

func loopfsAPI(t *loop.Task) fileAPI {
	return fileAPI{
		func(name string, flag int, perm fs.FileMode) (file, error) {
			return loopfs.OpenFile(t, name, flag, perm)
		},
		func(name string) ([]byte, error) { return loopfs.ReadFile(t, name) },
		func(name string, data []byte, perm fs.FileMode) error { return loopfs.WriteFile(t, name, data, perm) },
		func(name string, perm fs.FileMode) error { return loopfs.MkdirAll(t, name, perm) },
		func(name string) ([]fs.DirEntry, error) { return loopfs.ReadDir(t, name) },
		func(name string) (fs.FileInfo, error) { return loopfs.Stat(t, name) },
		func(from, to string) error { return loopfs.Rename(t, from, to) },
		func(name string) error { return loopfs.Remove(t, name) },
	}
}

// A randomProgram makes seeded calls, many of them wrong, and records every result with its whole error.
type randomProgram struct {
	fileAPI
	*rand.Rand
	files   []file
	results []string
}

func runRandomProgram(seed uint64, api fileAPI) []string {
	p := &randomProgram{fileAPI: api, Rand: rand.New(rand.NewPCG(seed, 0))}
	for range 400 {
		if len(p.files) > 0 && p.IntN(2) == 0 {
			p.callMethod(p.files[max(len(p.files)-1-p.IntN(4), 0)])
		} else {
			p.callFunction(p.path())
		}
	}
	for _, f := range p.files {
		p.record("Close", f.Name())(f.Close())
	}
	return p.results
}

func (p *randomProgram) record(call ...any) func(results ...any) {
	return func(results ...any) {
		for i, result := range results {
			switch r := result.(type) {
			case fs.FileInfo:
				results[i] = describe(r)
			case []byte:
				results[i] = fmt.Sprintf("%x", r)
			case error:
				errno, _ := errors.AsType[syscall.Errno](r)
				results[i] = fmt.Sprintf("%T %q %d closed=%t", r, r, errno, errors.Is(r, fs.ErrClosed))
			}
		}
		p.results = append(p.results, fmt.Sprintf("%#v = %v", call, results))
	}
}

func describe(info fs.FileInfo) string {
	if info.IsDir() { // its size depends on the file system
		return fmt.Sprint(info.Name(), info.Mode())
	}
	return fmt.Sprint(info.Name(), info.Mode(), info.Size())
}

// path never leads out of the working directory, as ".." only follows a name.
func (p *randomProgram) path() string {
	name := func() string { return string(rune('a' + p.IntN(3))) }
	path := name()
	for p.IntN(3) == 0 {
		path += "/" + name()
	}
	odd := []string{path + "/", path + "/.", path + "/..", path + "/../" + name(), "./" + path, path + "//" + name(),
		"", ".", path + "\x00", path + "/" + strings.Repeat("n", 256)}
	if i := p.IntN(5 * len(odd)); i < len(odd) {
		return odd[i]
	}
	return path
}

func (p *randomProgram) offset() int64 {
	return []int64{-1, 0, 4096, p.Int64N(100), p.Int64N(10_000)}[p.IntN(5)]
}

func (p *randomProgram) data() []byte {
	data := make([]byte, []int{0, p.IntN(50), p.IntN(50), p.IntN(5000)}[p.IntN(4)])
	_, _ = rand.NewChaCha8([32]byte{byte(p.Uint32())}).Read(data)
	return data
}

func (p *randomProgram) flag() int {
	flag := []int{os.O_RDONLY, os.O_WRONLY, os.O_RDWR, os.O_RDWR}[p.IntN(4)]
	for _, bit := range []int{os.O_CREATE, os.O_CREATE, os.O_CREATE, os.O_EXCL, os.O_TRUNC, os.O_APPEND} {
		if p.IntN(5) == 0 {
			flag |= bit
		}
	}
	return flag
}

func (p *randomProgram) callFunction(name string) {
	switch p.IntN(11) {
	case 0, 1:
		flag := p.flag()
		f, err := p.openFile(name, flag, 0o666)
		p.record("OpenFile", name, flag)(err)
		if err == nil {
			p.files = append(p.files, f)
		}
	case 2:
		p.record("ReadFile", name)(p.readFile(name))
	case 3:
		p.record("WriteFile", name)(p.writeFile(name, p.data(), 0o640))
	case 4:
		p.record("MkdirAll", name)(p.mkdirAll(name, 0o777))
	case 5:
		entries, err := p.readDir(name)
		p.record("ReadDir", name)(entries, err)
		for _, entry := range entries {
			p.record("Info", entry.Name())(entry.Info())
		}
	case 6:
		p.record("Stat", name)(p.stat(name))
	case 7, 8:
		to := p.path()
		p.record("Rename", name, to)(p.rename(name, to))
	default:
		p.record("Remove", name)(p.remove(name))
	}
}

func (p *randomProgram) callMethod(f file) {
	data, offset := p.data(), p.offset()
	record := func(method string) func(...any) { return p.record(method, f.Name(), len(data), offset) }
	switch p.IntN(16) {
	case 0, 1:
		n, err := f.Read(data)
		record("Read")(data[:n], err)
	case 2, 3, 4:
		n, err := f.ReadAt(data, offset)
		record("ReadAt")(data[:n], err)
	case 5, 6, 7:
		record("Write")(f.Write(data))
	case 8, 9:
		record("WriteAt")(f.WriteAt(data, offset))
	case 10, 11:
		if info, err := f.Stat(); err != nil || !info.IsDir() { // a directory's offsets depend on the file system
			record("Seek")(f.Seek(offset*int64(1-2*p.IntN(2)), []int{io.SeekStart, io.SeekCurrent, io.SeekEnd, 9}[p.IntN(4)]))
		}
	case 12:
		record("Truncate")(f.Truncate(offset))
	case 13:
		record("Stat")(f.Stat())
	case 14:
		if p.IntN(4) == 0 { // it is slow on a real disk
			record("Sync")(f.Sync())
		}
	default:
		record("Close")(f.Close())
	}
}

func TestRandomCallsAgreeWithPackageOS(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o022))
	for seed := range uint64(15) {
		t.Chdir(t.TempDir())
		testutil.Check(t, os.Chmod(".", 0o755))
		want := runRandomProgram(seed, osAPI)
		compare := func(where string, task *loop.Task) {
			for i, got := range runRandomProgram(seed, loopfsAPI(task)) {
				if got != want[i] {
					t.Fatalf("seed %d, call %d:\n%s: %.400s\npackage os: %.400s", seed, i, where, got, want[i])
				}
			}
		}
		onRealDisk(t, func(task *loop.Task) {
			testutil.Check(t, os.Chmod(".", 0o755))
			compare("on the real disk", task)
		})
		inWorld(t, seed, func(task *loop.Task, _ *loopsim.World) { compare("in a world", task) })
	}
}
