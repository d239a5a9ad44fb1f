#include <stdio.h>
#include <stdlib.h>
#include <string.h>

volatile long sink;
long table[64] = {1};

static inline __attribute__((always_inline)) void inner(long value) { /* inner-declared */
    sink += value * 3; /* inner-body */
}

static inline __attribute__((always_inline)) void middle(long value) { /* middle-declared */
    inner(value + 1); /* middle-body */
    sink ^= 5;
}

__attribute__((noinline)) void outer(long value) { /* outer-declared */
    middle(value); /* outer-body */
}

__attribute__((noinline)) static int a(const void *left, const void *right) {
    outer(*(const long *)left);
    return memcmp(left, right, sizeof(long));
}

__attribute__((noinline)) long recurse(int depth) {
    if (depth == 0) {
        for (int i = 0; i < 64; i++)
            table[i] = rand();
        qsort(table, 64, sizeof(long), a);
        return table[0];
    }
    long result = recurse(depth - 1);
    sink += result;
    return result;
}

int main(int argc, char **argv) {
    for (int i = 0; i < 40000; i++)
        recurse(i % 7 + argc);
    puts(argv[0]);
    return 0;
}
