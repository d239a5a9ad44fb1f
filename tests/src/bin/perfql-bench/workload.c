// usage: workload SECONDS [THREADS]. workload.rs fills in the functions.
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

static volatile uint64_t sink;
static inline uint64_t next(uint64_t x) { x ^= x >> 29; return x * 0x9e3779b97f4a7c15 + 1; }

// FUNCTIONS

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + t.tv_nsec / 1e9;
}

static __attribute__((noinline)) void serial_phase(uint64_t x) {
    for (int i = 0; i < 20000; i++) sink = x = f0_0(next(x + i));
}

static void *worker(void *arg) {
    uint64_t x = (uint64_t)arg;
    prctl(PR_SET_NAME, "worker");
    for (int i = 0; i < 40000; i++) {
        sink = x = f0_1(next(x + i));
        if (i % 500 == 0) usleep(1);
    }
    return 0;
}

int main(int argc, char **argv) {
    double end = now() + (argc > 1 ? atof(argv[1]) : 1);
    int threads = argc > 2 ? atoi(argv[2]) : 4;
    pthread_t ids[threads];
    for (uint64_t round = 1; now() < end; round++) {
        serial_phase(round);
        for (int i = 0; i < threads; i++) pthread_create(&ids[i], 0, worker, (void *)(round * 64 + i));
        for (int i = 0; i < threads; i++) pthread_join(ids[i], 0);
    }
}
