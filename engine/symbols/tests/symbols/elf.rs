//! Symbol tables and PLTs, against nm and objdump.

use perfql_symbols::{Mapped, Margin, ProblemKind, Unwinder};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::TestRunner;

use crate::support::*;

fn assert_equals_nm(scratch: &Scratch, file: &str) {
    let object = scratch.object(file);
    // mold lists PLT slots as `name$plt`, and `_start` may hold a label.
    let functions = scratch.functions(file);
    assert!(!functions.is_empty());
    for function in functions
        .iter()
        .filter(|function| function.size > 0 && !function.name.contains('$') && function.name != "_start")
    {
        for offset in [function.offset, function.offset + function.size - 1] {
            let symbol = object.symbol_at(offset, None).expect(&function.name);
            assert_eq!(object.name(symbol), function.name);
            assert_eq!(object.range(symbol), function.offset..function.offset + function.size);
        }
    }
    assert_eq!(object.problem(), None);
}

/// Every call that objdump shows going to a PLT slot must find the slot's name there.
fn assert_plt_equals_objdump(scratch: &Scratch, objdump: &str) {
    let object = scratch.object("app");
    let listing = scratch.run(&format!("{objdump} -dF app"));
    let mut names = Vec::new();
    for line in listing.lines().filter(|line| line.contains("\tcall") || line.contains("\tbl\t")) {
        let line = line.replace("$plt", "@plt");
        if let [.., label, "(File", "Offset:", offset] = words(&line)[..]
            && let Some(name) = label.strip_prefix('<').and_then(|label| label.strip_suffix("@plt>"))
        {
            let expected = format!("{name}@plt");
            assert_eq!(name_at(&object, number(offset.trim_end_matches(')'))), Some(&*expected));
            names.push(expected);
        }
    }
    assert!(names.contains(&"qsort@plt".into()), "{names:?}");
}

fn check_builds(flags: &[&str]) {
    for flags in flags {
        let scratch = Scratch::with_app(flags);
        assert_equals_nm(&scratch, "app");
        assert_plt_equals_objdump(&scratch, "objdump");
    }
}

#[test]
fn names_and_ranges_equal_nm() {
    check_builds(&["-fpie -pie", "-no-pie", "-Wl,-z,now", "-Wl,-z,noseparate-code"]);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn branch_tracking_plt_is_named() {
    check_builds(&["-fcf-protection -Wl,-z,ibtplt"]);
}

#[test]
#[ignore = "needs lld and mold"]
fn other_linkers_give_the_same_names() {
    check_builds(&["-fuse-ld=lld -pie", "-fuse-ld=lld -no-pie", "-fuse-ld=mold -pie", "-fuse-ld=mold -no-pie"]);
}

#[test]
#[ignore = "needs gcc-aarch64-linux-gnu"]
fn aarch64_symbols_and_plt_are_named() {
    for flags in ["", "-no-pie -mbranch-protection=standard -Wl,-z,force-bti"] {
        let scratch = Scratch::new();
        scratch.run(&format!("aarch64-linux-gnu-gcc -O1 calls.c -o app {flags}"));
        assert_equals_nm(&scratch, "app");
        assert_plt_equals_objdump(&scratch, "aarch64-linux-gnu-objdump");
    }
}

#[test]
#[ignore = "needs binutils-powerpc-linux-gnu"]
fn both_classes_and_byte_orders_are_read() {
    let scratch = Scratch::new();
    scratch.write("two.s", ".text\n.type f,@function\nf: nop\nnop\n.size f,8\n.type g,@function\ng: nop\n.size g,4\n");
    for (assembler, linker) in
        [("-a32 -mbig", "elf32ppclinux"), ("-a32 -mlittle", "elf32lppclinux"), ("-a64 -mbig", "elf64ppc")]
    {
        scratch.run(&format!(
            "powerpc-linux-gnu-as -g {assembler} two.s -o two.o; powerpc-linux-gnu-ld -m {linker} two.o -o app"
        ));
        assert_equals_nm(&scratch, "app");
        let line = scratch.object("app").line_at(scratch.function("app", "g").offset, None).unwrap();
        assert_eq!((line.basename(), line.line), ("two.s", 7));
    }
}

#[test]
fn aliases_and_unsized_symbols_follow_perfs_rules() {
    let function = |name: &str, binding: &str, size: u32| {
        format!(".{binding} {name}\n.type {name},%function\n.size {name},{size}\n{name}:\n")
    };
    let groups = [
        [function("first", "globl", 16), String::new()],
        [function("weak_and_longer", "weak", 16), function("strong", "local", 16)],
        [function("local_and_longer", "local", 16), function("global", "globl", 16)],
        [function("__underscored", "globl", 16), function("plain", "globl", 16)],
        [function("short", "globl", 4), function("the_longest", "globl", 16)],
        [function("SyS_read", "globl", 16), function("sys_read", "globl", 16)],
        [function("typed", "local", 16), ".globl untyped_label\nuntyped_label:\n".into()],
        [function("unsized_one", "local", 0), function("last", "local", 0)],
        ["label:\n".into(), String::new()],
        [function("outside", "globl", 16), format!(".skip 4\n{}", function("inside", "globl", 4))],
    ];
    let source: String = groups.iter().map(|group| format!(".balign 16\n{}.skip 12\n", group.concat())).collect();
    let scratch = Scratch::new();
    scratch.write("rules.s", format!(".text\n{source}"));
    scratch.run("cc -shared -nostdlib rules.s -o rules.so");
    let (object, first) = (scratch.object("rules.so"), scratch.function("rules.so", "first").offset);
    let names: Vec<_> = (0..10).map(|group| name_at(&object, first + 16 * group + 10).unwrap()).collect();
    assert_eq!(
        names,
        ["first", "strong", "global", "plain", "the_longest", "sys_read", "typed", "last", "label", "outside"]
    );
    assert_eq!(name_at(&object, first + 16 * 9 + 5), Some("inside"));
    assert_eq!(name_at(&object, first + 16 * 10), None);

    for offset in 0..first + 256 {
        let mut margin = Margin::ANY;
        let symbol = object.symbol_around(offset, None, &mut margin);
        let near = offset.saturating_sub(margin.below.min(40))..=offset + margin.above.min(40);
        assert!(near.clone().all(|other| object.symbol_at(other, None) == symbol), "{offset:#x}: {near:x?}");
    }
    let mut margin = Margin::ANY;
    object.symbol_around(first + 3, None, &mut margin);
    assert_eq!(margin, Margin { below: 3, above: 12 });
}

#[test]
#[cfg(target_arch = "x86_64")]
fn return_addresses_are_lowered_only_after_calls() {
    let scratch = Scratch::new();
    let endings = ["call f0", "call *%rax", "call *8(%rsp)", "call *0x1000(%rbx,%rcx,8)", "ret", "jmp *%rax"];
    let function = |(index, ending)| {
        format!(".type f{index},@function\nf{index}: .skip 8,0x90\n{ending}\n.size f{index},.-f{index}\n")
    };
    scratch.write("calls.s", endings.iter().chain(&["ret"]).enumerate().map(function).collect::<String>());
    scratch.run("cc -shared -nostdlib calls.s -o calls.so");
    let object = scratch.object("calls.so");
    for (index, ending) in endings.iter().enumerate() {
        let next = scratch.function("calls.so", &format!("f{}", index + 1)).offset;
        assert_eq!(next - object.call_site(next), u64::from(ending.starts_with("call")), "{ending}");
        assert_eq!(object.call_site(next + 3), next + 2);
    }
}

#[test]
fn damaged_files_are_reported() {
    let scratch = Scratch::with_app("");
    let (app, outer) = (scratch.read("app"), scratch.function("app", "outer").offset);
    for contents in [&[][..], b"#!/bin/sh\n", &app[..40], &app[..app.len() - 100]] {
        scratch.write("damaged", contents);
        let object = scratch.object("damaged");
        assert_eq!((name_at(&object, outer), problem_kind(&object)), (None, Some(ProblemKind::Corrupt)));
        assert!(object.problem().unwrap().reason.contains("damaged"));
    }
}

#[test]
fn random_damage_never_panics() {
    let scratch = Scratch::with_app("-g -Wl,-z,noseparate-code -Wl,-z,norelro");
    let (app, functions) = (scratch.read("app"), scratch.functions("app"));
    let edit = (any::<Index>(), prop_oneof![Just(0), Just(0xff), any::<u8>()], prop_oneof![Just(1), Just(8)]);
    let property = |edits: Vec<(Index, u8, usize)>| {
        let mut damaged = app.clone();
        for (at, byte, len) in edits {
            damaged[at.index(app.len() - len) / len * len..][..len].fill(byte);
        }
        scratch.write("damaged", damaged);
        let object = &scratch.object("damaged");
        let mut unwinder = Unwinder::new(std::env::consts::ARCH).unwrap();
        for offset in functions.iter().map(|function| function.offset + function.size / 2).chain([0, u64::MAX]) {
            if let Some(symbol) = object.symbol_at(offset, None) {
                prop_assert!(object.signature(symbol).len() >= object.name(symbol).len());
                prop_assert!(object.call_site(object.range(symbol).start) <= object.range(symbol).end);
            }
            prop_assert!(object.line_at(offset, None).is_none_or(|line| line.line > 0));
            prop_assert!(object.frames_at(offset, None).len() < 100);
            let mut addresses = Vec::new();
            unwinder.unwind(&|_| Some(offset), &[7; 256], &mut |_| Some(Mapped { object, offset }), &mut addresses);
            prop_assert_eq!(addresses[0], offset);
        }
        Ok(())
    };
    TestRunner::new(seeded(1000)).run(&prop::collection::vec(edit, 1..12), property).unwrap();
}
