package loopnet

// highWaterAllowance is how many bytes a connection over its high-water mark may still read
// for OnData, and how many those calls may send. It lets pings through, and stops a flood.
const highWaterAllowance = 4 << 10

// overMark is what OnData has used of the allowance since the connection went over its high-water mark.
type overMark struct {
	read, sent uint16 // each stops at highWaterAllowance
	inCall     bool   // input that was taken over the mark is being handled
}

func (o *overMark) noteRead(n int) { o.read = uint16(min(int(o.read)+n, highWaterAllowance)) }

func (o *overMark) noteSent(n int) {
	if o.inCall {
		o.sent = uint16(min(int(o.sent)+n, highWaterAllowance))
	}
}

func (c *Conn) overHighWater() bool {
	return c.origin.listener != nil && c.unsent() > c.origin.HighWater
}

// stoppedByHighWater reports whether the consumer must wait for the output to drain.
func (c *Conn) stoppedByHighWater() bool {
	return c.overHighWater() && (c.onData == nil || c.overMark.sent == highWaterAllowance)
}

// readRoom returns how many bytes the next read may take. It is zero only if OnData has used up its allowance.
func (c *Conn) readRoom() int {
	if c.overHighWater() && !c.inputStopped() {
		return highWaterAllowance - int(c.overMark.read)
	}
	return readSize
}
