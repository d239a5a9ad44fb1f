//! Unwinding, against the backtrace that a program takes of itself.

use std::ops::Range;
use std::sync::Arc;

use perfql_symbols::{MAX_UNWIND_DEPTH, Mapped, Object, ObjectSpec, SymbolOptions, Symbolizer, Unwinder};

use crate::support::*;

/// The maps of a process, oldest first.
#[derive(Default)]
pub struct Maps(pub Vec<(Range<u64>, u64, Arc<Object>)>);

impl Maps {
    pub fn find(&self, address: u64) -> Option<Mapped<'_>> {
        let (range, offset, object) = self.0.iter().rfind(|(range, ..)| range.contains(&address))?;
        Some(Mapped { object, offset: address - range.start + offset })
    }
}

struct Snapshot {
    registers: Vec<u64>,
    stack: Vec<u8>,
    maps: Maps,
    /// Without the first entry, which is another place in the same function.
    callers: Vec<u64>,
}

impl Snapshot {
    fn take(scratch: &Scratch, command: &str) -> Self {
        scratch.run(command);
        let symbolizer = Symbolizer::new(SymbolOptions::default());
        let numbers = |name| -> Vec<u64> {
            scratch.read(name).as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)).collect()
        };
        let map = |fields: Vec<&str>| {
            let [range, _, offset, _, _, path] = fields[..] else { return None };
            let (start, end) = range.split_once('-')?;
            Some((number(start)..number(end), number(offset), symbolizer.object(&file(path, None), &this_machine())))
        };
        let maps = Maps(scratch.run("cat maps").lines().map(words).filter_map(map).collect());
        Self {
            registers: numbers("registers"),
            stack: scratch.read("stack"),
            maps,
            callers: numbers("backtrace").split_off(1),
        }
    }

    fn unwind(&self, arch: &str, stack_len: usize) -> (Vec<u64>, bool) {
        let mut addresses = Vec::new();
        let register = |number| self.registers.get(number as usize).copied();
        let mut unwinder = Unwinder::new(arch).unwrap();
        let cut = unwinder.unwind(
            &register,
            &self.stack[..stack_len],
            &mut |address| self.maps.find(address),
            &mut addresses,
        );
        (addresses.split_off(1), cut)
    }

    fn assert_unwinds(&self, arch: &str) {
        assert!(self.callers.len() > 7, "{:x?}", self.callers);
        assert_eq!(self.unwind(arch, self.stack.len()), (self.callers.clone(), false));
    }
}

const ARCH: &str = std::env::consts::ARCH;

#[test]
fn stacks_equal_the_c_librarys_backtrace() {
    let scratch = Scratch::new();
    for flags in ["-O2 -fomit-frame-pointer", "-O0", "-O2 -no-pie"] {
        scratch.run(&format!("cc -DDEPTH=5 snapshot.c -o app {flags}"));
        Snapshot::take(&scratch, "./app").assert_unwinds(ARCH);
        Snapshot::take(&scratch, "./app in-a-signal-handler").assert_unwinds(ARCH);
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn code_without_unwind_tables_or_frame_pointers_skips_no_caller() {
    let scratch = Scratch::new();
    for flags in ["-O2 -fomit-frame-pointer", "-Os -fomit-frame-pointer", "-O0", "-O2 -fstack-protector-all"] {
        // A frame that is both realigned and of variable size is not traced.
        scratch.run(&format!("cc -DDEPTH=5 '-Daligned(bytes)=unused' snapshot.c -o app {flags}"));
        let snapshot = Snapshot::take(&scratch, "./app; objcopy -R .eh_frame -R .eh_frame_hdr app");
        snapshot.assert_unwinds(ARCH);
    }
}

#[test]
#[ignore = "needs gcc-aarch64-linux-gnu and qemu-user"]
fn aarch64_stacks_equal_the_c_librarys_backtrace() {
    let scratch = Scratch::new();
    for flags in ["-O2 -fomit-frame-pointer", "-O0", "-O2 -mbranch-protection=standard"] {
        scratch.run(&format!("aarch64-linux-gnu-gcc -static -DDEPTH=5 snapshot.c -o app {flags}"));
        Snapshot::take(&scratch, "qemu-aarch64 ./app").assert_unwinds("arm64");
        Snapshot::take(&scratch, "qemu-aarch64 ./app in-a-signal-handler").assert_unwinds("aarch64");
    }
}

#[test]
fn debug_frame_serves_from_a_separate_file() {
    let scratch = Scratch::new();
    scratch.run(
        "cc -O2 -fomit-frame-pointer -g -fno-asynchronous-unwind-tables -fno-unwind-tables -DDEPTH=2 snapshot.c -o app",
    );
    scratch.run("objcopy --only-keep-debug app app.dbg; objcopy --strip-all --add-gnu-debuglink=app.dbg app");
    let snapshot = Snapshot::take(&scratch, "./app");
    let (callers, cut) = snapshot.unwind(ARCH, snapshot.stack.len());
    let name = |&address: &u64| snapshot.maps.find(address - 1).and_then(|at| name_at(at.object, at.offset));
    let names: Vec<_> = callers.iter().take(5).map(name).collect();
    assert_eq!((names, cut), (["realigned", "recurse", "recurse", "recurse", "main"].map(Some).to_vec(), false));
}

#[test]
fn short_copies_and_deep_stacks_give_a_true_prefix() {
    let scratch = Scratch::new();
    let snapshot = Snapshot::take(&scratch, "cc -O1 -DDEPTH=2000 snapshot.c -o app; ./app");
    let expected = snapshot.callers[..MAX_UNWIND_DEPTH - 1].to_vec();
    assert_eq!(snapshot.unwind(ARCH, snapshot.stack.len()), (expected, true));
    for stack_len in (0..1000).step_by(37) {
        let (callers, cut) = snapshot.unwind(ARCH, stack_len);
        assert!(cut && snapshot.callers.starts_with(&callers));
    }
}

#[test]
fn generated_code_is_walked_by_frame_pointer_until_a_cycle() {
    const STACK: u64 = 0x7000;
    let object = &load(&ObjectSpec::Jit { pid: 0, jitdump: None }, SymbolOptions::default());
    let frames = [STACK + 16, 0x111, STACK + 32, 0x222, STACK, 0x333];
    let stack: Vec<u8> = frames.iter().flat_map(|word| word.to_le_bytes()).collect();
    let register = |number| Some(if number == 8 { 0x100 } else { STACK });
    let mut addresses = Vec::new();
    let cut = Unwinder::new("x86_64").unwrap().unwind(
        &register,
        &stack,
        &mut |offset| Some(Mapped { object, offset }),
        &mut addresses,
    );
    assert_eq!((addresses, cut), (vec![0x100, 0x111, 0x222, 0x333], true));
}
