package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

const (
	retryDelay   = 20 * time.Millisecond
	maxThinkTime = 120 * time.Millisecond
)

// sharedKey is the only key that clients use, so that every read can expose any lost write.
const sharedKey = "k"

var errTryAgain = errors.New("no answer")

// A transport sends a request to one node, and waits for the response.
type transport func(t *loop.Task, node int, req request) (response, error)

// A client has a session, and sends each request until some node answers it.
type client struct {
	send    transport
	timeout time.Duration // of each attempt
	history *history
	rand    *rand.Rand
	node    int  // where the next attempt goes
	pinned  bool // it stays with that node

	session, seq uint64
	resent       bool // some write was sent more than once
}

// attempt sends req to the current node. Its error is errTryAgain unless the answer is final.
func (c *client) attempt(t *loop.Task, req request) (resp response, err error) {
	err = t.Timeout(c.timeout, func() (err error) {
		resp, err = c.send(t, c.node, req)
		return err
	})
	switch {
	case err != nil || resp.Code == codeUnavailable:
		return resp, errTryAgain
	case resp.Code != codeOK:
		return resp, fmt.Errorf("node %d answered %+v with %+v", c.node+1, req, resp)
	}
	return resp, nil
}

// retry sends req until it is answered, and records it.
func (c *client) retry(t *loop.Task, req request) (response, error) {
	end := c.history.begin(req)
	for {
		resp, err := c.attempt(t, req)
		if !errors.Is(err, errTryAgain) {
			if req.Op != opOpen {
				end(resp)
			}
			return resp, err
		}
		if !c.pinned {
			c.node = c.rand.IntN(clusterSize)
		}
		if err := t.Sleep(retryDelay); err != nil {
			return resp, err
		}
		if req.Op == opGet { // the failed read had no effect, and a later start lets the check accept less
			end = c.history.begin(req)
		}
		c.resent = c.resent || req.Seq > 0
	}
}

// do carries out one operation. Each write has a value of its own.
func (c *client) do(t *loop.Task, op op) error {
	req := request{Op: op, Key: sharedKey}
	if op != opGet {
		if c.session == 0 {
			resp, err := c.retry(t, request{Op: opOpen})
			if err != nil {
				return err
			}
			c.session = resp.Session
		}
		c.seq++
		req.Session, req.Seq, req.Value = c.session, c.seq, fmt.Sprintf("%d.%d ", c.session, c.seq)
	}
	_, err := c.retry(t, req)
	return err
}

// work makes random requests until done reports true. A pinned client only reads, so it
// keeps asking a node that is cut off, where a write would make it wait.
func (c *client) work(t *loop.Task, done func() bool) error {
	// A put hides whatever went wrong before it, so most writes are appends.
	ops := []op{opGet, opGet, opAppend, opAppend, opAppend, opAppend, opAppend, opPut}
	for !done() {
		op := opGet
		if !c.pinned {
			op, c.node = ops[c.rand.IntN(len(ops))], c.rand.IntN(clusterSize)
		}
		if err := c.do(t, op); err != nil {
			return err
		}
		if err := t.Sleep(time.Duration(c.rand.Int64N(int64(maxThinkTime)))); err != nil {
			return err
		}
	}
	return nil
}

// visitAll reads and writes through every node.
func (c *client) visitAll(t *loop.Task) error {
	c.pinned = true
	defer func() { c.pinned = false }()
	for node := range clusterSize {
		c.node = node
		for _, op := range []op{opGet, opAppend} {
			if err := c.do(t, op); err != nil {
				return err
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
			conns[node], err = network.Dial(t, "tcp", addrs[node])
			if err != nil {
				return resp, err
			}
			readers[node] = bufio.NewReader(conns[node])
		}
		var line []byte
		err = json.NewEncoder(conns[node]).Encode(req)
		if err == nil {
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
