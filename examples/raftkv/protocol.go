package main

import (
	"errors"
	"fmt"
	"unicode/utf8"
)

const (
	maxKeySize   = 256
	maxValueSize = 64 << 10
	// jsonGrowth is the most bytes that JSON needs for one byte of text.
	jsonGrowth = len(`\u0000`)
)

// An op says what a request does.
type op string

const (
	opGet    op = "get"
	opPut    op = "put"
	opAppend op = "append"
	opOpen   op = "open" // opens a session
)

// A request is what a client asks for, over either API.
//
// A write with a Session takes effect once, however often and to whichever nodes it is
// sent. The client numbers its writes from 1 in Seq, and sends one at a time.
type request struct {
	Op      op     `json:"op"`
	Key     string `json:"key,omitempty"`
	Value   string `json:"value,omitempty"`
	Session uint64 `json:"session,omitempty"`
	Seq     uint64 `json:"seq,omitempty"`
}

func (r request) validate() error {
	switch {
	case r.Op != opGet && r.Op != opPut && r.Op != opAppend && r.Op != opOpen:
		return errors.New("op must be get, put, append or open")
	case r.Key == "" && r.Op != opOpen:
		return errors.New("the key is empty")
	case len(r.Key) > maxKeySize:
		return fmt.Errorf("the key is longer than %d bytes", maxKeySize)
	case len(r.Value) > maxValueSize:
		return fmt.Errorf("the value is longer than %d bytes", maxValueSize)
	case !utf8.ValidString(r.Key) || !utf8.ValidString(r.Value):
		return errors.New("keys and values must be UTF-8")
	case (r.Session == 0) != (r.Seq == 0):
		return errors.New("session and seq must be given together, and be positive")
	}
	return nil
}

// A code says how a request ended.
type code string

const (
	codeOK          code = "ok"
	codeInvalid     code = "invalid"     // the request is malformed, and had no effect
	codeFull        code = "full"        // the write would exceed a limit, and had no effect
	codeExpired     code = "expired"     // the session is unknown, or has made a later write
	codeUnavailable code = "unavailable" // a write may yet take effect; send it again, to any node
)

// A response answers a request.
type response struct {
	Code    code   `json:"code"`
	Error   string `json:"error,omitempty"`
	Value   string `json:"value,omitempty"`   // for get
	Session uint64 `json:"session,omitempty"` // for open
}

func failure(c code, reason string) response { return response{Code: c, Error: reason} }
