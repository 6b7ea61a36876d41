module worker

go 1.26.0

require (
	github.com/go-redsync/redsync/v4 v4.18.1
	github.com/redis/rueidis v1.0.80
	github.com/redis/rueidis/rueidiscompat v1.0.79
)

require (
	github.com/redis/go-redis/v9 v9.24.1 // indirect
	golang.org/x/sys v0.50.0 // indirect
)
