package loophttp_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

func TestCurl(t *testing.T) {
	if _, err := exec.LookPath("curl"); err != nil {
		t.Skip("curl is not installed")
	}
	testutil.Check(t, loop.Run(context.Background(), func(task *loop.Task) error {
		r := &rig{T: t, task: task, loop: task.Loop(), network: loopnet.New(task.Loop())}
		address := "http://" + r.handle(func(w http.ResponseWriter, req *http.Request) {
			fmt.Fprintf(w, "%s %d;", req.Method, testutil.Must(io.Copy(io.Discard, req.Body)))
			if req.URL.Path != "/" {
				_ = flush(w)
			}
			if req.URL.Path == "/cut" {
				panic(http.ErrAbortHandler)
			}
		})
		for _, c := range []struct{ args, want string }{
			{"-w %{num_connects} URL URL/chunks", "GET 0;1GET 0;0"},
			{"--http1.0 URL/chunks", "GET 0;"},
			{"--head URL", "Content-Length: 7"},
			{"--data-binary @- URL", "POST 2097152;"},
			{"--verbose --upload-file - URL/chunks", "< HTTP/1.1 100 Continue"},
			{"URL/cut", "exit status 18"},
			{"--http1.0 URL/cut", "exit status 56"},
		} {
			cmd := exec.Command("curl", strings.Fields("--disable --silent --noproxy * --max-time 60 "+strings.ReplaceAll(c.args, "URL", address))...)
			cmd.Stdin = io.LimitReader(zeros, 2<<20)
			output, err := loop.Offload(r.loop, func(context.Context) (string, error) {
				output, err := cmd.CombinedOutput()
				return fmt.Sprintf("%s %v", output, err), nil
			}).Await(task)
			testutil.Check(t, err)
			testutil.Contains(t, output, c.want)
			testutil.Equal(t, strings.HasSuffix(output, "<nil>"), !strings.Contains(c.args, "/cut"))
		}
		return nil
	}))
}
