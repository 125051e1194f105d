//go:build !linux && !darwin

package network

import "errors"

// unsentInPipe fails, since these systems do not tell a pipe's write end how much the pipe holds.
func unsentInPipe(int) (int, error) { return 0, errors.ErrUnsupported }
