// Package doctest checks the Markdown pages against the code.
package doctest

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
)

var (
	root        = os.DirFS("../../..")
	goBlock     = regexp.MustCompile("(?s)```go\n(.*?)```")
	anyCode     = regexp.MustCompile("(?s)```.*?```|`[^`]*`")
	localLink   = regexp.MustCompile(`\]\(([^):#]+)[^):]*\)`)
	indentation = regexp.MustCompile(`(?m)^[ \t]+`)
)

func TestMain(m *testing.M) { testutil.Main(m) }

// files returns the text, without indentation, of each file with the extension.
func files(t *testing.T, extension string) map[string]string {
	texts := map[string]string{}
	testutil.Check(t, fs.WalkDir(root, ".", func(name string, _ fs.DirEntry, err error) error {
		if name == ".tools" { // what the Makefile installs
			return fs.SkipDir
		}
		if path.Ext(name) == extension {
			texts[name] = indentation.ReplaceAllString(string(testutil.Must(fs.ReadFile(root, name))), "")
		}
		return err
	}))
	if len(texts) == 0 {
		t.Fatalf("no %s file found", extension)
	}
	return texts
}

func TestGoBlocksComeFromCompiledCode(t *testing.T) {
	var sources []string
	for _, text := range files(t, ".go") {
		sources = append(sources, text)
	}
	for page, text := range files(t, ".md") {
		for _, block := range goBlock.FindAllStringSubmatch(text, -1) {
			if !slices.ContainsFunc(sources, func(source string) bool { return strings.Contains(source, block[1]) }) {
				t.Errorf("%s has code that is in no Go file:\n%s", page, block[1])
			}
		}
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	for page, text := range files(t, ".md") {
		for _, link := range localLink.FindAllStringSubmatch(anyCode.ReplaceAllString(text, ""), -1) {
			if _, err := fs.Stat(root, path.Join(path.Dir(page), link[1])); err != nil {
				t.Errorf("%s: %v", page, err)
			}
		}
	}
}
