package loopnet_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"time"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

// onVirtualTime runs main on real sockets and a clock that jumps.
func onVirtualTime(main func(*loop.Task, *loopnet.Network) error) {
	clock := loop.NewFakeClock(loop.Autojump(), loop.Grace(0))
	err := loop.Run(context.Background(), func(t *loop.Task) error {
		return main(t, loopnet.New(t.Loop()))
	}, loop.WithClock(clock))
	if err != nil {
		log.Fatal(err)
	}
}

// A server in task style that takes an hour to answer, and a client that waits for it.
func Example() {
	clock := loop.NewFakeClock(loop.Autojump(), loop.Grace(0))
	err := loop.Run(context.Background(), func(t *loop.Task) error {
		n := loopnet.New(t.Loop())
		ln, err := n.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		t.Loop().Go(func(t *loop.Task) error {
			return ln.Serve(t, func(t *loop.Task, c *loopnet.Conn) error {
				name, err := bufio.NewReader(c).ReadString('\n')
				if err != nil {
					return err
				}
				if err := t.Sleep(time.Hour); err != nil {
					return err
				}
				_, err = fmt.Fprint(c, "hello, ", name)
				return err
			})
		})

		c, err := n.Dial(t, "tcp", ln.Addr().String())
		if err != nil {
			return err
		}
		fmt.Fprintln(c, "world")
		reply, err := io.ReadAll(c)
		fmt.Printf("%q after %v\n", reply, clock.Elapsed())
		return err
	}, loop.WithClock(clock))
	if err != nil {
		log.Fatal(err)
	}
	// Output: "hello, world\n" after 1h0m0s
}

// A server in callback style that takes one line at a time, and hangs up on silence.
func ExampleConn_OnData() {
	onVirtualTime(func(t *loop.Task, n *loopnet.Network) error {
		ln, err := n.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		ln.OnAccept(func(c *loopnet.Conn) {
			c.SetIdleTimeout(time.Minute)
			c.OnData(func(data []byte) int {
				end := bytes.IndexByte(data, '\n') + 1 // zero while the line is incomplete
				_ = c.Send(bytes.ToUpper(data[:end]))  // a failure reaches OnClose
				return end
			})
			c.OnClose(func(err error) { fmt.Println("idle:", errors.Is(err, loopnet.ErrIdle)) })
		})

		c, err := n.Dial(t, "tcp", ln.Addr().String())
		if err != nil {
			return err
		}
		fmt.Fprint(c, "one\ntwo\nthr")
		reply, err := io.ReadAll(c)
		fmt.Printf("%q\n", reply)
		return err
	})
	// Unordered output:
	// idle: true
	// "ONE\nTWO\n"
}

// Drain gives clients a while to finish, and then hangs up on them.
func ExampleListener_Drain() {
	onVirtualTime(func(t *loop.Task, n *loopnet.Network) error {
		ln, err := n.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		if _, err := n.Dial(t, "tcp", ln.Addr().String()); err != nil {
			return err
		}
		if _, err := ln.Accept(); err != nil {
			return err
		}
		err = t.Timeout(30*time.Second, func() error { return ln.Drain(t) })
		fmt.Println(err, "after", t.Loop().Clock().Elapsed())
		return nil
	})
	// Output: deadline has elapsed after 30s
}

func ExamplePacketConn_OnPacket() {
	onVirtualTime(func(t *loop.Task, n *loopnet.Network) error {
		pc, err := n.ListenPacket("udp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		pc.OnPacket(func(data []byte, from net.Addr) {
			_ = pc.SendTo(bytes.ToUpper(data), from) // the client asks again if it hears nothing
		})

		c, err := n.Dial(t, "udp", pc.LocalAddr().String())
		if err != nil {
			return err
		}
		fmt.Fprint(c, "ping")
		reply := make([]byte, 512)
		size, err := c.Read(reply)
		fmt.Printf("%s\n", reply[:size])
		return err
	})
	// Output: PING
}
