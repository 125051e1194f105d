package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
)

const redisPeer = "`redis-server`"

var redisCommands = []figure{"SET", "GET"}

func redisBenchmark() benchmark {
	b := benchmark{name: "redis", table: peersTable, sides: []side{
		{name: ourSide, ours: true, drive: redisSide(startLoopdemo)},
		{name: redisPeer, drive: redisSide(startRedis)},
	}}
	for _, command := range redisCommands {
		b.rows = append(b.rows, comparison{
			work: "`loopdemo serve`, " + string(command) + " with `redis-benchmark -P 16`", figure: command, peer: redisPeer, unit: perSecond,
			target: []goal{ratioAtLeast(1)}, aim: []goal{ratioAtLeast(1.3)},
		}, comparison{
			work: "server CPU per " + string(command) + ", since the client may set the rate", figure: cpuOf(command), peer: redisPeer, unit: nanoseconds,
		})
	}
	return b
}

func cpuOf(command figure) figure { return command + " CPU" }

// A daemon is a server program that is listening on loopback.
type daemon struct {
	cmd      *exec.Cmd
	port     string
	stopWith os.Signal
}

func redisSide(start func(j job, dir string) (*daemon, error)) func(job) (sample, error) {
	return func(j job) (s sample, err error) {
		for _, program := range []string{"redis-server", "redis-benchmark", "go"} {
			if _, err := exec.LookPath(program); err != nil {
				return nil, skipped(program + " is not installed")
			}
		}
		dir, err := os.MkdirTemp("", "bench")
		if err != nil {
			return nil, err
		}
		defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
		d, err := start(j, dir)
		if err != nil {
			return nil, err
		}
		defer killLate(d.cmd).Stop()
		s, err = d.measure(size(j, 1_000_000, 8000))
		return s, errors.Join(err, d.cmd.Process.Signal(d.stopWith), d.cmd.Wait())
	}
}

func startLoopdemo(j job, dir string) (*daemon, error) {
	program := filepath.Join(dir, "loopdemo")
	build := exec.Command("go", "build", "-o", program)
	if j.Profile != "" {
		overlay := filepath.Join(dir, "overlay.json")
		files := `{"Replace": {"../cmd/loopdemo/bench_profile.go": "testdata/profile.go"}}`
		if err := os.WriteFile(overlay, []byte(files), 0o666); err != nil {
			return nil, err
		}
		build.Args = append(build.Args, "-overlay", overlay)
	}
	build.Args = append(build.Args, "github.com/tickloop/tickloop/cmd/loopdemo")
	if output, err := build.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("building loopdemo, which works only from the bench directory: %w\n%s", err, output)
	}
	d := &daemon{cmd: exec.Command(program, "serve", "-addr", loopback), stopWith: syscall.SIGTERM}
	d.cmd.Env = append(os.Environ(), "GOMAXPROCS=1", "TICKLOOP_BENCH_PROFILE="+j.Profile)
	if j.Profile != "" {
		d.stopWith = syscall.SIGUSR1
	}
	bound, err := d.start(regexp.MustCompile(`127\.0\.0\.1:\d+`))
	_, d.port, _ = strings.Cut(bound, ":")
	return d, err
}

// startRedis finds a free port first, since to Redis port 0 means none. If another
// program takes it meanwhile, Redis ends without saying that it is ready.
func startRedis(_ job, dir string) (*daemon, error) {
	ln, err := net.Listen("tcp", loopback)
	if err != nil {
		return nil, err
	}
	d := &daemon{port: strconv.Itoa(ln.Addr().(*net.TCPAddr).Port), stopWith: syscall.SIGTERM}
	ln.Close()
	d.cmd = exec.Command("redis-server", "--bind", "127.0.0.1", "--port", d.port, "--save", "", "--appendonly", "no", "--dir", dir)
	_, err = d.start(regexp.MustCompile(`Ready to accept connections`))
	return d, err
}

// start runs the program on the server's core, and returns the first match of ready in its output.
func (d *daemon) start(ready *regexp.Regexp) (string, error) {
	output, err := d.cmd.StdoutPipe()
	if err != nil {
		return "", err
	}
	d.cmd.Stderr = d.cmd.Stdout
	if err := serverCore.start(d.cmd); err != nil {
		return "", err
	}
	defer killLate(d.cmd).Stop()
	var said strings.Builder
	for lines := bufio.NewScanner(io.TeeReader(output, &said)); lines.Scan(); {
		if match := ready.FindString(lines.Text()); match != "" {
			return match, nil
		}
	}
	return "", errors.Join(fmt.Errorf("%s ended before it was ready:\n%s", d.cmd.Path, &said), d.cmd.Wait())
}

func (d *daemon) measure(requests int) (sample, error) {
	s := sample{}
	for _, command := range redisCommands {
		used, err := cpuUsedBy(d.cmd.Process, func() (err error) {
			s[command], err = d.load(command, requests)
			return err
		})
		if err != nil {
			return nil, err
		}
		s[cpuOf(command)] = float64(used) / float64(requests)
	}
	return s, d.checkStored()
}

// load returns the requests a second that redis-benchmark reports. It fails on any error reply.
func (d *daemon) load(command figure, requests int) (float64, error) {
	client := exec.Command("redis-benchmark", "-h", "127.0.0.1", "-p", d.port, "-P", "16", "--csv",
		"-t", string(command), "-n", strconv.Itoa(requests))
	var output strings.Builder
	client.Stdout, client.Stderr = &output, &output
	if err := clientCore.start(client); err != nil {
		return 0, err
	}
	defer killLate(client).Stop()
	err := client.Wait()
	rate := regexp.MustCompile(`"` + string(command) + `","([^"]+)"`).FindStringSubmatch(output.String())
	if err != nil || rate == nil {
		return 0, errors.Join(err, fmt.Errorf("redis-benchmark gave no rate:\n%s", &output))
	}
	return strconv.ParseFloat(rate[1], 64)
}

// checkStored makes sure that the GETs found the three bytes that the SETs stored.
func (d *daemon) checkStored() error {
	c, err := net.Dial("tcp", net.JoinHostPort("127.0.0.1", d.port))
	if err != nil {
		return err
	}
	defer c.Close()
	if _, err := io.WriteString(c, "GET key:__rand_int__\r\n"); err != nil {
		return err
	}
	if reply, err := bufio.NewReader(c).ReadString('\n'); reply != "$3\r\n" {
		return errors.Join(err, fmt.Errorf("GET gave %q, want a value of three bytes", reply))
	}
	return nil
}
