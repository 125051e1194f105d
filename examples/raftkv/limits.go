package main

import (
	"fmt"
	"math"
	"syscall"
)

const (
	maxClientConns = 1024 // for each API
	maxPeerConns   = 64
	// spareDescriptors are for the log and its replacement, the listeners, the poller and name look-ups.
	spareDescriptors = 32
)

// connLimits are how many accepted connections may be open.
type connLimits struct {
	peers   int
	clients int // of each API
}

// connLimits shares out the process's descriptors, so that no crowd of clients can take those that the log needs.
func (c config) connLimits() (connLimits, error) {
	if c.descriptors == 0 {
		return connLimits{maxPeerConns, maxClientConns}, nil
	}
	free := c.descriptors - spareDescriptors - len(c.peers) // it dials each peer
	peers := min(maxPeerConns, free/4)
	if peers < len(c.peers) {
		return connLimits{}, fmt.Errorf("%d open files are too few: raise ulimit -n", c.descriptors)
	}
	clients := free - peers
	if c.clientAddr != "" && c.httpAddr != "" {
		clients /= 2
	}
	return connLimits{peers, min(maxClientConns, clients)}, nil
}

// descriptorLimit returns how many files the process may have open.
func descriptorLimit() (int, error) {
	var limit syscall.Rlimit
	err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit)
	return int(min(limit.Cur, math.MaxInt32)), err
}
