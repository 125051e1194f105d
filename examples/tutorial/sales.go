package main

import (
	"fmt"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopwal"
)

// openSales opens the log, and takes the seats that it lists.
func (o *office) openSales(t *loop.Task) (err error) {
	o.sales, err = loopwal.Open(t, "sales.log", func(record []byte) error {
		seat, b := 0, &booking{}
		_, err := fmt.Sscanf(string(record), "%d %q", &seat, &b.name)
		o.taken[seat] = b
		return err
	})
	return err
}

// recordSale returns nil once the sale would survive a loss of power.
func (o *office) recordSale(t *loop.Task, seat int, name string) error {
	durable := o.sales.Append(fmt.Appendf(nil, "%d %q", seat, name))
	durable.OnDone(func(_ struct{}, err error) { o.loop.Report(err) })
	_, err := durable.Await(t)
	return err
}
