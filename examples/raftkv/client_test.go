package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

const (
	attemptTimeout = 200 * time.Millisecond
	retryDelay     = 20 * time.Millisecond
	maxThinkTime   = 100 * time.Millisecond
)

var keys = []string{"a", "b"}

// A transport sends a request to one node, and waits for the response.
type transport func(t *loop.Task, node int, req request) (response, error)

// A client has a session, and sends each request until some node answers it.
type client struct {
	send    transport
	history *history
	rand    *rand.Rand
	node    int  // where the next attempt goes
	pinned  bool // retries go to the same node

	session, seq uint64
	resent       bool // some write was sent more than once
}

func (c *client) retry(t *loop.Task, req request) (response, error) {
	for {
		var resp response
		err := t.Timeout(attemptTimeout, func() (err error) {
			resp, err = c.send(t, c.node, req)
			return err
		})
		switch {
		case err == nil && resp.Code == codeOK:
			return resp, nil
		case err == nil && resp.Code != codeUnavailable:
			return resp, fmt.Errorf("node %d answered %+v with %+v", c.node+1, req, resp)
		}
		c.resent = c.resent || req.Seq > 0
		if !c.pinned {
			c.node = c.rand.IntN(clusterSize)
		}
		if err := t.Sleep(retryDelay); err != nil {
			return resp, err
		}
	}
}

// do carries out one operation, and records it. Each write has a value of its own.
func (c *client) do(t *loop.Task, op op, key string) error {
	if c.session == 0 {
		resp, err := c.retry(t, request{Op: opOpen})
		if err != nil {
			return err
		}
		c.session = resp.Session
	}
	req := request{Op: op, Key: key}
	if op != opGet {
		c.seq++
		req.Session, req.Seq, req.Value = c.session, c.seq, fmt.Sprintf("%d.%d ", c.session, c.seq)
	}
	end := c.history.begin(req)
	resp, err := c.retry(t, req)
	end(resp)
	return err
}

// work makes random requests of random nodes until done reports true.
func (c *client) work(t *loop.Task, done func() bool) error {
	// A put hides whatever went wrong before it, so most writes are appends.
	ops := []op{opGet, opGet, opGet, opGet, opGet, opAppend, opAppend, opAppend, opAppend, opPut}
	for !done() {
		if c.rand.IntN(4) == 0 {
			c.node = c.rand.IntN(clusterSize)
		}
		if err := c.do(t, ops[c.rand.IntN(len(ops))], keys[c.rand.IntN(len(keys))]); err != nil {
			return err
		}
		if err := t.Sleep(time.Duration(c.rand.Int64N(int64(maxThinkTime)))); err != nil {
			return err
		}
	}
	return nil
}

// visitAll reads and writes every key through every node.
func (c *client) visitAll(t *loop.Task) error {
	c.pinned = true
	defer func() { c.pinned = false }()
	for node := range clusterSize {
		c.node = node
		for _, key := range keys {
			for _, op := range []op{opGet, opAppend} {
				if err := c.do(t, op, key); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// lineTransport returns a transport for one client, which speaks lines of JSON to addrs.
func lineTransport(network *loopnet.Network, addrs []string) transport {
	conns, readers := make([]*loopnet.Conn, len(addrs)), make([]*bufio.Reader, len(addrs))
	return func(t *loop.Task, node int, req request) (resp response, err error) {
		if conns[node] == nil {
			if conns[node], err = network.Dial(t, "tcp", addrs[node]); err != nil {
				return resp, err
			}
			readers[node] = bufio.NewReader(conns[node])
		}
		var line []byte
		if err = json.NewEncoder(conns[node]).Encode(req); err == nil {
			line, err = readers[node].ReadBytes('\n')
		}
		if err != nil { // a late response must not be taken for the next request's
			conns[node].Close()
			conns[node] = nil
			return resp, err
		}
		return resp, json.Unmarshal(line, &resp)
	}
}
