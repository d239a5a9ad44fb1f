//! Lines and inlined frames, against addr2line and the marks in the source.

use perfql_symbols::{Object, ProblemKind, SourceLine};

use crate::support::*;

fn marked(mark: &str) -> u32 {
    let source = include_str!("../programs/calls.c");
    source.lines().position(|line| line.contains(mark)).unwrap() as u32 + 1
}

fn place(line: Option<&SourceLine>) -> String {
    line.map_or("??".into(), |line| format!("{}:{}", line.basename(), line.line))
}

/// Some instruction of `outer` must come from `inner`, by way of `middle`.
fn assert_inlines_are_known(object: &Object, outer: &Listed) {
    let frames_at = |offset| -> Vec<_> {
        let frames = object.frames_at(offset, None).into_iter();
        frames
            .map(|frame| {
                (frame.function.map(|name| name.to_string()), frame.line.map(|line| line.line), frame.function_line)
            })
            .collect()
    };
    let expected = ["inner", "middle", "outer"].map(|name| {
        (Some(name.to_string()), Some(marked(&format!("{name}-body"))), Some(marked(&format!("{name}-declared"))))
    });
    let all: Vec<_> = (outer.offset..outer.offset + outer.size).map(frames_at).collect();
    assert!(all.iter().any(|frames| *frames == expected), "{all:?}");
    assert_eq!(object.line_problem(), None);
}

fn assert_equals_addr2line(scratch: &Scratch) {
    let object = scratch.object("app");
    for name in ["outer", "a", "recurse", "main"] {
        let function = scratch.function("app", name);
        let addresses: String = (0..function.size).map(|step| format!(" {:x}", function.address + step)).collect();
        let listing = scratch.run(&format!("addr2line -aisf -e app {addresses}"));
        let answers: Vec<_> = listing.split("0x").skip(1).collect();
        assert_eq!(answers.len() as u64, function.size);
        for (offset, answer) in (function.offset..).zip(answers) {
            let expected: Vec<_> = answer.lines().skip(1).map(|line| words(line)[0]).collect();
            let frames = object.frames_at(offset, None).into_iter();
            let found: Vec<_> =
                frames.flat_map(|frame| [frame.function.unwrap().to_string(), place(frame.line.as_ref())]).collect();
            assert_eq!(found, expected);
            assert_eq!(place(object.line_at(offset, None).as_ref()), expected[1]);
        }
    }
    assert_inlines_are_known(&object, &scratch.function("app", "outer"));
}

#[test]
fn lines_and_inlines_equal_addr2line() {
    for flags in ["-gdwarf-4", "-gdwarf-5", "-g -no-pie", "-g -gz=zlib"] {
        assert_equals_addr2line(&Scratch::with_app(flags));
    }
}

#[test]
#[ignore = "needs binutils 2.40, lld, mold, dwz and GCC's link-time optimizer"]
fn other_toolchains_keep_lines_and_inlines() {
    for flags in [
        "-g -fuse-ld=lld",
        "-g -fuse-ld=mold -no-pie",
        "-g -Wl,--compress-debug-sections=zstd",
        "-g -Wl,--compress-debug-sections=zlib-gnu",
    ] {
        assert_equals_addr2line(&Scratch::with_app(flags));
    }
    for (flags, step) in [("-g -flto -rdynamic", "true"), ("-g", "cp app twin; dwz -m common app twin; test -f common")]
    {
        let scratch = Scratch::with_app(flags);
        scratch.run(step);
        assert_inlines_are_known(&scratch.object("app"), &scratch.function("app", "outer"));
    }
}

#[test]
fn split_units_are_found_and_checked() {
    for version in ["-gdwarf-4", "-gdwarf-5"] {
        let scratch = Scratch::new();
        scratch.run(&format!(
            "mkdir build; cc -O1 {version} -gsplit-dwarf -c calls.c -o build/calls.o; cc build/calls.o -o app"
        ));
        let outer = scratch.function("app", "outer");
        assert_inlines_are_known(&scratch.object("app"), &outer);
        scratch.run("mv build/calls.dwo .");
        assert_inlines_are_known(&scratch.object("app"), &outer);

        scratch.run(&format!("cc -O1 {version} -gsplit-dwarf -Douter=wrong -c calls.c"));
        let object = scratch.object("app");
        let frames = object.frames_at(outer.offset, None);
        assert_eq!((frames.len(), &frames[0].function), (1, &None));
        assert_eq!(frames[0].line.as_ref().unwrap().basename(), "calls.c");
        assert!(object.line_problem().unwrap().reason.contains("calls.dwo"));
    }
}

#[test]
#[ignore = "needs dwp"]
fn packages_replace_split_units() {
    let scratch = Scratch::with_app("-gdwarf-4 -gsplit-dwarf");
    scratch.run("dwp *.dwo -o app.dwp; rm *.dwo");
    assert_inlines_are_known(&scratch.object("app"), &scratch.function("app", "outer"));

    // GNU dwp cannot package DWARF 5, but rustc can.
    scratch.run("rustc -O -g -C dwarf-version=5 -C split-debuginfo=packed words.rs -o words");
    let function =
        scratch.functions("words").into_iter().find(|function| function.name.contains("count_words")).unwrap();
    let frame = scratch.object("words").frames_at(function.offset, None).pop().unwrap();
    assert_eq!((frame.function.as_deref(), frame.function_line), (Some("words::count_words"), Some(5)));
}

#[test]
fn absent_or_damaged_dwarf_leaves_the_names() {
    let scratch = Scratch::with_app("-g");
    scratch.write("junk", [0x55; 300]);
    scratch.run("objcopy --strip-debug app absent; objcopy --update-section .debug_info=junk app damaged");
    let outer = scratch.function("app", "outer").offset;
    for (name, kind) in [("absent", ProblemKind::NoDebugInfo), ("damaged", ProblemKind::Corrupt)] {
        let object = scratch.object(name);
        assert_eq!((object.line_at(outer, None), object.frames_at(outer, None)), (None, Vec::new()));
        assert_eq!(object.line_problem().unwrap().kind, kind);
        assert_eq!((name_at(&object, outer), object.problem()), (Some("outer"), None));
    }
}
