package loopsim

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
)

const seedsVariable = "TICKLOOP_SEEDS"

// A seedRange includes both its ends.
type seedRange struct{ from, to uint64 }

func (r seedRange) has(seed uint64) bool { return r.from <= seed && seed <= r.to }

func (r seedRange) all(yield func(uint64) bool) {
	for seed := r.from; yield(seed) && seed < r.to; {
		seed++
	}
}

// seedsFromEnvironment returns the range in TICKLOOP_SEEDS, or usual if that is empty.
func seedsFromEnvironment(usual seedRange) (r seedRange, replaced bool, err error) {
	value := os.Getenv(seedsVariable)
	if value == "" {
		return usual, false, nil
	}
	first, last, _ := strings.Cut(value, "-")
	from, fromErr := strconv.ParseUint(first, 10, 64)
	to, toErr := strconv.ParseUint(last, 10, 64)
	if fromErr != nil || toErr != nil || from > to {
		return r, false, fmt.Errorf("loopsim: %s is %q; want from-to with from <= to, as in 0-999", seedsVariable, value)
	}
	return seedRange{from, to}, true, nil
}

var seedInPattern = regexp.MustCompile(`/\^?seed=(\d+)`)

// requestedSeed returns the seed that the -run flag names, if it names one.
func requestedSeed() (seed uint64, ok bool) {
	match := seedInPattern.FindStringSubmatch(flag.Lookup("test.run").Value.String())
	if match == nil {
		return 0, false
	}
	seed, err := strconv.ParseUint(match[1], 10, 64)
	return seed, err == nil
}
