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
// # Order and cancellation
//
// A call is first queued, and then begins. It waits in the queue for the earlier calls
// on the same File, for the earlier calls that change the same name, and until fewer
// than 64 of its loop's calls are running. So a loop's calls on one File, or that
// change one name, take effect in the order in which they were made. The calls that
// change a name are WriteFile, ReplaceFile, MkdirAll, Rename, Remove, and an open with
// os.O_CREATE or os.O_TRUNC. Names are compared as clean absolute paths, without
// following links.
//
// Until it begins, a call can be cancelled: it does nothing, and returns
// context.Canceled. Once it has begun it is finished and returns its result, whatever
// timeout is around it. So when a call returns, its buffer is the caller's again, and
// no file has been left open unseen or half replaced. Use loop.Task.Shield for calls
// that must be made during clean-up. Only File.Close needs none.
//
// Loop.Close waits for calls until its close timeout. Its error then counts those that
// it gave up on, and names each that is still running.
//
// # Goroutines and time
//
// File calls have helper goroutines of their own, so a slow disk delays no
// loop.Offload job or name look-up, nor the reverse. On a fake clock they take no
// virtual time, and the clock does not jump while one is in progress.
//
// A read of up to 256 KiB needs no helper, and may return without suspending its task, if
// the kernel has that part of the file cached. That holds for ReadAt from Linux 6.5, and for
// Read from Linux 6.8 on ext4, XFS, Btrfs and F2FS. From Linux 7.2 it holds there for ReadFile
// too, unless the name leads from one mount to another. A task that makes many such reads
// still lets the others run.
package loopfs
