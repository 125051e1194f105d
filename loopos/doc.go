// Package loopos runs child processes and receives signals on a loop.
//
// [Run] and [Start] take an ordinary [exec.Cmd], and [Lines] brings its output to
// the loop. A child lives in real time, so it keeps a fake clock from jumping
// until it has exited: a timeout around a short command does not fire.
//
// Everything here belongs to the loop's goroutine. Closing the loop kills and
// reaps its children, and ends what [Notify] began.
package loopos
