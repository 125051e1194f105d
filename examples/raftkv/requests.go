package main

import (
	"encoding/binary"
	"encoding/json"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/tickloop/tickloop/loop"
)

const (
	maxRequests    = 1024 // in progress on one node
	requestTimeout = 5 * electionTicks * tickInterval
)

// A proposal is a write, as it stands in the log.
type proposal struct {
	ID uint64 `json:"id"` // lets the node that proposed it find the waiting client
	request
}

// A result is Raft's answer to a request.
type result struct {
	response  response // for a write
	readIndex uint64   // for a read: the entry that must be applied before it is answered
}

// do carries out a client's request. Any node can, as Raft forwards to the leader.
func (n *node) do(t *loop.Task, req request) response {
	if err := req.validate(); err != nil {
		return failure(codeInvalid, err.Error())
	}
	if len(n.waiting) >= maxRequests {
		return failure(codeUnavailable, "too many requests are in progress")
	}
	// The ID is random, so that no request of another node or an earlier process has it.
	id := t.Loop().Rand().Uint64()
	answer, settle := loop.NewPromise[result](t.Loop())
	n.waiting[id] = func(r result) { settle(r, nil) }
	defer delete(n.waiting, id)

	var resp response
	err := t.Timeout(requestTimeout, func() (err error) {
		if req.Op == opGet {
			resp, err = n.read(t, id, req.Key, answer)
		} else {
			resp, err = n.write(t, proposal{ID: id, request: req}, answer)
		}
		return err
	})
	if err != nil {
		return failure(codeUnavailable, "no answer from the cluster: "+err.Error())
	}
	return resp
}

// write proposes p, and waits until this node has applied it.
func (n *node) write(t *loop.Task, p proposal, answer *loop.Future[result]) (response, error) {
	data, err := json.Marshal(p)
	if err != nil {
		return response{}, err
	}
	r, err := n.ask(t, raftpb.MsgProp, data, answer)
	return r.response, err
}

// read is linearizable without writing to the log. The leader confirms with a majority
// that it still leads, and names its last committed entry. A store that has applied
// that entry reflects every write that had finished when the read began.
func (n *node) read(t *loop.Task, id uint64, key string, answer *loop.Future[result]) (response, error) {
	r, err := n.ask(t, raftpb.MsgReadIndex, binary.BigEndian.AppendUint64(nil, id), answer)
	for err == nil && n.status.Applied < r.readIndex {
		err = n.advanced.Wait(t)
	}
	return n.store.get(key), err
}

// ask passes a request to Raft, and waits for the answer.
func (n *node) ask(t *loop.Task, kind raftpb.MessageType, data []byte, answer *loop.Future[result]) (result, error) {
	for n.status.Leader == raft.None { // Raft would drop the request
		if err := n.advanced.Wait(t); err != nil {
			return result{}, err
		}
	}
	m := &raftpb.Message{Type: &kind, From: &n.id, Entries: []*raftpb.Entry{{Data: data}}}
	if err := n.inbox.Send(t, m); err != nil {
		return result{}, err
	}
	return answer.Await(t)
}

func (n *node) confirmRead(read raft.ReadState) {
	n.finish(binary.BigEndian.Uint64(read.RequestCtx), result{readIndex: read.Index})
}

// finish answers a request, if it was made on this node and is still waiting.
func (n *node) finish(id uint64, r result) {
	if settle := n.waiting[id]; settle != nil {
		settle(r)
	}
}
