// Go's side of ../../micro/suspended.c, channel.c, semaphore.c and scope.c.

package main

import (
	"os"
	"runtime"
	"strings"
	"sync"
	"time"
)

const (
	firstCount = 1000
	leastTime  = 50 * time.Millisecond
)

// timeEach returns the nanoseconds for an item, from the first run that is long enough. The shorter
// ones warm up. run returns how many items it did, which is about as many as it is asked for.
func timeEach(run func(count int) int) float64 {
	for count := firstCount; ; count *= 2 {
		start := time.Now()
		done := run(count)
		if elapsed := time.Since(start); elapsed >= leastTime {
			return float64(elapsed) / float64(done)
		}
	}
}

// residentBytes includes the page tables.
func residentBytes() int {
	status, err := os.ReadFile("/proc/self/status")
	check(err)
	kib := 0
	for _, line := range strings.Split(string(status), "\n") {
		if strings.HasPrefix(line, "VmRSS:") || strings.HasPrefix(line, "VmPTE:") {
			kib += number(strings.Fields(line)[1])
		}
	}
	return kib * 1024
}

// suspend starts goroutines that wait at one gate, calls meanwhile, and lets them all finish.
func suspend(count int, meanwhile func()) {
	var started, finished sync.WaitGroup
	started.Add(count)
	finished.Add(count)
	gate := make(chan struct{})
	wait := func() {
		started.Done()
		<-gate
		finished.Done()
	}
	for i := 0; i < count; i++ {
		go wait()
	}
	started.Wait()
	meanwhile()
	close(gate)
	finished.Wait()
}

func coldStart(count int) float64 {
	start := time.Now()
	suspend(count, func() {})
	return float64(time.Since(start)) / float64(count)
}

func memoryEach(count int) float64 {
	before, during := residentBytes(), 0
	suspend(count, func() { during = residentBytes() })
	return float64(during-before) / float64(count)
}

func passMessages(capacity int, lockThreads bool) float64 {
	lock := func() {
		if lockThreads {
			runtime.LockOSThread()
		}
	}
	lock()
	return timeEach(func(count int) int {
		channel := make(chan int, capacity)
		go func() {
			lock()
			for i := 0; i < count; i++ {
				channel <- i
			}
			close(channel)
		}()
		received := 0
		for message := range channel {
			if message != received {
				fail("a message came out of order")
			}
			received++
		}
		return received
	})
}

// together runs fn in several goroutines, and waits for them.
func together(goroutines int, fn func()) {
	var group sync.WaitGroup
	group.Add(goroutines)
	child := func() {
		fn()
		group.Done()
	}
	for i := 0; i < goroutines; i++ {
		go child()
	}
	group.Wait()
}

// The standard library's semaphore is a buffered channel. A holder yields if there are others, so
// that they all queue.
func takePermits(goroutines int) float64 {
	permits := make(chan struct{}, 1)
	return timeEach(func(count int) int {
		each := count/goroutines + 1
		together(goroutines, func() {
			for i := 0; i < each; i++ {
				permits <- struct{}{}
				if goroutines > 1 {
					runtime.Gosched()
				}
				<-permits
			}
		})
		return each * goroutines
	})
}

func joinChildren(children int) float64 {
	return timeEach(func(count int) (done int) {
		for ; done < count; done += children {
			together(children, runtime.Gosched)
		}
		return done
	})
}

// measure uses one processor, unless the variant is "all-cores" or "locked". The second also keeps
// each goroutine on a thread of its own.
func measure(workload string, arg int, variant string) float64 {
	if variant == "" {
		runtime.GOMAXPROCS(1)
	}
	switch workload {
	case "suspended/cold":
		return coldStart(arg)
	case "suspended/memory":
		return memoryEach(arg)
	case "channel/unbuffered", "channel/buffered", "channel/threads":
		return passMessages(arg, variant == "locked")
	case "semaphore/functions":
		return takePermits(arg)
	case "scope/children":
		return joinChildren(arg)
	}
	fail("no such workload")
	return 0
}
