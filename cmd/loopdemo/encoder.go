package main

import (
	"strconv"
	"strings"
)

// An encoder is a buffer of values in the Redis protocol.
type encoder []byte

// A protocol is a version of the Redis protocol. Of the values here, only nulls and maps differ.
type protocol uint8

const (
	resp2 protocol = 2
	resp3 protocol = 3
)

var oneLine = strings.NewReplacer("\r", " ", "\n", " ")

func (e *encoder) status(text string) { e.line('+', text) }
func (e *encoder) integer(n int64)    { e.header(':', n) }
func (e *encoder) array(length int)   { e.header('*', int64(length)) }

func (e *encoder) null(p protocol)      { e.nullOf(p, '$') }
func (e *encoder) nullArray(p protocol) { e.nullOf(p, '*') }

func (e *encoder) nullOf(p protocol, kind byte) {
	if p == resp3 {
		e.line('_', "")
	} else {
		e.header(kind, -1)
	}
}

// pairs begins a map of that many names and values.
func (e *encoder) pairs(p protocol, count int) {
	if p == resp3 {
		e.header('%', int64(count))
	} else {
		e.array(2 * count)
	}
}

// fail adds an error. Its text may quote a client, so it is kept from ending the line early.
func (e *encoder) fail(text string) { e.line('-', oneLine.Replace(text)) }

func (e *encoder) bulk(value []byte) {
	e.header('$', int64(len(value)))
	*e = append(append(*e, value...), '\r', '\n')
}

func (e *encoder) header(kind byte, n int64) {
	*e = append(strconv.AppendInt(append(*e, kind), n, 10), '\r', '\n')
}

func (e *encoder) line(kind byte, text string) {
	*e = append(append(append(*e, kind), text...), '\r', '\n')
}
