// Writes each kind of profile into the current folder. The argument scales the work of inner.
package main

import (
	"context"
	"os"
	"runtime"
	"runtime/pprof"
	"strconv"
	"sync"
	"time"
)

var (
	sink int
	kept [][]byte
	lock sync.Mutex
)

func square(n int) int { return n * n % 1009 }

//go:noinline
func inner(rounds int) {
	for i := 0; i < rounds; i++ {
		sink += square(i + sink)
	}
	for i := 0; i < 20; i++ {
		kept = append(kept, make([]byte, 1<<20))
	}
}

//go:noinline
func middle(rounds int) { inner(rounds) }

//go:noinline
func outer(rounds int) { middle(rounds) }

//go:noinline
func steady() {
	for i := 0; i < 50_000_000; i++ {
		sink += square(i + sink)
	}
}

//go:noinline
func hold(done *sync.WaitGroup) {
	lock.Lock()
	time.Sleep(20 * time.Millisecond)
	lock.Unlock()
	done.Done()
}

func create(name string) *os.File {
	file, err := os.Create(name + ".pprof")
	if err != nil {
		panic(err)
	}
	return file
}

func main() {
	scale, _ := strconv.Atoi(os.Args[1])
	runtime.SetMutexProfileFraction(1)
	runtime.SetBlockProfileRate(1)
	pprof.StartCPUProfile(create("cpu"))
	pprof.Do(context.Background(), pprof.Labels("endpoint", "/cart"), func(context.Context) { outer(scale * 50_000_000) })
	pprof.Do(context.Background(), pprof.Labels("endpoint", "/home"), func(context.Context) { steady() })
	pprof.StopCPUProfile()
	var done sync.WaitGroup
	for i := 0; i < 3; i++ {
		done.Add(1)
		go hold(&done)
	}
	done.Wait()
	runtime.GC()
	for _, name := range []string{"heap", "allocs", "mutex", "block", "goroutine"} {
		pprof.Lookup(name).WriteTo(create(name), 0)
	}
}
