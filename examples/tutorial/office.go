package main

import (
	"errors"
	"log/slog"
	"time"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopwal"
)

const holdTime = 10 * time.Second

var errTaken = errors.New("the seat is taken")

// An office keeps track of the seats. It belongs to one loop.
type office struct {
	loop  *loop.Loop
	log   *slog.Logger
	taken map[int]*booking // by seat

	bankAddr string
	sales    *loopwal.Log
}

// A booking is a seat that is held or sold.
type booking struct {
	name   string
	expiry *loop.Timer
}

func newOffice(l *loop.Loop, log *slog.Logger) *office {
	return &office{loop: l, log: log, taken: map[int]*booking{}}
}

// hold keeps a free seat for name, until holdTime has passed.
func (o *office) hold(seat int, name string) error {
	if o.taken[seat] != nil {
		return errTaken
	}
	expiry := o.loop.CallLater(holdTime, func() {
		delete(o.taken, seat)
		o.log.Info("expired", "seat", seat, "name", name)
	})
	o.taken[seat] = &booking{name, expiry}
	o.log.Info("held", "seat", seat, "name", name)
	return nil
}
