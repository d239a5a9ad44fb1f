//! Names and unwound stacks of real recordings, against `perf script`.

use std::ffi::CStr;

use perfql_symbols::{ObjectSpec, SymbolOptions, Symbolizer, Unwinder};

use crate::support::*;
use crate::unwinding::Maps;

const PERF: &str = concat!("$(", env!("CARGO_MANIFEST_DIR"), "/../../../shared/tools/install-peer perf)");

/// The type and 64-bit words of each record of a little-endian perf.data file.
fn records(file: &[u8]) -> impl Iterator<Item = (u64, &[[u8; 8]])> {
    let words = file.as_chunks::<8>().0;
    let [start, len] = [5, 6].map(|field| u64::from_le_bytes(words[field]) as usize / 8);
    let mut rest = &words[start..start + len];
    std::iter::from_fn(move || {
        let header = u64::from_le_bytes(*rest.first()?);
        let record = rest.split_off(..(header >> 48) as usize / 8)?;
        Some((header & 0xffff_ffff, &record[1..]))
    })
}

/// The signatures of each sample's frames.
type Stacks = Vec<Vec<String>>;

fn our_stacks(file: &[u8]) -> Stacks {
    const MMAP: u64 = 1;
    const SAMPLE: u64 = 9;
    const MMAP2: u64 = 10;
    /// After ip, pid and tid, time and the chain's length. Registers and the stack follow.
    const CHAIN: usize = 4;
    /// The registers that perf samples on x86-64 leave out four segment registers.
    const REGISTER_MASK: u64 = 0xff_0fff;
    let symbolizer = Symbolizer::new(SymbolOptions::default());
    let (mut maps, mut stacks) = (Maps::default(), Stacks::new());
    let mut unwinder = Unwinder::new("x86_64").unwrap();
    for (kind, body) in records(file) {
        let word = |index: usize| u64::from_le_bytes(body[index]);
        if let MMAP | MMAP2 = kind {
            let name = CStr::from_bytes_until_nul(body[if kind == MMAP { 4 } else { 8 }..].as_flattened())
                .unwrap()
                .to_str()
                .unwrap();
            let (spec, offset) = match (name, name.strip_prefix("[kernel.kallsyms]")) {
                (_, Some(symbol)) => (ObjectSpec::Kernel { reference: Some((symbol.into(), word(3))) }, word(1)),
                ("[vdso]", _) => (ObjectSpec::Vdso { build_id: None }, 0),
                _ => (crate::support::file(name, None), word(3)),
            };
            maps.0.push((word(1)..word(1).saturating_add(word(2)), offset, symbolizer.object(&spec, &this_machine())));
        } else if kind == SAMPLE {
            let registers_at = CHAIN + word(CHAIN - 1) as usize + 1;
            let stack_at = registers_at + REGISTER_MASK.count_ones() as usize + 1;
            let stack = &body[stack_at..].as_flattened()[..word(stack_at + word(stack_at - 1) as usize / 8) as usize];
            let register =
                |number: u32| Some(word(registers_at + (REGISTER_MASK & ((1 << number) - 1)).count_ones() as usize));
            let mut addresses: Vec<u64> =
                (CHAIN..registers_at - 1).map(word).filter(|&address| address < -4095i64 as u64).collect();
            let first_return = addresses.len() + 1;
            unwinder.unwind(&register, stack, &mut |address| maps.find(address), &mut addresses);
            let frame = |(depth, &address): (usize, &u64)| {
                let at = maps.find(address - u64::from(depth >= first_return))?;
                let symbol = at.object.symbol_at(at.offset, None);
                Some(symbol.map_or("[unknown]", |symbol| at.object.signature(symbol)).to_owned())
            };
            stacks.push(addresses.iter().enumerate().filter_map(frame).collect());
        }
    }
    stacks
}

fn assert_equals_perf(build: &str) {
    let scratch = Scratch::new();
    scratch.run(build);
    scratch.run(&format!("{PERF} --buildid-dir $PWD/cache record --no-buildid-mmap --per-thread -m 16M -T -e cpu-clock -c 500000 --call-graph dwarf,16384 -o perf.data ./app"));
    let script = scratch.run(&format!("{PERF} --buildid-dir $PWD/cache script -i perf.data --no-inline -F ip,sym"));
    let frame = |line: &str| line.trim().split_once(' ').map(|(_, name)| name.to_owned());
    let expected: Stacks =
        script.split_terminator("\n\n").map(|stack| stack.lines().filter_map(frame).collect()).collect();
    let found = our_stacks(&scratch.read("perf.data"));
    assert!(found.len() > 100);
    assert_eq!(found.len(), expected.len());

    let different: Vec<_> = found.iter().zip(&expected).filter(|(ours, perfs)| ours != perfs).collect();
    // perf gives up on a few stacks, which must not make the test depend on where samples fall.
    let perf_gave_up = |(ours, perfs): &(&Vec<String>, &Vec<String>)| {
        ours.starts_with(perfs) && ours.last().is_some_and(|name| name == "_start")
    };
    let (unfinished, wrong): (Vec<_>, Vec<_>) = different.into_iter().partition(perf_gave_up);
    assert!(wrong.len() * 100 <= found.len(), "{wrong:?}");
    assert!(unfinished.len() * 20 <= found.len(), "{unfinished:?}");
}

#[test]
#[ignore = "needs perf and root on x86-64"]
fn c_stacks_equal_perf_script() {
    // perf would print the function `a` as `signed char`.
    assert_equals_perf("cc -O2 -Da=compare -fomit-frame-pointer calls.c -o app");
}

#[test]
#[ignore = "needs g++, perf and root on x86-64"]
fn cpp_stacks_equal_perf_script() {
    assert_equals_perf("g++ -O2 containers.cpp -o app");
}

#[test]
#[ignore = "needs perf and root on x86-64"]
fn rust_stacks_equal_perf_script() {
    // perf loses its way in files from lld, which rustc uses by default.
    assert_equals_perf("rustc -O -C link-arg=-fuse-ld=bfd words.rs -o app");
}
