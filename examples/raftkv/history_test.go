package main

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
)

// checkTimeout bounds the search for a linearization, in real time.
const checkTimeout = time.Minute

// model says what the operations on one key return when they happen one at a time.
var model = porcupine.Model{
	Init: func() any { return "" },
	Step: func(state, input, output any) (bool, any) {
		switch req := input.(request); req.Op {
		case opPut:
			return true, req.Value
		case opAppend:
			return true, state.(string) + req.Value
		default:
			return output == state, state
		}
	},
}

// A history records what clients asked and were told about one key.
type history struct {
	clock int64                 // counts calls and returns, which orders even those of one instant
	ops   []porcupine.Operation // in the order of their returns
}

// begin notes the time of a call, and returns the function that records it with its result.
func (h *history) begin(req request) (end func(response)) {
	h.clock++
	call := h.clock
	return func(resp response) {
		h.clock++
		h.ops = append(h.ops, porcupine.Operation{Input: req, Call: call, Output: resp.Value, Return: h.clock})
	}
}

// check returns an error unless the history is linearizable. Every write must have ended.
func (h *history) check() error {
	switch porcupine.CheckOperationsTimeout(model, h.ops, checkTimeout) {
	case porcupine.Unknown:
		return fmt.Errorf("the history could not be checked in %v", checkTimeout)
	case porcupine.Illegal:
		return fmt.Errorf("the history is not linearizable:\n%s", describeViolation(h.ops))
	}
	return nil
}

// describeViolation lists the operations around the first that no order can explain.
func describeViolation(ops []porcupine.Operation) string {
	_, info := porcupine.CheckOperationsVerbose(model, ops, checkTimeout)
	explained := 0
	for _, order := range info.PartialLinearizations()[0] {
		explained = max(explained, len(order))
	}
	var b strings.Builder
	for _, o := range ops[max(explained-6, 0):min(explained+3, len(ops))] {
		req := o.Input.(request)
		fmt.Fprintf(&b, "\tfrom %d to %d: %s %q\n", o.Call, o.Return, req.Op, req.Value+o.Output.(string))
	}
	return b.String()
}

func TestHistoryRefusesAStaleRead(t *testing.T) {
	var h history
	endPut := h.begin(request{Op: opPut, Key: "k", Value: "new"})
	h.begin(request{Op: opGet, Key: "k"})(response{})
	endPut(response{})
	if err := h.check(); err != nil {
		t.Fatalf("a read during the write may miss it: %v", err)
	}
	h.begin(request{Op: opGet, Key: "k"})(response{})
	if h.check() == nil {
		t.Fatal("a read after the write missed it, and passed")
	}
}
