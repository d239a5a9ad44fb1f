//! Copied stacks, taken without perf: the program prints its own registers and stack.
#![cfg(target_arch = "x86_64")]

use perfql_perfdata::attr::field;
use perfql_perfdata::{Endian, context};
use perfql_tests::synthetic::KERNEL_START;
use perfql_tests::{Event, Profile, Program, Run, Scratch};

use super::open;

const SOURCE: &str = r#"#include <stdlib.h>
#include <unistd.h>
#define NOINLINE __attribute__((noinline))
volatile int sink;
char *top;
NOINLINE void leaf(void) {
    static char *registers[3];
    __asm__ volatile("mov %%rbp, %0; mov %%rsp, %1; lea 0(%%rip), %%rax; mov %%rax, %2"
                     : "=m"(registers[0]), "=m"(registers[1]), "=m"(registers[2]) : : "rax");
    long size = top - registers[1];
    sink = write(1, registers, sizeof registers) + write(1, registers[1], size < 60000 ? size : 60000);
}
NOINLINE void descend(int depth) { if (depth) descend(depth - 1); else leaf(); sink++; }
int main(int argc, char **argv) { top = (char *)argv; descend(atoi(argv[1])); return 0; }
"#;

/// bp, sp and ip, in the order of perf's numbers for them, and the bytes from sp up.
struct Snapshot {
    registers: Vec<u64>,
    stack: Vec<u8>,
}

fn snapshot(program: &Program, depth: u32) -> Snapshot {
    let bytes = Run::tool(&program.path).arg(depth.to_string()).succeeds().stdout_bytes;
    Snapshot {
        registers: (0..3).map(|index| Endian::Little.u64(&bytes, index * 8).unwrap()).collect(),
        stack: bytes[24..].into(),
    }
}

/// The names of the stack that a sample in the kernel gives, and whether it is truncated.
fn unwound(program: &Program, Snapshot { registers, stack }: Snapshot) -> (Vec<String>, bool) {
    let event = Event::cpu_clock().callchains().sampling(field::REGS_USER | field::STACK_USER);
    let mut profile =
        Profile::new([event.with(|attr| (attr.sample_regs_user, attr.sample_stack_user) = (0b111 << 6, 8192))]);
    profile.launch(1, program);
    profile.ksymbol(0, "in_kernel", KERNEL_START..KERNEL_START + 0x100, true);
    profile.sample(1, 1).ip(KERNEL_START).fields(|it| {
        (it.callchain, it.user_registers, it.user_stack) = (vec![context::KERNEL, KERNEL_START], registers, stack);
    });
    let scratch = Scratch::new();
    let db = open(&profile, &scratch);
    (db.lines("SELECT symbol FROM frames ORDER BY depth"), db.query("SELECT truncated FROM stacks").value())
}

#[test]
fn a_copied_stack_is_unwound_without_frame_pointers() {
    let scratch = Scratch::new();
    let program = Program::c(&scratch, "app", SOURCE, &["-O1", "-fomit-frame-pointer", "-no-pie"]);
    let (names, _) = unwound(&program, snapshot(&program, 2));
    assert_eq!(names[..6], ["in_kernel", "leaf", "descend", "descend", "descend", "main"]);

    let mut short = snapshot(&program, 50);
    short.stack.truncate(160);
    let (names, truncated) = unwound(&program, short);
    assert!(truncated && names.len() > 5 && names[2..].iter().all(|name| name == "descend"), "{names:?}");

    let (names, truncated) = unwound(&program, snapshot(&program, 5000));
    assert_eq!((names.len(), truncated), (1 + 1024, true));
}

#[test]
fn a_cyclic_stack_stops() {
    let scratch = Scratch::new();
    let program = Program::c(&scratch, "app", SOURCE, &["-no-pie"]);
    let mut cyclic = snapshot(&program, 3);
    let (bp, sp) = (cyclic.registers[0], cyclic.registers[1]);
    cyclic.stack[(bp - sp) as usize..][..8].copy_from_slice(&bp.to_le_bytes());
    let (names, truncated) = unwound(&program, cyclic);
    assert_eq!(names[..3], ["in_kernel", "leaf", "descend"]);
    assert!(truncated && names.len() <= 1 + 1024, "{names:?}");
}
