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

func Example() {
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
			if err := loopfs.ReplaceFile(t, "synced", []byte("hello\n"), 0o644); err != nil {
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
		for _, name := range []string{"synced", "unsynced"} {
			if data, _ := fs.ReadFile(w.Disk("server"), name); string(data) != "hello\n" {
				lost[name] = true
			}
		}
	}
	fmt.Println(lost)
	// Output: map[unsynced:true]
}
