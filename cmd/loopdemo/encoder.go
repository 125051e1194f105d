package main

import (
	"strconv"
	"strings"
)

// An encoder is a buffer of values in the Redis protocol.
type encoder []byte

var oneLine = strings.NewReplacer("\r", " ", "\n", " ")

func (e *encoder) status(text string) { e.line('+', text) }
func (e *encoder) integer(n int64)    { e.header(':', n) }
func (e *encoder) array(length int)   { e.header('*', int64(length)) }
func (e *encoder) nullArray()         { e.header('*', -1) }
func (e *encoder) null()              { e.header('$', -1) }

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
