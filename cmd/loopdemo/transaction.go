package main

// maxTransaction bounds the requests that one MULTI queues, in bytes.
const maxTransaction = 64 << 20

// A transaction is the requests between MULTI and EXEC.
type transaction struct {
	requests encoder
	count    int
	failed   bool // a request could not be queued, so none will run
}

// An execution is the EXEC in progress.
type execution struct {
	pushed []string // keys that clients are blocked on, to be served at the end
}

func (s *server) multi(c *client, _ [][]byte) error {
	if c.transaction != nil {
		return errorReply("ERR MULTI calls can not be nested")
	}
	c.transaction = new(transaction)
	s.out.status("OK")
	return nil
}

func (s *server) discard(c *client, _ [][]byte) error {
	if c.transaction == nil {
		return errorReply("ERR DISCARD without MULTI")
	}
	c.transaction = nil
	s.out.status("OK")
	return nil
}

// enqueue adds a copy of request to tx.
func (s *server) enqueue(tx *transaction, request [][]byte) error {
	if !tx.failed {
		tx.count++
		tx.requests.array(len(request))
		for _, word := range request {
			tx.requests.bulk(word)
		}
		if len(tx.requests) > maxTransaction {
			return errorReply("ERR transaction is too big")
		}
	}
	s.out.status("QUEUED")
	return nil
}

// fail has EXEC refuse tx, which may be nil.
func (tx *transaction) fail() {
	if tx != nil {
		*tx = transaction{failed: true}
	}
}

// exec runs a transaction as one step: no key expires in the middle, no blocked client is
// served before the end, and it is finished even if its replies cost the client its connection.
func (s *server) exec(c *client, _ [][]byte) error {
	tx := c.transaction
	c.transaction = nil
	switch {
	case tx == nil:
		return errorReply("ERR EXEC without MULTI")
	case tx.failed:
		return errorReply("EXECABORT Transaction discarded because of previous errors.")
	}
	var running execution
	s.executing = &running
	s.out.array(tx.count)
	s.store.atOneInstant(func() {
		var p parser
		var request [][]byte
		for rest := []byte(tx.requests); len(rest) > 0; {
			var size int
			request, size, _ = p.parse(request[:0], rest) // it was parsed before it was queued
			rest = rest[size:]
			s.execute(c, request)
			s.sendFullBatch(c)
		}
	})
	s.executing = nil
	for _, key := range running.pushed {
		if e := s.store.find([]byte(key)); e != nil {
			s.serveWaiting(e)
		}
	}
	return nil
}
