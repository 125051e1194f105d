// Package loopos runs child processes and receives signals on a loop.
//
//	cmd := exec.Command("sh", "-c", "echo building; echo done; exit 2")
//	cmd.Stdout = loopos.Lines(t.Loop(), func(line []byte) {
//		fmt.Printf("child: %s\n", line)
//	})
//	return t.Timeout(time.Minute, func() error { return loopos.Run(t, cmd) })
//
// [Run] and [Start] take an ordinary [exec.Cmd], and [Lines] brings its output to
// the loop. A child lives in real time, so it keeps a fake clock from jumping
// until it has exited: a timeout around a short command does not fire.
//
// Everything here belongs to the loop's goroutine. Closing the loop kills and
// reaps its children, and ends what [Notify] began.
package loopos
