package loopwal

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopfs"
)

const (
	fileMode   = 0o600
	blockSize  = 4 << 10
	maxPadding = 256 << 10
	maxLinks   = 40 // as on Linux
)

var zeros [maxPadding + blockSize]byte

// A store is a log's files. One task uses it at a time, and after an error only closes it.
type store struct {
	name       string
	lock, file *loopfs.File // the lock has a file of its own, since replace changes the other
	header     header
	end        int64  // of the last durable frame
	digest     digest // of the frames up to there
	padded     int64  // the end of the zeros that follow it, if there are any
}

func (s *store) tempName() string { return s.name + ".tmp" }

// open locks the log, and recovers or creates it. The caller closes s if that fails.
func (s *store) open(t *loop.Task, replay func([]byte) error) (err error) {
	s.name, err = followLinks(t, s.name)
	if err != nil {
		return err
	}
	if _, base := filepath.Split(s.name); base == "" {
		return &fs.PathError{Op: "open", Path: s.name, Err: fs.ErrInvalid}
	}
	s.lock, err = loopfs.OpenFile(t, s.name+".lock", os.O_RDWR|os.O_CREATE, fileMode)
	if err != nil {
		return err
	}
	if err := s.lock.Lock(); err != nil {
		return err
	}
	if err := loopfs.Remove(t, s.tempName()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	switch err := s.openFile(t); {
	case errors.Is(err, fs.ErrNotExist):
		return s.replace(t, new(batch))
	case err != nil:
		return err
	}
	return s.recover(t, replay)
}

// followLinks returns the name of the file that name leads to, which need not exist.
// A lock beside a link would not guard that file, and a rename would replace the link.
func followLinks(t *loop.Task, name string) (string, error) {
	for range maxLinks {
		target, err := loopfs.Readlink(t, name)
		switch {
		case errors.Is(err, syscall.EINVAL), errors.Is(err, fs.ErrNotExist):
			return name, nil
		case err != nil:
			return "", err
		case filepath.IsAbs(target):
			name = target
		default:
			dir, _ := filepath.Split(name)
			name = dir + target
		}
	}
	return "", &fs.PathError{Op: "open", Path: name, Err: syscall.ELOOP}
}

func (s *store) openFile(t *loop.Task) (err error) {
	s.file, err = loopfs.OpenFile(t, s.name, os.O_RDWR, 0)
	return err
}

// recover replays the file, makes what it replayed durable, and begins an epoch. It needs no free space.
func (s *store) recover(t *loop.Task, replay func([]byte) error) error {
	r, err := newReader(t, s.file)
	if err != nil {
		return err
	}
	s.header, err = r.readHeader()
	if err != nil {
		return err
	}
	s.end, err = r.replay(s.header, replay)
	if err != nil {
		return err
	}
	s.digest = r.digest
	// Both copies in the header must be whole on the disk before seal may tear one.
	if _, err := s.file.WriteAt(s.header.encode(), 0); err != nil {
		return err
	}
	if err := s.file.Sync(); err != nil {
		return err
	}
	s.header.epoch++
	if err := s.seal(); err != nil {
		return err
	}
	return s.syncDir(t) // the last process may have ended just after a rename
}

// seal cuts off what follows the durable frames, and notes that none of them is a torn tail.
func (s *store) seal() error {
	if err := s.file.Truncate(s.end); err != nil {
		return err
	}
	s.header.sealed, s.header.digest, s.padded = s.end, s.digest, s.end
	if _, err := s.file.WriteAt(s.header.encode(), 0); err != nil {
		return err
	}
	return s.file.Sync()
}

// append makes b durable at the end of the file.
func (s *store) append(b *batch) error {
	if err := writeBatch(s.file, b, s.end, s.header.epoch, &s.digest); err != nil {
		return err
	}
	end := s.end + b.size
	if end > s.padded && b.size <= maxPadding/4 {
		s.pad(end)
	}
	if err := s.file.Sync(); err != nil {
		return err
	}
	s.end = end
	return nil
}

// pad writes zeros from end on. A sync of a file that has grown must also commit its
// size and its new blocks, which the syncs of appends over these zeros are spared.
// That is only for speed, so a disk without room for them is no failure.
func (s *store) pad(end int64) {
	upTo := (end + min(end/4, maxPadding) + blockSize - 1) / blockSize * blockSize
	n, _ := s.file.WriteAt(zeros[:upTo-end], end)
	s.padded = end + int64(n)
}

// writeBatch stamps b's frames for their place in f, adds them to d, and writes them from start on.
func writeBatch(f *loopfs.File, b *batch, start int64, epoch uint64, d *digest) error {
	offset := start
	for _, chunk := range b.chunks {
		chunkOffset := offset
		for rest := frame(chunk); len(rest) > 0; {
			size := rest.size()
			rest[:size].stamp(offset, offset-start, epoch)
			d.add(rest)
			rest, offset = rest[size:], offset+size
		}
		if _, err := f.WriteAt(chunk, chunkOffset); err != nil {
			return err
		}
	}
	return nil
}

// rewrite is replace for an open log. If the name has come to mean another
// place, the new file would hold records that no later Open finds.
func (s *store) rewrite(t *loop.Task, b *batch) error {
	if _, err := loopfs.Stat(t, s.name); err != nil {
		return fmt.Errorf("loopwal: cannot find the log to rewrite it: %w", err)
	}
	return s.replace(t, b)
}

// replace atomically and durably makes b the whole log.
func (s *store) replace(t *loop.Task, b *batch) error {
	// The old epoch is mixed in because a loop with a fixed seed draws the same numbers in every run.
	epoch := s.header.epoch + t.Loop().Rand().Uint64()
	h := header{firstEpoch: epoch, epoch: epoch, sealed: int64(headerSize) + b.size}
	err := s.writeTemp(t, &h, b)
	if err == nil {
		err = loopfs.Rename(t, s.tempName(), s.name)
	}
	if err != nil {
		_ = t.Shield(func() error { return loopfs.Remove(t, s.tempName()) }) // or else the next Open does
		return err
	}
	if err := s.syncDir(t); err != nil {
		return err
	}
	s.header, s.end, s.digest, s.padded = h, h.sealed, h.digest, h.sealed
	if err := closeIfOpen(&s.file); err != nil {
		return err
	}
	return s.openFile(t)
}

// writeTemp completes h with its digest.
func (s *store) writeTemp(t *loop.Task, h *header, b *batch) (err error) {
	temp, err := loopfs.OpenFile(t, s.tempName(), os.O_WRONLY|os.O_CREATE|os.O_EXCL, fileMode)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, temp.Close()) }()
	if err := writeBatch(temp, b, int64(headerSize), h.epoch, &h.digest); err != nil {
		return err
	}
	if _, err := temp.WriteAt(h.encode(), 0); err != nil {
		return err
	}
	return temp.Sync()
}

func (s *store) syncDir(t *loop.Task) error {
	dir, _ := filepath.Split(s.name) // cleaning would change the meaning of ".." after a link
	return loopfs.SyncDir(t, cmp.Or(dir, "."))
}

// close gives up the lock last.
func (s *store) close() error {
	return errors.Join(closeIfOpen(&s.file), closeIfOpen(&s.lock))
}

func closeIfOpen(field **loopfs.File) error {
	f := *field
	if f == nil {
		return nil
	}
	*field = nil
	return f.Close()
}
