package doctest

import (
	"go/doc/comment"
	"go/parser"
	"go/token"
	"path"
	"strings"
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
)

// examples returns the text of the example files of each package that users can import, by directory.
func examples(sources map[string]string) map[string]string {
	texts := map[string]string{}
	for name, text := range sources {
		dir := path.Dir(name)
		if strings.Contains(dir, "/") || !strings.HasPrefix(dir, "loop") && dir != "poller" {
			continue
		}
		if !strings.HasPrefix(path.Base(name), "example") {
			text = ""
		}
		texts[dir] += text
	}
	return texts
}

// Go shows a package's Example below its comment, but the go doc command does not, so each comment quotes one.
func TestPackageCommentsQuoteRunnableExamples(t *testing.T) {
	for dir, text := range examples(files(t, ".go")) {
		if !strings.Contains(text, "func Example() {") {
			t.Errorf("package %s has no Example of its own", dir)
		}
		file := testutil.Must(parser.ParseFile(token.NewFileSet(), path.Join(rootDir, dir, "doc.go"), nil, parser.ParseComments))
		quotes := 0
		for _, block := range new(comment.Parser).Parse(file.Doc.Text()).Content {
			if code, ok := block.(*comment.Code); ok {
				quotes++
				if !strings.Contains(text, indentation.ReplaceAllString(code.Text, "")) {
					t.Errorf("%s/doc.go has code that is in none of its examples:\n%s", dir, code.Text)
				}
			}
		}
		if quotes == 0 {
			t.Errorf("%s/doc.go shows no example", dir)
		}
	}
}
