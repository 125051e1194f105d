//go:build !linux

package sock

import "errors"

// NewSplicePipe fails, since only Linux has splice.
func NewSplicePipe() (*SplicePipe, error) { return nil, errors.ErrUnsupported }

func (*descriptor) splice(_, _, _ int) (int, error) { return 0, errors.ErrUnsupported }
func sendfile(_, _, _ int) (int, error)             { return 0, errors.ErrUnsupported }
