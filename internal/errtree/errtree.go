// Package errtree judges an error by all of its causes.
//
// errors.Is is satisfied by any one cause, so code that excuses a cancellation or a
// timeout with it also excuses every failure that was joined to that.
package errtree

// EveryLeaf reports whether match holds for all the causes at the bottom of err. It
// reports false if err is nil, or has an error of type Panic anywhere: a panic is
// never excused, whatever its value.
func EveryLeaf[Panic error](err error, match func(error) bool) bool {
	switch e := err.(type) {
	case nil, Panic:
		return false
	case interface{ Unwrap() error }:
		if cause := e.Unwrap(); cause != nil {
			return EveryLeaf[Panic](cause, match)
		}
	case interface{ Unwrap() []error }:
		causes := e.Unwrap()
		for _, cause := range causes {
			if !EveryLeaf[Panic](cause, match) {
				return false
			}
		}
		return len(causes) > 0
	}
	return match(err)
}
