// Package soak holds a test that works a loop and a pool hard in every way at once, and
// accounts for every byte, record, callback, goroutine and descriptor.
//
//	go test -race ./internal/testutil/soak -soak 60s
package soak
