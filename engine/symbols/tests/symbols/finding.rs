//! Which file is used, and which is refused.

use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use perfql_symbols::{ObjectSpec, Origin, ProblemKind, SymbolOptions, Symbolizer};

use crate::support::*;

#[test]
fn a_rebuilt_binary_gives_no_names_until_the_right_one_is_supplied() {
    let scratch = Scratch::with_app("");
    let outer = scratch.function("app", "outer").offset;
    let (app, path) = (scratch.read("app"), scratch.path("app"));
    scratch.run(&format!("cc -O1 calls.c -o app -Wl,--build-id=0x{OTHER_ID}"));
    let spec = file(&path, Some(ID));
    let object = load(&spec, SymbolOptions::default());
    assert_eq!((name_at(&object, outer), problem_kind(&object)), (None, Some(ProblemKind::Mismatch)));
    assert_eq!(object.line_problem(), object.problem());

    let entry = format!(".build-id/{}/{}", &ID[..2], &ID[2..]);
    for (place, options) in [
        (format!("tree{}", path.display()), symfs(scratch.path("tree"))),
        ("flat/app".into(), symfs(scratch.path("flat,flat"))),
        (format!("root/.debug/{entry}/elf"), symfs(scratch.path("root"))),
        (format!("cache/{entry}/elf"), cached_in(scratch.path("cache"))),
        (format!("old/{entry}"), cached_in(scratch.path("old"))),
    ] {
        assert_eq!(name_at(&load(&spec, options.clone()), outer), None);
        scratch.write(&place, &app);
        assert_eq!(name_at(&load(&spec, options), outer), Some("outer"), "{place}");
    }
}

#[test]
fn padded_short_ids_match_files_and_cache_entries() {
    let short = &ID[..32];
    let scratch = Scratch::with_app(&format!("-Wl,--build-id=0x{short}"));
    let outer = scratch.function("app", "outer").offset;
    scratch.write(&format!("cache/.build-id/{}/{}/elf", &short[..2], &short[2..]), scratch.read("app"));
    for (name, options) in [
        ("app", SymbolOptions::default()),
        ("app (deleted)", SymbolOptions::default()),
        ("gone", cached_in(scratch.path("cache"))),
    ] {
        let object = load(&file(scratch.path(name), Some(&format!("{short}00000000"))), options);
        assert_eq!(name_at(&object, outer), Some("outer"), "{name}");
    }
}

#[test]
fn a_file_without_an_id_needs_other_evidence() {
    let scratch = Scratch::with_app("");
    let outer = scratch.function("app", "outer").offset;
    let inode = scratch.path("app").metadata().unwrap().ino();
    let other_arch = Origin { arch: Some("s390x".into()), ..this_machine() };
    let other_release = Origin { os_release: Some("3.4.0".into()), ..Origin::default() };
    let (local, root) = (SymbolOptions::default(), symfs("/".into()));
    for (origin, inode, options, expected) in [
        (this_machine(), inode, &local, None),
        (Origin::default(), 0, &local, None),
        (this_machine(), inode + 1, &local, Some(ProblemKind::Mismatch)),
        (other_arch.clone(), inode, &local, Some(ProblemKind::Mismatch)),
        (another_machine(), inode, &local, Some(ProblemKind::Unverified)),
        (other_release, inode, &local, Some(ProblemKind::Unverified)),
        (another_machine(), inode + 1, &root, None),
        (other_arch, inode, &root, Some(ProblemKind::Mismatch)),
    ] {
        let spec = ObjectSpec::File { path: scratch.path("app"), build_id: None, inode: Some(inode) };
        let object = Symbolizer::new(options.clone()).object(&spec, &origin);
        assert_eq!(problem_kind(&object), expected, "{origin:?} {options:?}");
        assert_eq!(name_at(&object, outer).is_some(), expected.is_none());
    }
}

#[test]
fn a_system_file_is_not_trusted_on_its_path_alone() {
    let is_refused = |origin: Origin| {
        let object = Symbolizer::new(SymbolOptions::default()).object(&file("/bin/sh", None), &origin);
        problem_kind(&object) == Some(ProblemKind::Unverified)
    };
    assert!(is_refused(Origin::default()) && !is_refused(this_machine()));
}

#[test]
fn separate_debug_files_are_found_and_checked() {
    let by_id = format!("usr/lib/debug/.build-id/{}/{}.debug", &ID[..2], &ID[2..]);
    for flags in ["-g", "-g -Wl,--build-id=none"] {
        let scratch = Scratch::with_app(flags);
        let outer = scratch.function("app", "outer").offset;
        scratch.run("objcopy --only-keep-debug app app.dbg; objcopy --strip-all --add-gnu-debuglink=app.dbg app");
        scratch.run(&format!("cc -O1 calls.c -o other -Wl,--build-id=0x{OTHER_ID} -Douter=wrong {flags}"));
        let places =
            ["bin/app.dbg", "bin/.debug/app.dbg", "usr/lib/debug/bin/app.dbg", "usr/lib/debug/bin/app.debug", &by_id];
        for (index, place) in places.iter().enumerate().take(if flags == "-g" { 5 } else { 4 }) {
            scratch.write(&format!("{index}/bin/app"), scratch.read("app"));
            let object = || load(&file("/bin/app", None), symfs(scratch.path(index.to_string())));

            scratch.write(&format!("{index}/{place}"), scratch.read("other"));
            assert_eq!(name_at(&object(), outer), None);
            let problem = object().problem().unwrap();
            assert_eq!(problem.kind, ProblemKind::Stripped);
            assert!(problem.reason.contains("from another build"), "{problem:?}");

            scratch.write(&format!("{index}/{place}"), scratch.read("app.dbg"));
            assert_eq!(name_at(&object(), outer), Some("outer"), "{place}");
            assert_eq!(object().line_at(outer, None).unwrap().basename(), "calls.c");
        }
    }
}

#[test]
fn mini_debug_info_adds_to_exported_symbols() {
    let scratch = Scratch::with_app("-rdynamic");
    let [exported, local] = ["outer", "a"].map(|name| scratch.function("app", name).offset);
    scratch.run("objcopy --only-keep-debug app mini; objcopy -S -K a mini; strip app");
    assert_eq!(name_at(&scratch.object("app"), local), None);
    let mut encoder = lzma_rust2::XzWriter::new(Vec::new(), lzma_rust2::XzOptions::default()).unwrap();
    std::io::Write::write_all(&mut encoder, &scratch.read("mini")).unwrap();
    let packed = encoder.finish().unwrap();
    scratch.write("mini.xz", &packed);
    scratch.write("cut.xz", &packed[..50]);
    scratch.run(
        "objcopy --add-section .gnu_debugdata=mini.xz app good; objcopy --add-section .gnu_debugdata=cut.xz app bad",
    );
    let (good, bad) = (scratch.object("good"), scratch.object("bad"));
    assert_eq!((name_at(&good, exported), name_at(&good, local), good.problem()), (Some("outer"), Some("a"), None));
    assert_eq!((name_at(&bad, exported), problem_kind(&bad)), (Some("outer"), Some(ProblemKind::Corrupt)));
}

#[test]
fn only_regular_files_are_opened() {
    let scratch = Scratch::new();
    scratch.run("mkfifo fifo; mkdir folder");
    for path in [scratch.path("fifo"), scratch.path("folder")] {
        for spec in [file(&path, None), file(&path, Some(ID)), ObjectSpec::Jit { pid: 0, jitdump: Some(path.clone()) }]
        {
            let problem = load(&spec, SymbolOptions::default()).problem().unwrap();
            assert!(problem.reason.contains("not a regular file"), "{problem:?}");
        }
    }
}

#[test]
fn profiles_share_an_object_until_the_last_drops_it() {
    let symbolizer = Symbolizer::new(SymbolOptions::default());
    let first = symbolizer.object(&file("/bin/app", Some(ID)), &this_machine());
    let second = symbolizer.object(&file("/bin/app", Some(ID)), &another_machine());
    assert!(Arc::ptr_eq(&first, &second));
    assert!(!Arc::ptr_eq(&first, &symbolizer.object(&file("/bin/app", Some(OTHER_ID)), &this_machine())));
    let weak = Arc::downgrade(&first);
    drop((first, second));
    assert!(weak.upgrade().is_none());
}

#[test]
fn the_vdso_is_named_only_for_this_machine() {
    let has_clock = |build_id: Option<&str>, origin: Origin| {
        let spec = ObjectSpec::Vdso { build_id: build_id.map(bytes) };
        let object = Symbolizer::new(SymbolOptions::default()).object(&spec, &origin);
        (0..0x4000).any(|offset| name_at(&object, offset).is_some_and(|name| name.ends_with("clock_gettime")))
    };
    assert!(has_clock(None, this_machine()));
    assert!(!has_clock(Some(ID), this_machine()));
    assert!(!has_clock(None, another_machine()));
    assert!(!has_clock(None, Origin::default()));
}
