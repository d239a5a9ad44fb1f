// An archiver in miniature. Workers compress and checksum blocks on every CPU, and between batches
// the main thread indexes them alone. build_index is third by CPU time and first by wall-clock time.
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))

enum { BATCHES = 6, BLOCKS = 128, BLOCK_WORDS = 4096, MAX_WORKERS = 64 };

static uint64_t blocks[BLOCKS][BLOCK_WORDS], packed[BLOCKS], sums[BLOCKS];
static atomic_int next_block;

static inline uint64_t mix(uint64_t state, uint64_t word) {
    state = (state ^ word) * 0x9e3779b97f4a7c15;
    return state ^ state >> 29;
}

// Stands in for real work: the number of passes sets each function's share of the time.
static inline uint64_t digest(uint64_t state, const uint64_t *block, int passes) {
    // GCC gives a leaf function no frame unless one is asked for, and its caller would be missing from stacks.
    __asm__ volatile("" : : "r"(__builtin_frame_address(0)));
    for (int pass = 0; pass < passes; pass++)
        for (int i = 0; i < BLOCK_WORDS; i++) state = mix(state, block[i]);
    return state;
}

NOINLINE static void read_batch(uint64_t state) {
    for (int block = 0; block < BLOCKS; block++) {
        state = digest(state, blocks[block], 4);
        for (int i = 0; i < BLOCK_WORDS; i++) blocks[block][i] = state = mix(state, i);
    }
}

NOINLINE static void compress_block(int block) { packed[block] = digest(1, blocks[block], 80); }

NOINLINE static void checksum_block(int block) { sums[block] = digest(2, blocks[block], 62); }

NOINLINE static void *worker(void *cpu) {
    // A CPU of its own, so that the recording does not depend on how soon the scheduler spreads threads.
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET((intptr_t)cpu, &cpus);
    sched_setaffinity(0, sizeof cpus, &cpus);
    pthread_setname_np(pthread_self(), "worker");
    for (int block; (block = next_block++) < BLOCKS;) {
        compress_block(block);
        checksum_block(block);
    }
    return NULL;
}

NOINLINE static void pack_batch(int workers) {
    pthread_t threads[MAX_WORKERS];
    next_block = 0;
    for (intptr_t i = 0; i < workers; i++) pthread_create(&threads[i], NULL, worker, (void *)i);
    for (int i = 0; i < workers; i++) pthread_join(threads[i], NULL);
}

NOINLINE static uint64_t build_index(uint64_t index) {
    for (int block = 0; block < BLOCKS; block++) index = digest(index ^ packed[block] ^ sums[block], blocks[block], 53);
    return index;
}

int main(void) {
    long cpus = sysconf(_SC_NPROCESSORS_ONLN);
    uint64_t index = 0;
    for (int batch = 0; batch < BATCHES; batch++) {
        read_batch(index + batch);
        pack_batch(cpus < MAX_WORKERS ? cpus : MAX_WORKERS);
        index = build_index(index);
    }
    printf("%016llx\n", (unsigned long long)index);
}
