//go:build !linux

package main

func networkBenchmarks() []benchmark {
	skip := func(job) (sample, error) { return nil, skipped("it needs epoll and CPU affinity, which are Linux's") }
	return []benchmark{{name: "network", table: peersTable, sides: []side{{drive: skip}}}}
}
