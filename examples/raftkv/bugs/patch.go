package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// A patch plants one bug. Its file begins with a description, which may have a line
// "test: Name" to choose another test than defaultTest. Each hunk begins with "@@ file".
// Its lines are those of a unified diff, but it is placed by its text and not by number.
type patch struct {
	name  string // of the file, without its extension
	test  string
	hunks []hunk
}

type hunk struct{ file, before, after string }

const defaultTest = "TestStorm"

// loadPatches reads the patches under root whose names match a glob pattern.
func loadPatches(root, pattern string) ([]patch, error) {
	files, err := filepath.Glob(filepath.Join(root, "bugs", "patches", pattern+".patch"))
	if err != nil {
		return nil, err
	}
	if len(files) == 0 {
		return nil, fmt.Errorf("no patch in bugs/patches matches %q", pattern)
	}
	var patches []patch
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		p, err := parsePatch(strings.TrimSuffix(filepath.Base(file), ".patch"), string(text))
		if err != nil {
			return nil, err
		}
		patches = append(patches, p)
	}
	return patches, nil
}

func parsePatch(name, text string) (patch, error) {
	p := patch{name: name, test: defaultTest}
	sections := strings.Split(strings.TrimSuffix(text, "\n"), "\n@@ ")
	if len(sections) == 1 {
		return p, fmt.Errorf("patch %s has no hunk", name)
	}
	if _, rest, found := strings.Cut(sections[0], "\ntest: "); found {
		p.test, _, _ = strings.Cut(rest, "\n")
	}
	for _, section := range sections[1:] {
		lines := strings.Split(section, "\n")
		h := hunk{file: lines[0]}
		for _, line := range lines[1:] {
			if line == "" || !strings.Contains(" -+", line[:1]) {
				return p, fmt.Errorf("patch %s: the line %q does not begin with a space, - or +", name, line)
			}
			if line[0] != '+' {
				h.before += line[1:] + "\n"
			}
			if line[0] != '-' {
				h.after += line[1:] + "\n"
			}
		}
		p.hunks = append(p.hunks, h)
	}
	return p, nil
}

// writeOverlay puts patched copies of root's files in dir, and returns the name of
// a file for the -overlay flag of go build. Both directories must be absolute.
func (p patch) writeOverlay(root, dir string) (string, error) {
	replace := map[string]string{}
	for _, h := range p.hunks {
		original, patched := filepath.Join(root, h.file), filepath.Join(dir, h.file+".patched")
		from := original
		if replace[original] != "" {
			from = patched
		}
		source, err := os.ReadFile(from)
		if err != nil {
			return "", err
		}
		if n := strings.Count(string(source), "\n"+h.before); n != 1 {
			return "", fmt.Errorf("patch %s no longer applies: %s has this text %d times, not once:\n%s", p.name, h.file, n, h.before)
		}
		if err := os.WriteFile(patched, []byte(strings.Replace(string(source), "\n"+h.before, "\n"+h.after, 1)), 0o600); err != nil {
			return "", err
		}
		replace[original] = patched
	}
	overlay, err := json.Marshal(struct{ Replace map[string]string }{replace})
	if err != nil {
		return "", err
	}
	name := filepath.Join(dir, "overlay.json")
	return name, os.WriteFile(name, overlay, 0o600)
}
