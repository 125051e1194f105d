package main

import (
	"errors"
	"fmt"

	"github.com/tickloop/tickloop/loop"
)

var errNotHeld = errors.New("hold the seat first")

// buy sells name a seat that name holds.
func (o *office) buy(t *loop.Task, seat int, name string) error {
	b := o.taken[seat]
	if b == nil || b.name != name {
		return errNotHeld
	}
	if wasPending := b.expiry.Cancel(); !wasPending {
		return errTaken // it is sold, or being paid for
	}
	if err := charge(t, o.bankAddr, name); err != nil {
		b.expiry.Reset(holdTime)
		return fmt.Errorf("paying: %w", err)
	}
	o.log.Info("sold", "seat", seat, "name", name)
	return o.recordSale(t, seat, name)
}
