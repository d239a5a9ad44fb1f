// Computes for so many milliseconds.
#include <stdlib.h>
#include <time.h>

__attribute__((noinline)) void planted(long ms) {
    for (clock_t end = clock() + ms * (CLOCKS_PER_SEC / 1000); clock() < end;)
        for (volatile int i = 0; i < 100000; i++);
}

int main(int argc, char **argv) { planted(atol(argv[1])); }
