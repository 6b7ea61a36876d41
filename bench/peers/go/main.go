// The Go peers' side of src/worker.rs: takes an order, says that it is ready, takes a start time,
// runs and reports.
package main

import (
	"encoding/json"
	"log"
	"math/rand/v2"
	"os"
	"runtime"
	"runtime/debug"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"
)

const (
	overtime = 30 * time.Second
	// As in src/referee.rs.
	allShares = 1 << 16
	stride    = 128
)

type order struct {
	URL, Referee, Lock          string
	Names                       int
	Shared                      bool
	Tasks                       struct{ Start, End int }
	Lease, Hold, WarmUp, Length time.Duration
}

type tally struct {
	Served int       `json:"served"`
	Cycles int       `json:"cycles"`
	Waits  []float32 `json:"waits"`
}

type worker struct {
	order
	acquire     acquirer
	names       []string
	sharesTaken []byte
	from        time.Time
}

func main() {
	// Trades memory for fewer collections.
	debug.SetGCPercent(800)
	input, output := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	var w worker
	check(input.Decode(&w.order))
	time.AfterFunc(w.WarmUp+w.Length+overtime, func() { log.Fatal(w.Lock, " is stuck") })
	w.acquire = connect(w.order)
	w.sharesTaken = mapFile(w.Referee, w.Names*stride)
	for name := range w.Names {
		w.names = append(w.names, "lock:"+strconv.Itoa(name))
	}

	check(output.Encode("ready"))
	var epoch struct {
		Secs  int64 `json:"secs_since_epoch"`
		Nanos int64 `json:"nanos_since_epoch"`
	}
	check(input.Decode(&epoch))
	start := time.Unix(epoch.Secs, epoch.Nanos)
	time.Sleep(time.Until(start))
	w.from = time.Now().Add(time.Until(start) + w.WarmUp)

	tallies := make([]tally, w.Tasks.End-w.Tasks.Start)
	var tasks sync.WaitGroup
	for index := range tallies {
		tasks.Go(func() { tallies[index] = w.run(w.Tasks.Start + index) })
	}
	tasks.Wait()
	check(output.Encode("done"))
	check(input.Decode(new(string)))
	check(output.Encode(tallies))
}

func (w *worker) run(task int) (result tally) {
	for began := time.Now(); ; {
		name := task
		if w.Shared {
			name = rand.IntN(w.Names)
		}
		release := w.acquire(w.names[name])
		entered := time.Now()
		w.section(name)
		release()
		ended := time.Now()
		measured := ended.Sub(w.from)
		result.Cycles++
		if measured >= 0 {
			result.Waits = append(result.Waits, float32(entered.Sub(began).Seconds()))
		}
		if measured >= w.Length {
			return result
		}
		if measured >= 0 {
			result.Served++
		}
		began = ended
	}
}

// Even with no hold it lets other tasks run, which gives an overlap the chance to show.
func (w *worker) section(name int) {
	counter := (*atomic.Int32)(unsafe.Pointer(&w.sharesTaken[name*stride]))
	if counter.Add(allShares) > allShares {
		log.Fatalf("holders of name %d overlap", name)
	}
	if w.Hold == 0 {
		runtime.Gosched()
	} else {
		time.Sleep(w.Hold)
	}
	counter.Add(-allShares)
}

func mapFile(path string, size int) []byte {
	file := must(os.OpenFile(path, os.O_RDWR, 0))
	defer file.Close()
	check(file.Truncate(int64(size)))
	access := syscall.PROT_READ | syscall.PROT_WRITE
	return must(syscall.Mmap(int(file.Fd()), 0, size, access, syscall.MAP_SHARED))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
