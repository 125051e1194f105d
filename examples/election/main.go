// Election runs a leader election with heartbeats among three simulated hosts,
// through a storm of faults, and checks that no term has two leaders.
//
//	go run ./examples/election -seed 7
//
// The protocol is in node.go and its storage in ballot.go, and neither knows of the
// simulation. The tests show loopsim.Explore finding the bugs in nodes that do not keep their votes.
package main

import (
	"flag"
	"fmt"
	"log"

	"github.com/tickloop/tickloop/loopsim"
)

func main() {
	seed := flag.Uint64("seed", 0, "the world's seed")
	flag.Parse()

	w := loopsim.New(*seed)
	c := newCluster(w, saveBallot)
	err := w.Run(c.storm)
	for _, e := range c.elections {
		fmt.Printf("%.3fs  %s leads term %d\n", e.at.Seconds(), e.winner, e.term)
	}
	if err != nil {
		log.Fatal(err)
	}
}
