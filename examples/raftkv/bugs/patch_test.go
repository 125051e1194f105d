package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
)

func TestMain(m *testing.M) { testutil.Main(m) }

func TestEveryPatchAppliesAndCompiles(t *testing.T) {
	root := testutil.Must(filepath.Abs(".."))
	for _, p := range testutil.Must(loadPatches(root, "*")) {
		t.Run(p.name, func(t *testing.T) {
			overlay, err := p.writeOverlay(root, t.TempDir())
			testutil.Check(t, err)
			// Asking for export data compiles the package, and saves the time to link it.
			if output, err := exec.Command("go", "list", "-C", root, "-export", "-overlay", overlay).CombinedOutput(); err != nil {
				t.Errorf("%v\n%s", err, output)
			}
		})
	}
}

func TestAHunkMustMatchExactlyOnce(t *testing.T) {
	root := t.TempDir()
	testutil.Check(t, os.WriteFile(filepath.Join(root, "f.go"), []byte("first\ntwice\nonce\ntwice\n"), 0o600))
	apply := func(hunks string) error {
		return testutil.Second(testutil.Must(parsePatch("p", "A bug.\n@@ f.go\n"+hunks)).writeOverlay(root, root))
	}
	testutil.Contains(t, apply("-never\n"), "no longer applies", "0 times")
	testutil.Contains(t, apply("-twice\n"), "no longer applies", "2 times")
	testutil.Check(t, apply("-once\n+new\n@@ f.go\n new\n-twice\n"))
	testutil.Equal(t, string(testutil.Must(os.ReadFile(filepath.Join(root, "f.go.patched")))), "first\ntwice\nnew\n")
}
