// A job in three stages, beside a thread that warms a cache. warm_cache takes the most CPU time, but nothing waits for
// it. The job's longest part takes no CPU time at all: fetch_schema sleeps between two tries.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))

static int requests[2], replies[2];
static volatile uint64_t checksum;

// The program makes its own system calls, so that its stacks need no C library. This is for x86-64.
#define SYSTEM_CALL(number, a, b, c)                                                                        \
    do {                                                                                                    \
        long result = number;                                                                               \
        __asm__ volatile("syscall" : "+a"(result) : "D"((long)(a)), "S"((long)(b)), "d"((long)(c)),         \
                         "r"(__builtin_frame_address(0)) : "rcx", "r11", "memory");                         \
    } while (0)

// Stands in for real work.
#define WORK(millions)                                                                                      \
    do {                                                                                                    \
        uint64_t state = (uint64_t)__builtin_frame_address(0);                                              \
        for (long i = 0; i < (millions) * 1000000L; i++) state = (state ^ state >> 29) * 0x9e3779b97f4a7c15; \
        checksum = state;                                                                                   \
    } while (0)

NOINLINE static void parse_input(void) { WORK(40); }
NOINLINE static void transform(void) { WORK(70); }
NOINLINE static void write_output(void) { WORK(20); }
NOINLINE static void warm_cache(void) { WORK(180); }

NOINLINE static void fetch_schema(void) {
    struct timespec backoff = {.tv_nsec = 300000000};
    SYSTEM_CALL(SYS_nanosleep, &backoff, 0, 0);
}

NOINLINE static void post(int *pipe) { SYSTEM_CALL(SYS_write, pipe[1], "", 1); }

NOINLINE static void await(int *pipe) {
    char byte;
    SYSTEM_CALL(SYS_read, pipe[0], &byte, 1);
}

static void *warmer(void *unused) {
    pthread_setname_np(pthread_self(), "warmer");
    warm_cache();
    return unused;
}

static void *worker(void *unused) {
    pthread_setname_np(pthread_self(), "worker");
    await(requests);
    fetch_schema();
    transform();
    post(replies);
    return unused;
}

int main(void) {
    pthread_t thread;
    if (pipe(requests) || pipe(replies)) return 1;
    pthread_create(&thread, NULL, worker, NULL);
    parse_input();
    post(requests);
    pthread_create(&thread, NULL, warmer, NULL);
    await(replies);
    write_output();
}
