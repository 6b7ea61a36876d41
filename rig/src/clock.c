// Preloaded into a server, adds the nanoseconds in the file `clock` to its wall clock.
//
// libfaketime allocates while it starts up, and jemalloc reads the clock while it does, so the two
// deadlock in Debian's Redis.

#ifdef __linux__

#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#define BILLION 1000000000

static int ask_kernel(clockid_t id, struct timespec *now) {
    return syscall(SYS_clock_gettime, id, now);
}

// These serve whoever asks before `start` has run.
static int (*read_clock)(clockid_t, struct timespec *) = ask_kernel;
static const volatile int64_t *offset = &(const int64_t){0};

__attribute__((constructor)) static void start(void) {
    read_clock = dlsym(RTLD_NEXT, "clock_gettime");
    int file = open("clock", O_RDONLY);
    void *shared = mmap(NULL, sizeof *offset, PROT_READ, MAP_SHARED, file, 0);
    if (shared != MAP_FAILED) offset = shared;
    close(file);
}

int clock_gettime(clockid_t id, struct timespec *now) {
    int result = read_clock(id, now);
    if (result == 0 && (id == CLOCK_REALTIME || id == CLOCK_REALTIME_COARSE)) {
        int64_t nanos = (int64_t)now->tv_sec * BILLION + now->tv_nsec + *offset;
        *now = (struct timespec){nanos / BILLION, nanos % BILLION};
    }
    return result;
}

int gettimeofday(struct timeval *restrict out, void *restrict zone) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    *out = (struct timeval){now.tv_sec, now.tv_nsec / 1000};
    if (zone) *(struct timezone *)zone = (struct timezone){0};
    return 0;
}

time_t time(time_t *out) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    if (out) *out = now.tv_sec;
    return now.tv_sec;
}

#endif
