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

const (
	rootDir      = "../../.."
	tutorialPage = "docs/getting-started.md"
)

var (
	root        = os.DirFS(rootDir)
	goBlock     = regexp.MustCompile("(?s)```go\n(.*?)```")
	anyCode     = regexp.MustCompile("(?s)```.*?```|`[^`]*`")
	localLink   = regexp.MustCompile(`\]\(([^):#]*)#?([^):]*)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)`)
	punctuation = regexp.MustCompile(`[^\w -]`)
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
	pages := files(t, ".md")
	delete(pages, tutorialPage) // its files grow from step to step, and TestTutorial compiles each version
	for page, text := range pages {
		for _, block := range goBlock.FindAllStringSubmatch(text, -1) {
			if !slices.ContainsFunc(sources, func(source string) bool { return strings.Contains(source, block[1]) }) {
				t.Errorf("%s has code that is in no Go file:\n%s", page, block[1])
			}
		}
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	pages := files(t, ".md")
	for page, text := range pages {
		for _, link := range localLink.FindAllStringSubmatch(anyCode.ReplaceAllString(text, ""), -1) {
			target, anchor := page, link[2]
			if link[1] != "" {
				target = path.Join(path.Dir(page), link[1])
			}
			if _, err := fs.Stat(root, target); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if anchor != "" && !slices.Contains(anchors(pages[target]), anchor) {
				t.Errorf("%s: %s has no heading for #%s", page, target, anchor)
			}
		}
	}
}

// anchors returns the names that GitHub gives to a page's headings.
func anchors(markdown string) (names []string) {
	for _, title := range heading.FindAllStringSubmatch(markdown, -1) {
		names = append(names, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-"))
	}
	return names
}
