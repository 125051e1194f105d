package loopnet_test

import (
	"bufio"
	"crypto/tls"
	"errors"
	"fmt"
	"io"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

// startTLS answers a STARTTLS command that was read through in.
func startTLS(t *loop.Task, c *loopnet.Conn, in *bufio.Reader, cfg *tls.Config) error {
	if in.Buffered() > 0 { // these bytes came in the clear, and would pass for protected ones
		return errors.New("plaintext follows STARTTLS")
	}
	if _, err := io.WriteString(c, "220 go ahead\r\n"); err != nil {
		return err
	}
	return c.StartTLSServer(t, cfg)
}

// The first client waits for the server's answer. The second sends a command behind STARTTLS, and is refused.
func ExampleConn_StartTLSServer() {
	onVirtualTime(func(t *loop.Task, n *loopnet.Network) error {
		ln, err := n.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		for _, request := range []string{"STARTTLS\r\n", "STARTTLS\r\nRSET\r\n"} {
			t.Loop().Go(func(t *loop.Task) error {
				c, err := n.Dial(t, "tcp", ln.Addr().String())
				if err != nil {
					return err
				}
				defer c.Close()
				if _, err := io.WriteString(c, request); err != nil {
					return err
				}
				if _, err := bufio.NewReader(c).ReadString('\n'); err != nil {
					return nil // refused
				}
				return c.StartTLSClient(t, clientTLS)
			})
			c, err := ln.AcceptConn()
			if err != nil {
				return err
			}
			in := bufio.NewReader(c)
			if _, err := in.ReadString('\n'); err != nil {
				return err
			}
			fmt.Println(startTLS(t, c, in, serverTLS))
			c.Close()
		}
		return nil
	})
	// Output:
	// <nil>
	// plaintext follows STARTTLS
}
