package doctest

import (
	"os/exec"
	"strings"
	"testing"
)

func TestProductionPackagesLinkNeitherTestingNorTheSimulator(t *testing.T) {
	const module = "github.com/tickloop/tickloop/"
	args := []string{"list", "-deps"}
	for _, name := range strings.Fields("loop loopfs loophttp loopnet loopos looppool loopstd loopsync loopwal poller") {
		args = append(args, module+name)
	}
	linked, err := exec.CommandContext(t.Context(), "go", args...).CombinedOutput()
	if err != nil {
		t.Fatalf("go list: %v\n%s", err, linked)
	}
	forbidden := []string{
		"testing", "go.uber.org/goleak",
		module + "loopsim", module + "looptest", module + "internal/sim", module + "internal/bubble", module + "internal/testutil",
	}
	for path := range strings.FieldsSeq(string(linked)) {
		for _, tree := range forbidden {
			if strings.HasPrefix(path+"/", tree+"/") {
				t.Errorf("a production package depends on %s", path)
			}
		}
	}
}
