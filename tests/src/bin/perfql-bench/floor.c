// The least that any reader must do: one thread maps each file, visits every record header and counts
// samples by address. It orders nothing and resolves nothing.
#include <fcntl.h>
#include <linux/perf_event.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

enum { SLOT_BITS = 20, SLOTS = 1 << SLOT_BITS };

static struct { uint64_t ip, count; } table[SLOTS];
static uint64_t addresses, samples;

static uint64_t word(const char *at) {
    uint64_t value;
    memcpy(&value, at, sizeof value);
    return value;
}

static int count(uint64_t ip) {
    uint64_t slot = ip * 0x9e3779b97f4a7c15 >> (64 - SLOT_BITS);
    while (table[slot].count && table[slot].ip != ip) slot = (slot + 1) % SLOTS;
    table[slot].ip = ip;
    addresses += !table[slot].count++;
    samples++;
    return addresses < SLOTS;
}

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        struct stat status;
        int fd = open(argv[i], O_RDONLY);
        const char *file = fd < 0 || fstat(fd, &status) ? MAP_FAILED : mmap(0, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
        if (file == MAP_FAILED) return perror(argv[i]), 1;
        const struct perf_event_attr *attr = (const void *)(file + word(file + 24));
        int ip_offset = attr->sample_type & PERF_SAMPLE_IDENTIFIER ? 16 : 8;
        const char *at = file + word(file + 40), *end = at + word(file + 48);
        for (struct perf_event_header header; at < end; at += header.size) {
            for (int line = 0; line < 3; line++) __builtin_prefetch(at + 2048 + 64 * line);
            memcpy(&header, at, sizeof header);
            if (header.size < sizeof header) return fputs("a record has an impossible size\n", stderr), 1;
            if (header.type == PERF_RECORD_SAMPLE && !count(word(at + ip_offset))) return fputs("too many addresses\n", stderr), 1;
        }
    }
    printf("%llu samples at %llu addresses\n", (unsigned long long)samples, (unsigned long long)addresses);
}
