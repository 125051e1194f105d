package sock

import "github.com/tickloop/tickloop/loop"

// A choice is the Stack that one loop uses.
type choice struct{ stack Stack }

// Use makes stack the network of l. It must come before the first Of.
func Use(l *loop.Loop, stack Stack) {
	loop.Local(l, func(*loop.Loop) *choice { return &choice{stack} })
}

// Of returns l's network: the one given to Use, or else the machine's.
func Of(l *loop.Loop) Stack {
	return loop.Local(l, func(l *loop.Loop) *choice {
		if l.Clock() == nil {
			return &choice{Kernel(l)}
		}
		return &choice{Accounted(l, Kernel(l))}
	}).stack
}
