package loopwal

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopfs"
)

// ErrCorrupt is wrapped by the error of [Open] for a file that is no log of a known
// version, or that has damage other than a torn tail. The error's text has the offset.
var ErrCorrupt = errors.New("loopwal: corrupt log")

// readSize is the most that loopfs reads from the kernel's cache without a helper.
const readSize = 256 << 10

// A reader goes through a log's file once, from start to end.
type reader struct {
	task     *loop.Task
	file     *loopfs.File
	fileSize int64

	offset int64
	window []byte // what has been read from offset on
	buffer []byte // holds window

	digest digest // of the frames that have been replayed

	// lastSync has copies of the latest frames, up to offset, while no later sync shows
	// that they are durable. After a failed sync the kernel may serve them once and
	// then forget them, so these very bytes are written again.
	lastSync []byte
}

func newReader(t *loop.Task, f *loopfs.File) (*reader, error) {
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	return &reader{task: t, file: f, fileSize: info.Size()}, nil
}

func (r *reader) corrupt(offset int64, what string) error {
	return fmt.Errorf("%w: %s, at offset %d: %s", ErrCorrupt, r.file.Name(), offset, what)
}

func (r *reader) advance(n int) { r.window, r.offset = r.window[n:], r.offset+int64(n) }

// fill extends the window to at least n bytes, and reports whether the file has that many.
func (r *reader) fill(n int) (bool, error) {
	left := r.fileSize - r.offset
	if int64(n) > left {
		return false, nil
	}
	if n <= len(r.window) {
		return true, nil
	}
	if err := r.task.Yield(); err != nil { // cached reads do not suspend, and a log can be long
		return false, err
	}
	want := int(min(int64(max(n, readSize)), left))
	if want > len(r.buffer) {
		r.buffer = make([]byte, max(want, min(2*len(r.buffer), headSize+maxRecordSize)))
	}
	kept := copy(r.buffer, r.window)
	read, err := r.file.ReadAt(r.buffer[kept:want], r.offset+int64(kept))
	r.window = r.buffer[:kept+read]
	if errors.Is(err, io.EOF) {
		r.fileSize, err = r.offset+int64(len(r.window)), nil
	}
	return err == nil && n <= len(r.window), err
}

func (r *reader) readHeader() (header, error) {
	switch whole, err := r.fill(headerSize); {
	case err != nil:
		return header{}, err
	case !whole:
		return header{}, r.corrupt(0, "the file is too short to be a log")
	case string(r.window[:len(magic)]) != magic:
		return header{}, r.corrupt(0, fmt.Sprintf("the file begins with %q, and not %q", r.window[:len(magic)], magic))
	}
	for state := range slices.Chunk(r.window[len(magic):headerSize], stateSize) {
		if h, intact := decodeState(state); intact {
			r.advance(headerSize)
			return h, nil
		}
	}
	return header{}, r.corrupt(int64(len(magic)), "the header is damaged")
}

// replay gives each record to deliver, and returns the offset after the last. It writes
// back those that may not be durable, and leaves the sync to its caller.
func (r *reader) replay(h header, deliver func([]byte) error) (end int64, err error) {
	for epoch := h.firstEpoch; r.offset < h.sealed; {
		f, err := r.peek()
		if err != nil {
			return 0, err
		}
		// Epochs go from firstEpoch to the header's, and never back.
		if f == nil || f.epoch()-epoch > h.epoch-epoch || r.offset+int64(len(f)) > h.sealed {
			return 0, r.corrupt(r.offset, "a record is damaged or missing")
		}
		epoch = f.epoch()
		r.digest.add(f)
		r.advance(len(f))
		if err := deliver(f[headSize:]); err != nil {
			return 0, err
		}
	}
	if r.digest != h.digest {
		return 0, r.corrupt(r.offset, "the disk has replaced an earlier record with a stale one")
	}
	return r.replayUnsealed(h.epoch, deliver)
}

func (r *reader) replayUnsealed(epoch uint64, deliver func([]byte) error) (end int64, err error) {
	for {
		f, err := r.peek()
		if err != nil {
			return 0, err
		}
		if f == nil || f.epoch() != epoch {
			break
		}
		if f.distance() == 0 {
			r.lastSync = r.lastSync[:0]
		}
		r.digest.add(f)
		r.lastSync = append(r.lastSync, f...) // before deliver, which may change the record
		r.advance(len(f))
		if len(r.lastSync) >= chunkSize {
			if err := r.writeBack(r.offset); err != nil {
				return 0, err
			}
		}
		if err := deliver(f[headSize:]); err != nil {
			return 0, err
		}
	}
	end = r.offset
	if err := r.checkTail(epoch); err != nil {
		return 0, err
	}
	return end, r.writeBack(end)
}

// writeBack writes and forgets lastSync, which ends at end.
func (r *reader) writeBack(end int64) error {
	if len(r.lastSync) == 0 {
		return nil
	}
	_, err := r.file.WriteAt(r.lastSync, end-int64(len(r.lastSync)))
	r.lastSync = r.lastSync[:0]
	return err
}

// peek returns the frame at the offset, with no spare capacity, or nil if there is no intact one.
func (r *reader) peek() (frame, error) {
	if len(r.window) < headSize || int64(len(r.window)) < frame(r.window).size() {
		if whole, err := r.fillFrame(); !whole {
			return nil, err
		}
	}
	size := frame(r.window).size()
	if f := frame(r.window[:size:size]); f.intact(r.offset) {
		return f, nil
	}
	return nil, nil
}

// fillFrame checks the head first, so that a damaged length allocates nothing.
func (r *reader) fillFrame() (whole bool, err error) {
	if whole, err := r.fill(headSize); !whole {
		return false, err
	}
	if head := frame(r.window); head.headIntact(r.offset) {
		return r.fill(int(head.size()))
	}
	return false, nil
}

// checkTail fails if the rest of the file has the head of a frame whose sync began
// after the offset. A sync begins only once the one before it has succeeded, so
// what is at the offset was then durable, and is damaged rather than torn. It also
// fails at a frame of a later epoch, which shows that the header is stale.
func (r *reader) checkTail(epoch uint64) error {
	tail, mark := r.offset, le.AppendUint32(nil, uint32(epoch>>32)) // the half that a file's epochs share
	for {
		if whole, err := r.fill(headSize); !whole {
			return err
		}
		i := bytes.Index(r.window[headSize-len(mark):], mark)
		if i < 0 {
			r.advance(len(r.window) - headSize + 1)
			continue
		}
		r.advance(i)
		if head := frame(r.window); head.headIntact(r.offset) {
			switch {
			case head.epoch() > epoch:
				return r.corrupt(tail, "the header is older than the records from here on")
			case head.epoch() == epoch && r.offset-head.distance() > tail:
				return r.corrupt(tail, "a record is damaged, and later ones were synced after it")
			}
		}
		r.advance(1)
	}
}
