// Two threads pass a baton back and forth, each on a CPU of its own, until they have slept so many times.
// A pass that comes before the other thread sleeps needs no wake-up, and does not count.
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>

static sem_t turn[2];
static long goal;
static _Atomic int is_done;

static long sleeps(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_nvcsw;
}

static void *play(void *player) {
    long self = (long)player;
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(self, &cpus);
    sched_setaffinity(0, sizeof cpus, &cpus);
    for (long round = 1; !is_done; round++) {
        sem_wait(&turn[self]);
        if (round % 256 == 0 && sleeps() >= goal) is_done = 1;
        sem_post(&turn[1 - self]);
    }
    return NULL;
}

int main(int argc, char **argv) {
    struct timespec start, end;
    pthread_t other;
    goal = argc > 1 ? atol(argv[1]) : 0;
    sem_init(&turn[0], 0, 1);
    sem_init(&turn[1], 0, 0);
    clock_gettime(CLOCK_MONOTONIC, &start);
    pthread_create(&other, NULL, play, (void *)1);
    play((void *)0);
    pthread_join(other, NULL);
    clock_gettime(CLOCK_MONOTONIC, &end);
    printf("%f\n", end.tv_sec - start.tv_sec + (end.tv_nsec - start.tv_nsec) / 1e9);
}
