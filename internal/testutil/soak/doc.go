// Package soak holds a test that works one loop hard in every way at once, and
// accounts for every byte, callback, goroutine and descriptor.
//
//	go test -race ./internal/testutil/soak -soak 60s
package soak
