package loopfs_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/internal/testutil/harness"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopfs"
)

// The go command reuses a test's result until a file in its test log changes.
func TestGoTestLearnsOfTheFilesThatReadFileReads(t *testing.T) {
	const dirVariable = "LOOPFS_TEST_DIR"
	if dir := os.Getenv(dirVariable); dir != "" {
		t.Chdir(dir)
		harness.InTask(t, func(task *loop.Task, _ *loop.Loop) {
			testutil.Equal(t, contents(task, "cached")+contents(task, "empty"), "data")
			testutil.ErrorIs(t, testutil.Second(loopfs.ReadFile(task, "missing")), os.ErrNotExist)
		})
		return
	}
	dir := t.TempDir()
	testutil.Check(t, os.WriteFile(filepath.Join(dir, "cached"), []byte("data"), 0o644))
	testutil.Check(t, os.WriteFile(filepath.Join(dir, "empty"), nil, 0o644))
	log := filepath.Join(dir, "log")
	child := testutil.Child(t, "^"+t.Name()+"$", dirVariable+"="+dir)
	child.Args = append(child.Args, "-test.testlogfile="+log)
	if out, err := child.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	testutil.Contains(t, string(testutil.Must(os.ReadFile(log))), "open cached\n", "open empty\n", "open missing\n")
}
