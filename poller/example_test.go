package poller_test

import (
	"fmt"
	"log"
	"os"
	"time"

	"github.com/tickloop/tickloop/poller"
)

func Example() {
	p, err := poller.New()
	if err != nil {
		log.Fatal(err)
	}
	defer func() { fmt.Println("closed:", p.Close()) }()
	r, w, err := os.Pipe()
	if err != nil {
		log.Fatal(err)
	}
	defer r.Close()
	defer w.Close()
	if err := p.Set(int(r.Fd()), poller.Read); err != nil {
		log.Fatal(err)
	}

	events, err := p.Wait(200 * time.Microsecond)
	fmt.Println("empty pipe:", len(events), err)

	fmt.Fprint(w, "hello")
	events, err = p.Wait(poller.Forever)
	fmt.Println("readable:", events[0].Ready == poller.Read, err)
	// Output:
	// empty pipe: 0 <nil>
	// readable: true <nil>
	// closed: <nil>
}

func ExamplePoller_Wake() {
	p, err := poller.New()
	if err != nil {
		log.Fatal(err)
	}
	go p.Wake()
	events, err := p.Wait(poller.Forever)
	fmt.Println(len(events), err, p.Close())
	// Output: 0 <nil> <nil>
}
