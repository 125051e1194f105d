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
	// A record's message begins with the tag of From, its value, and the tag of Term.
	fromTag, termTag = 3 << 3, 4 << 3
	lengthSize       = 4
)

// outlastsRecord reports whether tail, which begins with a bad record at the given offset
// of the file, is longer than that record. If the record's length is lost, it may be maxRecordSize.
func outlastsRecord(tail []byte, offset int) bool {
	if len(tail) > maxRecordSize {
		return true
	}
	kept := bytes.TrimRight(tail, "\x00")
	if offset%sectorSize > sectorSize-lengthSize { // a crash may have kept either part of the length alone
		return false
	}
	if len(kept) > frameHeaderSize+2 && !beginsRecord(kept) { // even the header may be some other file's bytes
		return false
	}
	longest := [lengthSize]byte{0xff, 0xff, 0xff, 0xff} // for the bytes that have been zeroed
	copy(longest[:], kept)
	length := int64(binary.BigEndian.Uint32(longest[:]))
	return length > 0 && int64(len(tail)) > frameHeaderSize+length
}

// containsFrame reports whether a valid record begins anywhere in data. To take linear time
// it also reports true once it has checked more near misses than a crash could leave.
func containsFrame(data []byte) bool {
	budget := 8 * len(data)
	for ; len(data) > frameHeaderSize; data = data[1:] {
		length := binary.BigEndian.Uint32(data)
		if int64(length) > int64(len(data)-frameHeaderSize) || !beginsRecord(data) {
			continue
		}
		budget -= int(length)
		if _, _, err := parseFrame(data); err == nil || budget < 0 {
			return true
		}
	}
	return false
}

// beginsRecord reports whether the message after a frame's header begins as every record's does.
func beginsRecord(frame []byte) bool {
	from, found := bytes.CutPrefix(frame[frameHeaderSize:], []byte{fromTag})
	if !found {
		return false
	}
	_, size := protowire.ConsumeVarint(from)
	return size > 0 && bytes.HasPrefix(from[size:], []byte{termTag})
}
