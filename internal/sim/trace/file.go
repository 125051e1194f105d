package trace

import "fmt"

// A FileCall describes a call on a host's disk. Only Op and Path must be set.
type FileCall struct {
	Op           string
	Path         string
	NewPath      string // of a rename
	Offset, Size int64
	Err          error
}

func (c *FileCall) String() string {
	text := c.Op + " " + Quote(c.Path)
	if c.NewPath != "" {
		text += " -> " + Quote(c.NewPath)
	}
	if c.Size != 0 {
		text += fmt.Sprintf(", %d B", c.Size)
	}
	if c.Offset != 0 {
		text += fmt.Sprintf(" at %d", c.Offset)
	}
	if c.Err != nil {
		text += ": " + escape(c.Err.Error())
	}
	return text
}

func (c *FileCall) fold(digest uint64) uint64 {
	digest = mixText(mixText(mixText(digest, c.Op), c.Path), c.NewPath)
	digest = mix(mix(digest, uint64(c.Offset)), uint64(c.Size))
	if c.Err != nil {
		digest = mixText(digest, c.Err.Error())
	}
	return digest
}
