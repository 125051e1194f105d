// Package loopfs lets a task use files without blocking its loop. It has package
// os's common file calls, with the same flags and errors.
//
//	if err := loopfs.ReplaceFile(t, name, []byte("42"), 0o644); err != nil { // atomic and durable
//		return err
//	}
//	data, err := loopfs.ReadFile(t, name)
//
// On a host of a loopsim.World the same code uses that host's simulated disk, which
// loses in a crash what a real disk could.
//
// A call that begins in a cancelled scope does nothing, and returns
// context.Canceled. A call that has begun is finished and returns its result,
// whatever timeout is around it. So when a call returns, its buffer is the caller's
// again, and no file has been left open unseen. Use loop.Task.Shield for calls that
// must be made during clean-up.
//
// File calls have helper goroutines of their own, so a slow disk delays no
// loop.Offload job or name look-up, nor the reverse. On a fake clock they take no
// virtual time, and the clock does not jump while one is in progress.
package loopfs
