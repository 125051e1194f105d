package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"time"
)

var (
	failedSeed = regexp.MustCompile(`--- FAIL: \w+/seed=(\d+)`)
	shrunkTo   = regexp.MustCompile(`shrunk from \d+ faults to (\d+)`)
	// testEnded tells a test binary that has run its course from one that a panic has ended.
	testEnded = regexp.MustCompile(`(?m)^(PASS|FAIL)$`)
)

// A binary is the daemon's test binary, with one bug planted.
type binary struct{ path, test string }

func build(p patch, root, dir string) (binary, error) {
	b := binary{path: filepath.Join(dir, "raftkv.test"), test: p.test}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return b, err
	}
	overlay, err := p.writeOverlay(root, dir)
	if err != nil {
		return b, err
	}
	if output, err := exec.Command("go", "test", "-C", root, "-c", "-vet=off", "-overlay", overlay, "-o", b.path).CombinedOutput(); err != nil {
		return b, fmt.Errorf("%w\n%s", err, output)
	}
	return b, nil
}

// run runs the test on one core, and returns its output whether it passes or fails.
func (b binary) run(seedRange string, flags ...string) (string, error) {
	cmd := exec.Command(b.path, append(flags, "-test.run=^"+b.test+"$")...)
	cmd.Env = append(os.Environ(), "GOMAXPROCS=1", "TICKLOOP_SEEDS="+seedRange)
	output, err := cmd.CombinedOutput()
	if !testEnded.Match(output) {
		return "", fmt.Errorf("the test did not finish: %w\n%s", err, output)
	}
	return string(output), nil
}

// failingSeeds returns those of the first n seeds that fail.
func (b binary) failingSeeds(n int, flags ...string) (seeds []string, err error) {
	output, err := b.run("", append(flags, "-survey", fmt.Sprint("-seeds=", n))...)
	for _, match := range failedSeed.FindAllStringSubmatch(output, -1) {
		seeds = append(seeds, match[1])
	}
	return seeds, err
}

// sample returns the seeds that fail among the first n, and how many it has tried. If fewer
// than one in twenty fail, it tries ten times as many: a small sample can miss a rare bug.
func sample(n int, failingSeeds func(n int) ([]string, error)) (failing []string, tried int, err error) {
	failing, err = failingSeeds(n)
	if err == nil && 20*len(failing) < n {
		n *= 10
		failing, err = failingSeeds(n)
	}
	return failing, n, err
}

// timeToFailure returns how long the binary runs until one of the first n seeds fails.
func (b binary) timeToFailure(n int) (time.Duration, error) {
	start := time.Now()
	seeds, err := b.failingSeeds(n, "-test.failfast")
	if err == nil && len(seeds) == 0 {
		err = fmt.Errorf("none of %d seeds found the bug", n)
	}
	return time.Since(start), err
}

// shrink returns how many faults Explore leaves in a failing seed.
func (b binary) shrink(seed string) (int, error) {
	output, err := b.run(seed + "-" + seed)
	if err != nil {
		return 0, err
	}
	match := shrunkTo.FindStringSubmatch(output)
	if match == nil {
		return 0, fmt.Errorf("seed %s was not shrunk:\n%s", seed, output)
	}
	return strconv.Atoi(match[1])
}
