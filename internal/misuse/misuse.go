// Package misuse raises the panics for bad arguments that several packages share.
// A caller is named with its package, as in "loop: CallSoon".
package misuse

import "fmt"

// MustHaveFunc panics unless a function was given.
func MustHaveFunc(caller string, given bool) {
	if !given {
		panic(caller + ": nil function")
	}
}

// MustBePositive panics unless value is above zero.
func MustBePositive[T ~int | ~int64](caller string, value T) {
	if value <= 0 {
		panic(fmt.Sprintf("%s: the value must be positive, not %v", caller, value))
	}
}
