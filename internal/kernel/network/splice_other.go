//go:build !linux

package network

import "errors"

// NewSplicePipe fails, since only Linux has splice.
func NewSplicePipe() (*SplicePipe, error) { return nil, errors.ErrUnsupported }

func (*descriptor) splice(_, _, _ int) (int, error) { return 0, errors.ErrUnsupported }
func spliceToFile(_, _, _ int) int                  { return 0 }
func sendfile(_, _, _ int) (int, error)             { return 0, errors.ErrUnsupported }
