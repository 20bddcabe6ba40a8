// The CPU time that each request takes: see ../../common/work.h.

package main

import (
	"strings"
	"time"
)

// A longer gap between two readings of the clock was spent off the core.
const longestReading = 2 * time.Microsecond

// All connections share one cycle. They need no lock, because the server has one processor.
type work struct {
	cycle []time.Duration
	next  int
}

// parseWork returns nil if no request takes work.
func parseWork(text string) *work {
	var cycle []time.Duration
	wanted := false
	for _, step := range strings.Split(text, "+") {
		repeats, ns, _ := strings.Cut(step, "x")
		each := time.Duration(number(ns))
		wanted = wanted || each > 0
		for i := number(repeats); i > 0; i-- {
			cycle = append(cycle, each)
		}
	}
	if !wanted {
		return nil
	}
	return &work{cycle: cycle}
}

func (w *work) do() {
	left := w.cycle[w.next]
	w.next = (w.next + 1) % len(w.cycle)
	start := time.Now()
	for before := time.Duration(0); left > 0; {
		now := time.Since(start)
		if now-before < longestReading {
			left -= now - before
		} else {
			left -= longestReading
		}
		before = now
	}
}
