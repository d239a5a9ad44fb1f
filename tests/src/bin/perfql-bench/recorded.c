/* Does a fixed amount of work and prints the seconds it took, so that a recorder's start and end do not count. */
#define _GNU_SOURCE
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

__attribute__((noinline)) static unsigned long compute(int depth) {
    volatile unsigned long state = depth;
    if (depth > 0)
        return compute(depth - 1) + state;
    unsigned long value = state;
    for (long step = 0; step < 400000000; step++)
        value = value * 6364136223846793005ul + (value >> 33) + 1;
    return value;
}

/* Two processes on one CPU pass a byte to and fro. */
static int switch_tasks(void) {
    int there[2], back[2];
    char byte = 0;
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    if (sched_setaffinity(0, sizeof one, &one) || pipe(there) || pipe(back))
        return 1;
    int is_child = fork() == 0;
    for (int round = 0; round < 100000; round++)
        if (write(is_child ? back[1] : there[1], &byte, 1) != 1 || read(is_child ? there[0] : back[0], &byte, 1) != 1)
            return 1;
    if (is_child)
        _exit(0);
    return 0;
}

int main(int argc, char **argv) {
    double start = now();
    int failed = argc > 1 && !strcmp(argv[1], "switch") ? switch_tasks() : compute(16) == 0;
    printf("%f\n", now() - start);
    return failed;
}
