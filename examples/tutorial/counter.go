package main

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"strconv"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopfs"
	"github.com/tickloop/tickloop/loopsync"
)

// A counter keeps the last ticket in a file.
type counter struct {
	file   string
	log    *slog.Logger
	last   int
	saving loopsync.Mutex
}

func openCounter(t *loop.Task, file string, log *slog.Logger) (*counter, error) {
	c := &counter{file: file, log: log}
	data, err := loopfs.ReadFile(t, file)
	if err == nil {
		c.last, err = strconv.Atoi(string(data))
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("loading %s: %w", file, err)
	}
	log.Info("loaded", "last", c.last)
	return c, nil
}

// take returns the next ticket, once it has been saved.
func (c *counter) take(t *loop.Task) (int, error) {
	if err := c.saving.Lock(t); err != nil {
		return 0, err
	}
	defer c.saving.Unlock()
	c.last++
	if err := save(t, c.file, []byte(strconv.Itoa(c.last))); err != nil {
		return 0, err
	}
	c.log.Info("saved", "last", c.last)
	return c.last, nil
}
