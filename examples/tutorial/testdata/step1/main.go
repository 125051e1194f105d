package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/tickloop/tickloop/loop"
)

func main() {
	if err := loop.Run(context.Background(), run); err != nil {
		log.Fatal(err)
	}
}

func run(t *loop.Task) error {
	l := t.Loop()
	start := l.Now()
	say := func(words ...any) {
		fmt.Print(l.Since(start).Round(time.Second), ": ", fmt.Sprintln(words...))
	}

	last := 0
	customer := func(name string, delay time.Duration) func(*loop.Task) error {
		return func(t *loop.Task) error {
			if err := t.Sleep(delay); err != nil {
				say(name, "gives up:", err)
				return err
			}
			last++
			say(name, "has ticket", last)
			return nil
		}
	}

	l.CallLater(2*time.Second, func() { say("tickets so far:", last) })
	l.Go(customer("alice", 1*time.Second))
	l.Go(customer("bob", 3*time.Second))

	err := t.Timeout(4*time.Second, func() error { return customer("carol", time.Hour)(t) })
	if errors.Is(err, loop.ErrElapsed) {
		say("closing time")
		return nil
	}
	return err
}
