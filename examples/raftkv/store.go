package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
)

const (
	// maxStoreSize keeps a snapshot small enough to encode on the loop, and to send as one message.
	maxStoreSize = 4 << 20
	maxSessions  = 4096 // opening another ends the least recently used
)

// A store is the replicated state machine. Its JSON is the snapshot. It depends on
// nothing but the entries that it has applied, so every node computes the same.
type store struct {
	Values   map[string]string  `json:"values"` // an empty value is the same as none
	Size     int                `json:"size"`   // of all keys and values
	Sessions map[uint64]session `json:"sessions"`
}

// A session remembers a client's last write, so that a retry gets the same response
// and has no second effect. Its ID is the index of the entry that opened it.
type session struct {
	Seq      uint64   `json:"seq"`
	Response response `json:"response"`
	LastUsed uint64   `json:"lastUsed"` // an entry's index, since the nodes' clocks differ
}

// decodeStore returns the store in a snapshot. A new cluster's snapshot has no data.
func decodeStore(data []byte) (*store, error) {
	s := &store{Values: map[string]string{}, Sessions: map[uint64]session{}}
	if len(data) > 0 {
		if err := json.Unmarshal(data, s); err != nil {
			return nil, fmt.Errorf("decoding a snapshot: %w", err)
		}
	}
	return s, nil
}

func (s *store) get(key string) response { return response{Code: codeOK, Value: s.Values[key]} }

// apply carries out the request in the committed entry at index.
func (s *store) apply(index uint64, req request) response {
	if req.Op == opOpen {
		return s.open(index)
	}
	if req.Session == 0 {
		return s.write(req)
	}
	last, found := s.Sessions[req.Session]
	switch {
	case !found:
		return failure(codeExpired, "the session is unknown")
	case req.Seq < last.Seq:
		return failure(codeExpired, "the session has made a later write")
	case req.Seq == last.Seq:
		return last.Response
	}
	resp := s.write(req)
	s.Sessions[req.Session] = session{Seq: req.Seq, Response: resp, LastUsed: index}
	return resp
}

func (s *store) open(index uint64) response {
	if len(s.Sessions) == maxSessions {
		delete(s.Sessions, slices.MinFunc(slices.Collect(maps.Keys(s.Sessions)), func(a, b uint64) int {
			return cmp.Compare(s.Sessions[a].LastUsed, s.Sessions[b].LastUsed)
		}))
	}
	s.Sessions[index] = session{LastUsed: index}
	return response{Code: codeOK, Session: index}
}

func (s *store) write(req request) response {
	old, value := s.Values[req.Key], req.Value
	if req.Op == opAppend {
		value = old + value
	}
	size := s.Size - storedSize(req.Key, old) + storedSize(req.Key, value)
	switch {
	case len(value) > maxValueSize:
		return failure(codeFull, fmt.Sprintf("the value would exceed %d bytes", maxValueSize))
	case size > maxStoreSize:
		return failure(codeFull, fmt.Sprintf("the store would exceed %d bytes", maxStoreSize))
	case value == "":
		delete(s.Values, req.Key)
	default:
		s.Values[req.Key] = value
	}
	s.Size = size
	return response{Code: codeOK}
}

func storedSize(key, value string) int {
	if value == "" {
		return 0
	}
	return len(key) + len(value)
}
