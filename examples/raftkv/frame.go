package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"
)

// A frame holds one raftpb.Message, in the log or between peers. Its header is the
// message's length, and a CRC-32C of that length and the message, each in four
// big-endian bytes. The checksum covers the length so that zeros are not a valid frame.
const frameHeaderSize = 8

var (
	castagnoli  = crc32.MakeTable(crc32.Castagnoli)
	errChecksum = errors.New("wrong checksum")
)

func appendFrame(buf []byte, m *raftpb.Message) ([]byte, error) {
	start := len(buf)
	buf, err := proto.MarshalOptions{}.MarshalAppend(append(buf, make([]byte, frameHeaderSize)...), m)
	if err != nil {
		return nil, err
	}
	frame := buf[start:]
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-frameHeaderSize))
	binary.BigEndian.PutUint32(frame[4:], checksum(frame))
	return buf, nil
}

// parseFrame decodes the frame at the start of data, and returns its size.
// The error is io.ErrUnexpectedEOF if data holds only a part of it.
func parseFrame(data []byte) (m *raftpb.Message, size int, err error) {
	if len(data) < frameHeaderSize || uint64(len(data)-frameHeaderSize) < uint64(binary.BigEndian.Uint32(data)) {
		return nil, 0, io.ErrUnexpectedEOF
	}
	frame := data[:frameHeaderSize+int(binary.BigEndian.Uint32(data))]
	if checksum(frame) != binary.BigEndian.Uint32(frame[4:]) {
		return nil, 0, errChecksum
	}
	m = new(raftpb.Message)
	if err := proto.Unmarshal(frame[frameHeaderSize:], m); err != nil {
		return nil, 0, fmt.Errorf("decoding a message: %w", err)
	}
	return m, len(frame), nil
}

func checksum(frame []byte) uint32 {
	return crc32.Update(crc32.Checksum(frame[:4], castagnoli), castagnoli, frame[frameHeaderSize:])
}
