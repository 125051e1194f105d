// Bugs plants each bug in bugs/patches in the daemon, and measures how well storms find it.
// Run it in the daemon's directory. It builds with overlays, and changes no source file.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
)

var (
	pattern = flag.String("run", "*", "measure the bugs whose names match this `glob`")
	seeds   = flag.Int("seeds", 100, "how many seeds to run for each bug; a rare one gets ten times as many")
	shrinks = flag.Int("shrink", 3, "how many failing seeds to shrink for each bug")
	keep    = flag.String("keep", "", "keep each bug's test binary under this `directory`")
)

// searchLimit is how many seeds may pass before a bug counts as not found.
const searchLimit = 1000

const rowFormat = "| %-34s | %13s | %13s | %-22s |\n"

func main() {
	flag.Parse()
	log.SetFlags(0)
	if err := run(); err != nil {
		log.Fatal("bugs: ", err)
	}
}

func run() error {
	root, err := os.Getwd()
	if err != nil {
		return err
	}
	patches, err := loadPatches(root, *pattern)
	if err != nil {
		return err
	}
	dir, err := filepath.Abs(*keep)
	if *keep == "" {
		dir, err = os.MkdirTemp("", "raftkv-bugs-")
		defer os.RemoveAll(dir) //nolint:errcheck // at worst it leaves temporary files
	}
	if err != nil {
		return err
	}
	fmt.Printf(rowFormat, "bug", "seeds failing", "first failure", "faults after shrinking")
	fmt.Printf(rowFormat, "---", "---:", "---:", "---")
	for _, p := range patches {
		if err := printRow(p, root, filepath.Join(dir, p.name)); err != nil {
			return fmt.Errorf("%s: %w", p.name, err)
		}
	}
	return nil
}

func printRow(p patch, root, dir string) error {
	b, err := build(p, root, dir)
	if err != nil {
		return err
	}
	first, err := b.timeToFailure(searchLimit)
	if err != nil {
		return err
	}
	failing, tried, err := sample(*seeds, func(n int) ([]string, error) { return b.failingSeeds(n) })
	if err != nil {
		return err
	}
	var left []int
	for _, seed := range failing[:min(len(failing), max(*shrinks, 0))] {
		faults, err := b.shrink(seed)
		if err != nil {
			return err
		}
		left = append(left, faults)
	}
	share, faults := "", ""
	if tried > 0 {
		share = fmt.Sprintf("%.1f%%", 100*float64(len(failing))/float64(tried))
	}
	slices.Sort(left)
	if len(left) > 0 {
		faults = fmt.Sprintf("%d (%d to %d)", left[len(left)/2], left[0], left[len(left)-1])
	}
	fmt.Printf(rowFormat, p.name, share, fmt.Sprintf("%.2f s", first.Seconds()), faults)
	return nil
}
