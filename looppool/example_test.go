package looppool_test

import (
	"bytes"
	"context"
	"fmt"
	"io"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/looppool"
)

func Example() {
	type counts = map[string]int
	err := loop.Run(context.Background(), func(t *loop.Task) error {
		setup := func(*loop.Task, *looppool.Pool[counts], int) (counts, error) { return counts{}, nil }
		return looppool.Run(t, 0, setup, func(p *looppool.Pool[counts]) error {
			for _, word := range []string{"tick", "loop", "tick"} {
				if err := p.Post(p.Owner(word), func(c counts) { c[word]++ }); err != nil {
					return err
				}
			}
			ticks, err := looppool.Call(t, p, p.Owner("tick"), func(_ *loop.Task, c counts) (int, error) {
				return c["tick"], nil
			})
			fmt.Println(ticks)
			return err
		})
	})
	fmt.Println(err)
	// Output:
	// 2
	// <nil>
}

// A client names its room in its first line, and is then served by the loop that has the room.
func ExamplePool_Move() {
	type rooms = map[string]int // how many clients each has had
	join := func(r rooms, c *loopnet.Conn, room string) {
		r[room]++
		_ = c.Send(fmt.Appendf(nil, "you are number %d in %s", r[room], room))
		c.Close()
	}
	err := loop.Run(context.Background(), func(t *loop.Task) error {
		n := loopnet.New(t.Loop())
		ln, err := n.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		setup := func(*loop.Task, *looppool.Pool[rooms], int) (rooms, error) { return rooms{}, nil }
		return looppool.Run(t, 0, setup, func(p *looppool.Pool[rooms]) error {
			p.OnAccept(ln, func(_ rooms, c *loopnet.Conn) {
				c.OnData(func(data []byte) int {
					line, _, whole := bytes.Cut(data, []byte("\n"))
					if !whole {
						return 0
					}
					room := string(line)
					if p.Move(c, p.Owner(room), func(r rooms, c *loopnet.Conn) { join(r, c, room) }) != nil {
						c.Close()
					}
					return len(line) + 1
				})
			})

			client, err := n.Dial(t, "tcp", ln.Addr().String())
			if err != nil {
				return err
			}
			_ = client.Send([]byte("lobby\n"))
			greeting, err := io.ReadAll(client)
			fmt.Println(string(greeting))
			return err
		})
	})
	fmt.Println(err)
	// Output:
	// you are number 1 in lobby
	// <nil>
}
