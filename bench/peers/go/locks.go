package main

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"time"

	"github.com/go-redsync/redsync/v4"
	redsyncpool "github.com/go-redsync/redsync/v4/redis/rueidis"
	"github.com/redis/rueidis"
	"github.com/redis/rueidis/rueidiscompat"
	"github.com/redis/rueidis/rueidislock"
)

// An acquirer waits for a name, and returns what releases it and waits for the answer.
type acquirer func(name string) (release func())

func connect(job order) acquirer {
	options := must(rueidis.ParseURL(job.URL))
	switch job.Lock {
	case "Redsync":
		return newRedsync(options, job.Lease)
	case "Rueidislock":
		return newRueidislock(options, job.Lease)
	}
	panic(fmt.Sprintf("no lock is called %q", job.Lock))
}

// Of redsync's drivers, rueidis pipelines the commands of all goroutines on one connection.
// By default redsync gives up after 32 tries, 50 to 250 ms apart.
func newRedsync(options rueidis.ClientOption, lease time.Duration) acquirer {
	options.DisableCache = true
	options.PipelineMultiplex = -1
	client := rueidiscompat.NewAdapter(must(rueidis.NewClient(options)))
	locks := redsync.New(redsyncpool.NewPool(client))
	settings := []redsync.Option{
		redsync.WithExpiry(lease),
		redsync.WithTries(math.MaxInt),
		redsync.WithTimeoutFactor(0.5),
		redsync.WithRetryDelayFunc(func(int) time.Duration {
			return time.Duration(1+rand.IntN(10)) * time.Millisecond
		}),
	}
	return func(name string) func() {
		mutex := locks.NewMutex(name, settings...)
		check(mutex.Lock())
		return func() { must(mutex.Unlock()) }
	}
}

// By default rueidislock takes two keys of three, and abandons a try after 20 ms.
func newRueidislock(options rueidis.ClientOption, lease time.Duration) acquirer {
	// Each hold has a goroutine of its own, which is quicker to reach on the same thread.
	runtime.GOMAXPROCS(1)
	locker := must(rueidislock.NewLocker(rueidislock.LockerOption{
		ClientOption:   options,
		KeyMajority:    1,
		KeyValidity:    lease,
		TryNextAfter:   lease,
		NoLoopTracking: true, // Needs Redis 7.0.5.
	}))
	return func(name string) func() {
		_, release, err := locker.WithContext(context.Background(), name)
		check(err)
		return release
	}
}
