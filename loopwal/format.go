package loopwal

import (
	"encoding/binary"
	"hash/crc32"
)

// A file is a header and then frames, each a head and a record. docs/log.md has the layout.
const (
	magic      = "loopwal 1\n" // ends in the format's version
	stateSize  = 32
	headerSize = len(magic) + 2*stateSize

	// These are the offsets of the fields of a frame's head.
	frameSumAt = 0  // the checksum of the rest of the frame
	headSumAt  = 4  // the checksum of the rest of the head
	lengthAt   = 8  // of the record
	distanceAt = 12 // back to the first frame of the same sync
	epochAt    = 16
	headSize   = 24

	maxRecordSize = 64 << 20
)

var (
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// checksum depends on offset, so that bytes which land in the wrong place do not pass.
func checksum(offset int64, data []byte) uint32 {
	return crc32.Update(uint32(offset), castagnoli, data)
}

// A header says which frames belong to the file, and which of them cannot be torn.
//
// An epoch is the time from one Open to the next. Each frame carries its own, which
// tells it from what a dropped tail or another file has left in the same blocks.
type header struct {
	firstEpoch uint64 // drawn at random for each file
	epoch      uint64 // counts up from firstEpoch, and may wrap
	sealed     int64  // the file was durable up to here before the header was written
	digest     digest // of the frames up to there
}

// encode holds the state twice, so that a write that is cut short leaves one copy whole.
func (h header) encode() []byte {
	state := le.AppendUint64(nil, h.firstEpoch)
	state = le.AppendUint64(state, h.epoch)
	state = le.AppendUint64(state, uint64(h.sealed))
	state = le.AppendUint32(state, uint32(h.digest))
	state = le.AppendUint32(state, checksum(0, state))
	return append(append([]byte(magic), state...), state...)
}

// decodeState reads one of a header's copies, and reports whether it is intact.
func decodeState(state []byte) (h header, intact bool) {
	h = header{
		firstEpoch: le.Uint64(state),
		epoch:      le.Uint64(state[8:]),
		sealed:     int64(le.Uint64(state[16:])),
		digest:     digest(le.Uint32(state[24:])),
	}
	return h, le.Uint32(state[28:]) == checksum(0, state[:28]) && h.sealed >= int64(headerSize)
}

// A digest stands for a series of frames. It exposes one that is intact but stale: a frame
// of a dropped tail, which the disk has put back in place of one of the same size.
type digest uint32

func (d *digest) add(f frame) { *d = *d*31 + digest(le.Uint32(f[frameSumAt:])) }

// A frame is the bytes of a file from the start of a head. It has at least the head.
type frame []byte

func (f frame) size() int64     { return headSize + int64(le.Uint32(f[lengthAt:])) }
func (f frame) distance() int64 { return int64(le.Uint32(f[distanceAt:])) }
func (f frame) epoch() uint64   { return le.Uint64(f[epochAt:]) }

// headIntact reports whether the head can be trusted without a look at the record.
func (f frame) headIntact(offset int64) bool {
	return le.Uint32(f[headSumAt:]) == checksum(offset, f[lengthAt:headSize]) && f.size() <= headSize+maxRecordSize
}

// intact needs exactly the frame's bytes, as does stamp.
func (f frame) intact(offset int64) bool {
	return le.Uint32(f[frameSumAt:]) == checksum(offset, f[headSumAt:])
}

// stamp completes a head that has only its length.
func (f frame) stamp(offset, distance int64, epoch uint64) {
	le.PutUint32(f[distanceAt:], uint32(distance))
	le.PutUint64(f[epochAt:], epoch)
	le.PutUint32(f[headSumAt:], checksum(offset, f[lengthAt:headSize]))
	le.PutUint32(f[frameSumAt:], checksum(offset, f[headSumAt:]))
}

// chunkSize bounds one write, unless a record is larger.
const chunkSize = 1 << 20

// A batch holds the frames of one sync, not yet stamped. It is in chunks of whole
// frames, so that a large one is neither copied as it grows nor checksummed in one turn.
type batch struct {
	chunks [][]byte
	size   int64
}

func (b *batch) add(record []byte) {
	size := headSize + len(record)
	if len(b.chunks) == 0 {
		b.chunks = append(b.chunks, nil)
	} else if b.size > 0 && len(b.chunks[len(b.chunks)-1])+size > chunkSize {
		b.chunks = append(b.chunks, make([]byte, 0, size))
	}
	var head [headSize]byte
	le.PutUint32(head[lengthAt:], uint32(len(record)))
	last := &b.chunks[len(b.chunks)-1]
	*last = append(append(*last, head[:]...), record...)
	b.size += int64(size)
}

// reset empties b, and keeps the memory of a small one.
func (b *batch) reset() {
	if len(b.chunks) == 1 && b.size <= chunkSize {
		b.chunks[0] = b.chunks[0][:0]
	} else {
		b.chunks = nil
	}
	b.size = 0
}
