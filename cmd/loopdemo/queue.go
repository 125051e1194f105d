package main

import "bytes"

// A byteQueue holds no memory while it is empty, and never four times what it needs.
type byteQueue struct {
	buf   []byte
	start int
}

func (q *byteQueue) bytes() []byte { return q.buf[q.start:] }
func (q *byteQueue) len() int      { return len(q.buf) - q.start }

func (q *byteQueue) push(p []byte) {
	if size := q.len() + len(p); len(p) > cap(q.buf)-len(q.buf) {
		*q = byteQueue{buf: append(make([]byte, 0, size+size/2), q.bytes()...)}
	}
	q.buf = append(q.buf, p...)
}

func (q *byteQueue) discard(n int) {
	q.start += n
	if q.len() <= cap(q.buf)/4 {
		*q = byteQueue{buf: bytes.Clone(q.bytes())}
	}
}
