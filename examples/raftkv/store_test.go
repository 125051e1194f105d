package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
)

func TestOpeningASessionEndsTheLeastRecentlyUsed(t *testing.T) {
	s, index := testutil.Must(decodeStore(nil)), uint64(0)
	apply := func(req request) code {
		index++
		return s.apply(index, req).Code
	}
	for range maxSessions {
		apply(request{Op: opOpen})
	}
	testutil.Equal(t, apply(request{Op: opAppend, Key: "k", Value: "a", Session: 1, Seq: 1}), codeOK)
	apply(request{Op: opOpen})
	testutil.Equal(t, len(s.Sessions), maxSessions)
	testutil.Equal(t, apply(request{Op: opAppend, Key: "k", Value: "a", Session: 1, Seq: 1}), codeOK)
	testutil.Equal(t, apply(request{Op: opAppend, Key: "k", Value: "b", Session: 2, Seq: 1}), codeExpired)
	testutil.Equal(t, s.get("k").Value, "a")
}

func TestAFullStoreRefusesToGrow(t *testing.T) {
	s := testutil.Must(decodeStore(nil))
	put := func(key, value string) code { return s.apply(1, request{Op: opPut, Key: key, Value: value}).Code }
	value := strings.Repeat("\x00", maxValueSize-2) // the worst case for JSON
	for i := range maxStoreSize / maxValueSize {
		testutil.Equal(t, put(fmt.Sprintf("%02d", i), value), codeOK)
	}
	if size := len(testutil.Must(json.Marshal(s))); size > maxMessageSize {
		t.Errorf("a snapshot of %d bytes cannot be sent", size)
	}
	testutil.Equal(t, put("k", "v"), codeFull)
	testutil.Equal(t, put("00", ""), codeOK)
	testutil.Equal(t, put("k", "v"), codeOK)
}
