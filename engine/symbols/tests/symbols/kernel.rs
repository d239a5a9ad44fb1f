//! kallsyms, vmlinux and modules.

use std::fs;
use std::io::Write;
use std::sync::Arc;

use perfql_symbols::{Object, ObjectSpec, Origin, ProblemKind, SymbolOptions, Symbolizer};

use crate::support::*;

const TEXT: u64 = 0xffff_ffff_8100_0000;
const SLID: u64 = TEXT + 0x20_0000;
const MODULE: u64 = 0xffff_ffff_c000_0000;
const KALLSYMS: &str = "\
ffffffff81000000 T _text
ffffffff81000000 T startup_64
ffffffff81000100 t schedule
ffffffff81000180 t .Llabel
ffffffff81000200 R table
ffffffff81000300 D jiffies
ffffffffc0001040 t snd_close\t[snd]
ffffffffc0000000 T snd_open\t[snd]
ffffffffc0008000 t usb_probe\t[usb]
";

fn kernel_at(address: u64) -> ObjectSpec {
    ObjectSpec::Kernel { reference: Some(("_text".into(), address)) }
}

fn with_kallsyms(scratch: &Scratch, text: impl AsRef<[u8]>) -> SymbolOptions {
    SymbolOptions { kallsyms: Some(scratch.write("kallsyms", text)), ..SymbolOptions::default() }
}

fn of_kernel(id: &str, spec: &ObjectSpec, options: SymbolOptions) -> Arc<Object> {
    let origin = Origin { kernel_build_id: Some(bytes(id)), ..this_machine() };
    Symbolizer::new(options).object(spec, &origin)
}

#[test]
fn kallsyms_is_shifted_by_the_reference_however_it_was_saved() {
    let scratch = Scratch::new();
    let untidy = format!("\u{feff}{}", KALLSYMS.replace('\n', " \r\n\r\n  "));
    let utf16: Vec<u8> = untidy.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let only_cr = KALLSYMS.replace('\n', "\r");
    for text in [KALLSYMS, &untidy, KALLSYMS.trim_end(), &only_cr].map(str::as_bytes).into_iter().chain([&utf16[..]]) {
        let object = load(&kernel_at(SLID), with_kallsyms(&scratch, text));
        let names = [0, 0x100, 0x2ff, 0x1fff, 0x2000].map(|step| name_at(&object, SLID + step));
        assert_eq!(names, [Some("startup_64"), Some("schedule"), Some("schedule"), Some("jiffies"), None]);
        assert_eq!(object.range(object.symbol_at(SLID + 0x100, None).unwrap()), SLID + 0x100..SLID + 0x300);
        assert_eq!((name_at(&object, SLID - 1), object.problem()), (None, None));
    }
}

#[test]
fn useless_kallsyms_is_explained() {
    let scratch = Scratch::new();
    for (text, kind, cause) in [
        (&b"0000000000000000 T _text\n0000000000000000 t schedule\n"[..], ProblemKind::Restricted, "zero"),
        (b"ffffffff81000000 T schedule\n", ProblemKind::Mismatch, "lacks _text"),
        (b"", ProblemKind::Corrupt, "no kernel symbols"),
    ] {
        let object = load(&kernel_at(TEXT), with_kallsyms(&scratch, text));
        let problem = object.problem().unwrap();
        assert_eq!((name_at(&object, TEXT), problem.kind), (None, kind));
        assert!(problem.reason.contains(cause), "{problem:?}");
    }
}

#[test]
fn modules_are_named_only_where_they_were_loaded() {
    let scratch = Scratch::new();
    let module = |start| {
        let spec = ObjectSpec::Module { name: "[snd]".into(), path: None, build_id: None, start };
        load(&spec, with_kallsyms(&scratch, KALLSYMS))
    };
    let loaded = module(MODULE);
    assert_eq!([0, 0x1040, 0x8000].map(|offset| name_at(&loaded, offset)), [Some("snd_open"), Some("snd_close"), None]);
    assert_eq!(name_at(&module(MODULE + 0x1000), 0x40), None);
}

#[test]
fn the_saved_kallsyms_of_a_build_id_is_used() {
    let scratch = Scratch::new();
    scratch.write(&format!("cache/[kernel.kallsyms]/{ID}/kallsyms"), KALLSYMS);
    let object = |id| of_kernel(id, &kernel_at(SLID), cached_in(scratch.path("cache")));
    assert_eq!(name_at(&object(ID), SLID + 0x100), Some("schedule"));
    assert_eq!(name_at(&object(OTHER_ID), SLID + 0x100), None);
}

#[test]
fn vmlinux_gives_names_and_lines_if_its_id_matches() {
    let scratch = Scratch::with_app("-g -no-pie -Wl,--defsym=_text=_start");
    let outer = scratch.function("app", "outer").address;
    let text = number(words(&scratch.run("nm app | grep ' _text$'"))[0]);
    let given = SymbolOptions { vmlinux: Some(scratch.path("app")), ..SymbolOptions::default() };
    scratch.write(&format!("root/boot/vmlinux-{}", this_machine().os_release.unwrap()), scratch.read("app"));
    for options in [given, symfs(scratch.path("root"))] {
        let object = of_kernel(ID, &kernel_at(SLID), options.clone());
        assert_eq!(name_at(&object, outer - text + SLID), Some("outer"));
        assert_eq!(object.line_at(outer - text + SLID, None).unwrap().basename(), "calls.c");
        assert_eq!(name_at(&of_kernel(OTHER_ID, &kernel_at(SLID), options), outer - text + SLID), None);
    }
}

#[test]
fn module_files_give_names_and_lines() {
    let scratch = Scratch::new();
    // A final link places the sections as the kernel would, one after another.
    scratch.run(&format!(
        "cc -O1 -g -ffunction-sections -c calls.c
         ld -r --unique='.text.*' --build-id=0x{ID} calls.o -o calls.ko
         echo 'SECTIONS {{ .text 0 : {{ *(.text .text.*) }} }}' > layout
         ld -T layout --unresolved-symbols=ignore-all calls.ko -o placed"
    ));
    let module = scratch.read("calls.ko");
    scratch.write("calls.ko.zst", zstd::encode_all(&module[..], 1).unwrap());
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(&module).unwrap();
    scratch.write("calls.ko.gz", gzip.finish().unwrap());
    for name in ["calls.ko", "calls.ko.zst", "calls.ko.gz"] {
        let spec = ObjectSpec::Module {
            name: "[calls]".into(),
            path: Some(scratch.path(name)),
            build_id: Some(bytes(ID)),
            start: MODULE,
        };
        let object = load(&spec, SymbolOptions::default());
        for function in ["outer", "a", "recurse", "main"] {
            let address = scratch.function("placed", function).address;
            assert_eq!(name_at(&object, address), Some(function));
            assert_eq!(object.frames_at(address, None).last().unwrap().function.as_deref(), Some(function));
        }
    }
}

#[test]
#[ignore = "needs root, to see addresses in /proc/kallsyms"]
fn the_live_list_is_used_only_for_this_machine() {
    let live = fs::read_to_string("/proc/kallsyms").unwrap();
    let lines: Vec<_> = live.lines().map(words).filter(|fields| fields.len() == 3).collect();
    let address = |name| number(lines.iter().find(|fields| fields[2] == name).unwrap()[0]);
    let spec = |address| ObjectSpec::Kernel { reference: Some(("_stext".into(), address)) };
    let (text, schedule) = (address("_stext"), address("schedule"));
    let object =
        |origin: Origin, slide: u64| Symbolizer::new(SymbolOptions::default()).object(&spec(text + slide), &origin);
    let is_named = |origin, slide| name_at(&object(origin, slide), schedule + slide + 1) == Some("schedule");
    assert!(is_named(this_machine(), 0) && is_named(this_machine(), 0x20_0000) && is_named(Origin::default(), 0));
    assert!(!is_named(another_machine(), 0) && !is_named(Origin::default(), 0x20_0000));
    assert!(!is_named(Origin { kernel_build_id: Some(bytes(ID)), ..this_machine() }, 0));

    // Reading in two parts must give what reading a copy at once does.
    let scratch = Scratch::new();
    let (in_parts, at_once) = (object(this_machine(), 0), load(&spec(text), with_kallsyms(&scratch, &live)));
    for address in lines.iter().map(|fields| number(fields[0])) {
        assert_eq!(name_at(&in_parts, address), name_at(&at_once, address));
    }
}

#[test]
fn a_symbol_at_the_top_of_memory_covers_only_its_range() {
    let (table, _) = perfql_symbols::parse_kallsyms(b"fffffffffffffff0 T top\n".to_vec(), None);
    let top = table.symbol_at(u64::MAX - 1).unwrap();
    assert_eq!((table.range(top), table.symbol_at(u64::MAX)), (u64::MAX - 15..u64::MAX, None));
}
