package main

import (
	"bytes"
	"encoding/binary"

	"google.golang.org/protobuf/encoding/protowire"
)

// A crash can tear only the log's last record. The functions here tell that from damage to
// records that were synced, by looking for signs that the log went on after the bad record.

const (
	// sectorSize is the unit in which a crash keeps or loses what was not synced.
	sectorSize = 512
	// These are the tags of the first fields of a record's message.
	toTag, fromTag, termTag = 2 << 3, 3 << 3, 4 << 3
	lengthSize              = 4
)

// outlastsRecord reports whether tail, which begins with a bad record at the given offset
// of the file, is longer than that record. If the record's length is lost, it may be maxRecordSize.
func (w *wal) outlastsRecord(tail []byte, offset int) bool {
	if len(tail) > maxRecordSize {
		return true
	}
	if offset%sectorSize >= sectorSize-frameHeaderSize { // a crash may have kept the message without the whole length
		return false
	}
	kept, prefix := bytes.TrimRight(tail, "\x00"), w.recordPrefix()
	message := kept[min(frameHeaderSize, len(kept)):]
	if !bytes.HasPrefix(message, prefix) && !bytes.HasPrefix(prefix, message) { // even the header may be some other file's bytes
		return false
	}
	longest := [lengthSize]byte{0xff, 0xff, 0xff, 0xff} // for the bytes that have been zeroed
	copy(longest[:], kept)
	length := int64(binary.BigEndian.Uint32(longest[:]))
	return length > 0 && int64(len(tail)) > frameHeaderSize+length
}

// containsRecord reports whether a valid record of this file begins anywhere in data. To take linear time
// it also reports true once it has checked more near misses than a crash could leave.
func (w *wal) containsRecord(data []byte) bool {
	budget, prefix := 8*len(data), w.recordPrefix()
	for ; len(data) > frameHeaderSize; data = data[1:] {
		length := binary.BigEndian.Uint32(data)
		if int64(length) > int64(len(data)-frameHeaderSize) || !bytes.HasPrefix(data[frameHeaderSize:], prefix) {
			continue
		}
		budget -= int(length)
		if _, _, err := parseFrame(data); err == nil || budget < 0 {
			return true
		}
	}
	return false
}

// recordPrefix returns the bytes that begin the message of every record in the present file.
func (w *wal) recordPrefix() (prefix []byte) {
	if w.fileID != nil {
		prefix = protowire.AppendVarint([]byte{toTag}, *w.fileID)
	}
	return append(protowire.AppendVarint(append(prefix, fromTag), w.id), termTag)
}
