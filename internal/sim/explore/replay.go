package explore

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"runtime/debug"
	"strconv"
	"strings"

	"github.com/tickloop/tickloop/internal/sim/storm"
)

const replayVariable = "TICKLOOP_REPLAY"

// A replay selects one run: a seed, and the faults of its storms that are kept. It is
// written as "17" for all faults, as "17:3,8" for two of them, or as "17:" for none.
type replay struct {
	seed   uint64
	faults storm.Selection
}

func (r replay) String() string {
	text := strconv.FormatUint(r.seed, 10)
	if !r.faults.Limited {
		return text
	}
	var numbers []string
	for _, number := range r.faults.Numbers {
		numbers = append(numbers, strconv.Itoa(number))
	}
	return text + ":" + strings.Join(numbers, ",")
}

// replayFromEnvironment returns the run that TICKLOOP_REPLAY selects, or nil if it is empty.
func replayFromEnvironment() (*replay, error) {
	value := os.Getenv(replayVariable)
	if value == "" {
		return nil, nil
	}
	malformed := fmt.Errorf("loopsim: %s is %q; want a seed and the numbers of faults, as in 17:3,8", replayVariable, value)
	seedText, list, limited := strings.Cut(value, ":")
	seed, err := strconv.ParseUint(seedText, 10, 64)
	if err != nil {
		return nil, malformed
	}
	r := &replay{seed, storm.Selection{Limited: limited}}
	for text := range strings.FieldsFuncSeq(list, func(c rune) bool { return c == ',' }) {
		number, err := strconv.Atoi(text)
		if err != nil || number < 0 {
			return nil, malformed
		}
		r.faults.Numbers = append(r.faults.Numbers, number)
	}
	return r, nil
}

// An address says how to run one seed's subtest alone.
type address struct {
	test      string // its full name
	numbered  bool   // the name may have a further suffix, such as #01
	needsSeed bool   // the name is not the seed's, so TICKLOOP_REPLAY must give that
}

// pattern returns the argument of the -run flag.
func (a address) pattern() string {
	levels := strings.Split(a.test, "/")
	for i, level := range levels {
		levels[i] = "^" + regexp.QuoteMeta(level)
	}
	if a.numbered {
		return strings.Join(levels, "$/") + "($|#)"
	}
	return strings.Join(levels, "$/") + "$"
}

// command returns the shell command that replays r.
func (a address) command(r replay) string {
	command := "go test -run " + shellQuote(a.pattern())
	if r.faults.Limited || a.needsSeed {
		command = fmt.Sprintf("%s=%v %s", replayVariable, r, command)
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range build.Settings {
			if setting.Key == "-tags" {
				command += " -tags " + shellQuote(setting.Value)
			}
		}
		command += " " + strings.TrimSuffix(build.Path, ".test") // an import path needs no quotes
	}
	own := flagArgs(func(name string) bool { return !strings.HasPrefix(name, "test.") || name == "test.short" })
	own = append(own, flag.Args()...)
	if len(own) > 0 {
		command += " -args"
	}
	for _, arg := range own {
		command += " " + shellQuote(arg)
	}
	return command
}

func shellQuote(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }

// flagArgs returns the arguments that set this process's flags, for the flags that
// keep accepts. They are taken as they were given, since not every flag.Value can print itself.
func flagArgs(keep func(name string) bool) (kept []string) {
	for args := os.Args[1 : len(os.Args)-flag.NArg()]; len(args) > 0; {
		name, _, hasValue := strings.Cut(strings.TrimLeft(args[0], "-"), "=")
		n := 1
		if f := flag.Lookup(name); f != nil && !hasValue && !isBoolFlag(f) {
			n = min(2, len(args))
		}
		if keep(name) {
			kept = append(kept, args[:n]...)
		}
		args = args[n:]
	}
	return kept
}

func isBoolFlag(f *flag.Flag) bool {
	value, ok := f.Value.(interface{ IsBoolFlag() bool })
	return ok && value.IsBoolFlag()
}
