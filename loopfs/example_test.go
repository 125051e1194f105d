package loopfs_test

import (
	"context"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopfs"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
)

// appendRecord returns nil once record would survive a loss of power.
func appendRecord(t *loop.Task, dir, record string) error {
	f, err := loopfs.OpenFile(t, filepath.Join(dir, "log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer f.Close()
	if _, err := fmt.Fprintln(f, record); err != nil {
		return err
	}
	if err := f.Sync(); err != nil { // the bytes
		return err
	}
	return loopfs.SyncDir(t, dir) // the name
}

func Example() {
	dir, err := os.MkdirTemp("", "loopfs")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()

	err = loop.Run(context.Background(), func(t *loop.Task) error {
		if err := appendRecord(t, dir, "hello"); err != nil {
			return err
		}
		data, err := loopfs.ReadFile(t, filepath.Join(dir, "log"))
		fmt.Printf("%q\n", data)
		return err
	})
	fmt.Println(err)
	// Output:
	// "hello\n"
	// <nil>
}

func ExampleReplaceFile() {
	dir, err := os.MkdirTemp("", "loopfs")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	name := filepath.Join(dir, "count")

	err = loop.Run(context.Background(), func(t *loop.Task) error {
		if err := loopfs.ReplaceFile(t, name, []byte("42"), 0o644); err != nil { // atomic and durable
			return err
		}
		data, err := loopfs.ReadFile(t, name)
		fmt.Println(string(data))
		return err
	})
	fmt.Println(err)
	// Output:
	// 42
	// <nil>
}

// The same code runs on a simulated host, whose disk keeps what was synced and may lose the rest.
func Example_crash() {
	lost := map[string]bool{}
	for seed := range uint64(20) {
		w := loopsim.New(seed)
		w.Host("server", func(t *loop.Task, _ *loopnet.Network) error {
			if err := appendRecord(t, ".", "hello"); err != nil {
				return err
			}
			return loopfs.WriteFile(t, "unsynced", []byte("hello\n"), 0o644)
		})
		err := w.Run(func(t *loop.Task, _ *loopnet.Network) error {
			defer w.Crash("server")
			return t.Sleep(time.Second)
		})
		if err != nil {
			log.Fatal(err)
		}
		for _, name := range []string{"log", "unsynced"} {
			if data, _ := fs.ReadFile(w.Disk("server"), name); string(data) != "hello\n" {
				lost[name] = true
			}
		}
	}
	fmt.Println(lost)
	// Output: map[unsynced:true]
}
