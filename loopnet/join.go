package loopnet

// join is the short way for a Send that follows another in the same turn. It adds p to their buffer, if that
// changes nothing but the counts: no write is due, and no limit or mark is passed. It reports whether it did.
func (c *Conn) join(p []byte) bool {
	if !c.inFlusher || !c.owesDrain || c.writeState != writable || c.phase != open || c.startingTLS() {
		return false
	}
	b, most := c.out, joinLimit-1
	if c.tls != nil {
		if b != nil || c.waits == nil {
			return false
		}
		b, most = c.waits.postponed, maxRecordSize
	}
	if b == nil || len(p) > b.room() {
		return false
	}
	o, unsent := c.origin, b.len()+len(p)
	if unsent > most || unsent > o.SendLimit || unsent > o.HighWater {
		return false
	}
	if ln := o.listener; ln != nil {
		if c.senderRank > 0 || !ln.staysUnderSendLimit(len(p)) {
			return false
		}
		ln.sendTotal.sum += len(p)
		o.tally.addUnsent(len(p))
	}
	end := len(b.data)
	b.data = b.data[:end+len(p)]
	copy(b.data[end:], p)
	return true
}

// staysUnderSendLimit reports whether n more unsent bytes would leave
// nothing to do for publishUnsent and enforceTotalSendLimit.
func (ln *Listener) staysUnderSendLimit(n int) bool {
	sum, limit := ln.sendTotal.sum+n, ln.origin.TotalSendLimit
	if f := ln.family.Load(); f != nil {
		return sum <= ln.sendTotal.published && f.unsentBound.Load() <= int64(limit)
	}
	return sum <= limit
}
