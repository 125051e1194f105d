package loopwal

const (
	HeaderSize = headerSize
	HeadSize   = headSize
	MaxRecord  = maxRecordSize
)

// Sealed returns the length up to which a file's header rules out a torn tail.
func Sealed(file []byte) int64 {
	h, intact := decodeState(file[len(magic):])
	if !intact {
		h, _ = decodeState(file[len(magic)+stateSize:])
	}
	return h.sealed
}
