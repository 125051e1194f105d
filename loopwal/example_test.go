package loopwal_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopwal"
)

// A guestList is a set of names that survives a crash.
type guestList struct {
	log   *loopwal.Log
	names map[string]bool
}

func openGuestList(t *loop.Task, file string) (g *guestList, err error) {
	g = &guestList{names: map[string]bool{}}
	g.log, err = loopwal.Open(t, file, func(record []byte) error {
		g.names[string(record)] = true
		return nil
	})
	return g, err
}

// add returns a future that is done once name would survive a loss of power.
func (g *guestList) add(name string) *loop.Future[struct{}] {
	g.names[name] = true
	return g.log.Append([]byte(name))
}

// compact leaves one record for each name.
func (g *guestList) compact(t *loop.Task) error {
	return g.log.Rewrite(t, func(yield func([]byte) bool) {
		for name := range g.names {
			if !yield([]byte(name)) {
				return
			}
		}
	})
}

func Example() {
	dir, err := os.MkdirTemp("", "guests")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()

	for _, name := range []string{"heron", "otter", "heron"} { // three runs of a daemon
		err := loop.Run(context.Background(), func(t *loop.Task) error {
			g, err := openGuestList(t, filepath.Join(dir, "log"))
			if err != nil {
				return err
			}
			g.add(name).OnDone(func(_ struct{}, err error) { fmt.Println(g.names, err) })
			return errors.Join(g.compact(t), g.log.Close(t))
		})
		if err != nil {
			fmt.Println(err)
		}
	}
	// Output:
	// map[heron:true] <nil>
	// map[heron:true otter:true] <nil>
	// map[heron:true otter:true] <nil>
}
