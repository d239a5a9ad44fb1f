/* Writes what a sample would hold (registers, stack, maps) beside the C library's own backtrace.
 * With an argument, the snapshot is taken inside a signal handler. */
#define _GNU_SOURCE
#include <alloca.h>
#include <execinfo.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#define KEPT __attribute__((noinline))
static char *stack_end;
static int use_signal;
volatile int sink;

static void save(const char *name, const void *data, size_t size) {
    FILE *file = fopen(name, "w");
    fwrite(data, 1, size, file);
    fclose(file);
}

KEPT void snapshot(void) {
    static ucontext_t context;
    static void *trace[4096];
    static unsigned long perf[33];
    static char maps[65536];
    getcontext(&context);
#ifdef __x86_64__
    greg_t *r = context.uc_mcontext.gregs;
    perf[1] = r[REG_RBX], perf[6] = r[REG_RBP], perf[7] = r[REG_RSP], perf[8] = r[REG_RIP];
    perf[20] = r[REG_R12], perf[21] = r[REG_R13], perf[22] = r[REG_R14], perf[23] = r[REG_R15];
    char *sp = (char *)perf[7];
#else
    for (int i = 0; i < 31; i++)
        perf[i] = context.uc_mcontext.regs[i];
    perf[31] = context.uc_mcontext.sp, perf[32] = context.uc_mcontext.pc;
    char *sp = (char *)perf[31];
#endif
    save("registers", perf, sizeof perf);
    save("stack", sp, stack_end - sp);
    save("backtrace", trace, backtrace(trace, 4096) * sizeof *trace);
    save("maps", maps, fread(maps, 1, sizeof maps, fopen("/proc/self/maps", "r")));
    sink++;
}

KEPT void handler(int number) {
    snapshot();
    sink += number;
}

#ifdef __aarch64__
/* The kernel's trampoline, in a file that the test can read even under an emulator. */
void trampoline(void);
__asm__(".text\n.globl trampoline\nnop\ntrampoline: mov x8, #139\nsvc #0");
static void install(void) {
    unsigned long action[4] = {(unsigned long)handler, 0x04000000, (unsigned long)trampoline};
    syscall(SYS_rt_sigaction, SIGUSR1, action, NULL, 8);
}
#else
static void install(void) { signal(SIGUSR1, handler); }
#endif

/* Over-alignment with alloca makes the frame's address a DWARF expression that reads memory. */
KEPT void realigned(int size) {
    volatile char aligned[64] __attribute__((aligned(64)));
    volatile char *dynamic = alloca(size);
    aligned[0] = dynamic[0] = 1;
    if (use_signal)
        raise(SIGUSR1);
    else
        snapshot();
    sink += aligned[0] + dynamic[0];
}

KEPT void recurse(int depth) {
    if (depth)
        recurse(depth - 1);
    else
        realigned(100 + sink);
    sink++;
}

int main(int argc, char **argv) {
    stack_end = (char *)argv;
    use_signal = argc > 1;
    install();
    recurse(DEPTH);
    return sink == 0;
}
