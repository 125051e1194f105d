//go:build !darwin

package loopnet_test

import (
	"crypto/tls"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

// The roots are read once in a process, so each case has a process of its own. Their file
// is a FIFO, which ends only after a timer of the loop has fired.
func TestSystemRootsAreReadOffTheLoop(t *testing.T) {
	const sideVariable = "LOOPNET_TEST_ROOTS_SIDE"
	side := os.Getenv(sideVariable)
	if side == "" {
		for _, side := range []string{"client", "server", "GetConfigForClient"} {
			fifo := filepath.Join(t.TempDir(), "roots")
			testutil.Check(t, syscall.Mkfifo(fifo, 0o600))
			child := testutil.Child(t, "^"+t.Name()+"$", sideVariable+"="+side, "SSL_CERT_FILE="+fifo, "SSL_CERT_DIR="+t.TempDir())
			child.Args = append(child.Args, "-test.timeout=20s")
			if out, err := child.CombinedOutput(); err != nil {
				t.Errorf("%s: %v\n%s", side, err, out)
			}
		}
		return
	}
	onRealTime(t, tcp, func(r *rig) {
		server, client := serverTLS.Clone(), clientTLS.Clone()
		if side == "client" {
			client.RootCAs = nil
		} else {
			server.ClientCAs = nil
			server.ClientAuth, client.Certificates = tls.RequireAndVerifyClientCert, server.Certificates
		}
		if chosen := server; side == "GetConfigForClient" {
			server = &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return chosen, nil }}
		}
		ln := r.listen(loopnet.WithTLS(server))
		ln.OnAccept(echo)
		dialling := r.start(func(t *loop.Task) error {
			c, err := r.net.Dial(t, "tcp", ln.Addr().String(), loopnet.WithTLS(client))
			if err != nil {
				return err
			}
			return readError(c)
		})
		r.sleep(200 * time.Millisecond)
		testutil.Equal(t, dialling.Ready(), false)
		r.check(os.WriteFile(os.Getenv("SSL_CERT_FILE"), nil, 0))
		testutil.Contains(t, r.await(dialling), "certificate")
	})
}
