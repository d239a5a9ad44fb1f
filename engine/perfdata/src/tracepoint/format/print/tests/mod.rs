mod perf;

use proptest::prelude::*;

use super::expression::MAX_NESTING;
use super::*;
use crate::tracepoint::kernel::Kernel;
use crate::{Encoder, Endian};

const FIELDS: &str = "name: demo\nID: 7\nformat:
\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;
\tfield:short level;\toffset:2;\tsize:2;\tsigned:1;
\tfield:unsigned int flags;\toffset:4;\tsize:4;\tsigned:0;
\tfield:const char * at;\toffset:8;\tsize:8;\tsigned:0;
\tfield:char comm[8];\toffset:16;\tsize:8;\tsigned:0;
\tfield:__data_loc char[] path;\toffset:24;\tsize:4;\tsigned:0;
\tfield:__rel_loc char[] note;\toffset:28;\tsize:4;\tsigned:0;
\tfield:__data_loc u16[] ports;\toffset:32;\tsize:4;\tsigned:0;
\tfield:__data_loc cpumask_t cpus;\toffset:36;\tsize:4;\tsigned:0;
\tfield:__u8 peer[16];\toffset:40;\tsize:16;\tsigned:0;
";
const PAIRS: &str = "level=-3 flags=261 at=0xffffffff81000010 comm=cat path=/a note=hi ports=[80, 443] cpus=[";

fn format(print_format: &str, endian: Endian) -> Format {
    Format::parse("test", &format!("{FIELDS}\nprint fmt: {print_format}\n"), endian).unwrap()
}

fn payload(endian: Endian) -> Vec<u8> {
    let mut out = Encoder::new(endian);
    out.u16(7).u16(-3i16 as u16).u32(0x105).u64(0xffff_ffff_8100_0010).padded(b"cat", 8);
    out.u32(3 << 16 | 68).u32(3 << 16 | 39).u32(4 << 16 | 64).u32(8 << 16 | 56);
    out.u16(2).padded(&[0x1f, 0x90, 10, 0, 0, 1], 14);
    out.u64(1 << 33 | 0b1111).u16(80).u16(443).bytes(b"/a\0hi\0");
    out.into_bytes()
}

fn print(print_format: &str) -> String {
    format(print_format, Endian::Little).print(&payload(Endian::Little))
}

fn assert_prints(cases: &[(&str, &str)]) {
    for endian in [Endian::Little, Endian::Big] {
        for (print_format, expected) in cases {
            assert_eq!(format(print_format, endian).print(&payload(endian)), *expected, "{print_format} {endian:?}");
        }
    }
}

#[test]
fn conversions_are_those_of_printf() {
    assert_prints(&[
        (
            r#""%d %u %hu %hhx %lx %Ld", REC->level, -3, -3, -3, -3L, 1LL << 40"#,
            "-3 4294967293 65533 fd fffffffffffffffd 1099511627776",
        ),
        (
            r#""[%5d|%-5d|%05d|%+d|% d|%.3d|%06.3d|%.0d]", -3, -3, -3, 3, 3, 3, 3, 0"#,
            "[   -3|-3   |-0003|+3| 3|003|   003|]",
        ),
        (r#""%#x %#x %#06X %#o %03o", 255, 0, 255, 8, 8"#, "0xff 0 0X00FF 010 010"),
        (r#""[%5s|%-5s|%.2s|%.*s|%*d]", "a", "a", REC->comm, 1, REC->comm, -3, 1"#, "[    a|a    |ca|c|1  ]"),
        (r#""100%% " "\"%c%c\"\n", 'x', REC->comm[1]"#, "100% \"xa\""),
    ]);
}

#[test]
fn arithmetic_is_that_of_c() {
    assert_prints(&[
        (r#""%d %d %d %d", 1 + 2 * 3, 10 - 3 - 2, 1 << 2 + 1, 6 & 3 | 8 ^ 1"#, "7 5 8 11"),
        (r#""%d %d %d %d", -7 / 2, -7 % 2, -1 < 1U, -1L < 1U"#, "-3 -1 0 1"),
        (r#""%lld %lld %lld %lld", ~0U, ~0, 0xffffffff + 1, 4294967295 + 1"#, "4294967295 -1 0 4294967296"),
        (r#""%d %d %d %d", (u8)REC->flags, (s8)255, (bool)256, (opaque_t)(300)"#, "5 -1 1 300"),
        (r#""%d %d %d", 0 && 1 / 0, 2 || 1 / 0, !!(REC)->flags"#, "0 1 1"),
        (r#""%s %zu", REC->level > 0 ? "up" : REC->level ? "down" : "flat", sizeof(unsigned int)"#, "down 4"),
    ]);
}

#[test]
fn macros_print_strings_names_and_arrays() {
    assert_prints(&[
        (r#""%s %s %d", __get_str(path), __get_rel_str(note), __get_dynamic_array_len(ports)"#, "/a hi 4"),
        (r#""%s", __print_flags(REC->flags, "|", {1, "A"}, {3, "AB"}, {1 << 2, "C"}, {0, ((void *)0)})"#, "A|C|0x100"),
        (r#""%s", __print_flags(REC->flags, "", {ENUM, "A"}, {(ENUM) - 1, "B"}, {4, "C"}, { })"#, "C0x101"),
        (r#""%s %s", __print_symbolic(REC->level, {-3, "low"}), __print_symbolic(-2, {1, "one"})"#, "low 0xfffffffe"),
        (r#""%d", REC->ent.type"#, "7"),
        (r#""%s %s", __print_hex(REC->comm, 3), __print_hex_str(__get_str(path), 99)"#, "63 61 74 2f6100"),
        (
            r#""%s,%s", __print_array(__get_dynamic_array(ports), 1, sizeof(u16)), __print_dynamic_array(ports, 2)"#,
            "{0x50},{0x50,0x1bb}",
        ),
        (r#""%s %s", __get_bitmask(cpus), __get_cpumask(cpus)"#, "00000002,0000000f 0-3,33"),
    ]);
}

#[test]
fn pointers_print_by_their_suffix() {
    assert_prints(&[
        (r#""%p %p %pS", REC->at, 0, (void *)REC->at"#, "0xffffffff81000010 (nil) 0xffffffff81000010"),
        (r#""%pI4 %pM %*phC", REC->comm, REC->comm, 2, REC->comm"#, "99.97.116.0 63:61:74:00:00:00 63:61"),
        (r#""%pISpc %pIS", REC->peer, REC->peer"#, "10.0.0.1:8080 10.0.0.1"),
        (r#""%*pbl %*pb", 8, __get_dynamic_array(cpus), 36, __get_dynamic_array(cpus)"#, "0-3 2,0000000f"),
    ]);
    assert_eq!(
        print(r#""%pI6c %pI6", REC->peer, REC->peer"#),
        "200:1f90:a00:1:: 0200:1f90:0a00:0001:0000:0000:0000:0000"
    );
    assert_eq!(
        print(r#""%pU %pUL", REC->peer, REC->peer"#),
        "02001f90-0a00-0001-0000-000000000000 901F0002-000A-0100-0000-000000000000"
    );
}

#[test]
fn the_recording_kernel_gives_constant_strings_and_the_size_of_a_long() {
    let mut format = format(r#""%s %s %lx", REC->at, REC->flags, -1L"#, Endian::Little);
    format.kernel = Kernel::new(4, b"0xffffffff81000010 : \"Begin\"\n").into();
    assert_eq!(format.print(&payload(Endian::Little)), "Begin 105 ffffffff");
}

#[test]
fn a_kernel_variable_is_unknown_and_never_hides_a_field() {
    assert_eq!(print(r#""%p %u", (struct page *)vmemmap_base + REC->flags, REC->flags"#), "? 261");
    assert!(print(r#""%lu", jiffies - REC->flags"#).starts_with(PAIRS));
}

#[test]
fn what_cannot_be_understood_prints_as_pairs() {
    let cases = [
        "",
        r#""open"#,
        r#""%d""#,
        r#""%""#,
        r#""%n", 1"#,
        r#""%d", REC->absent"#,
        r#""%d", helper(REC->level)"#,
        r#""%d", ({ 1; })"#,
        r#""%d", 1 / 0"#,
        r#""%d", 1 << 64"#,
        r#""%d", REC->comm[8]"#,
        r#""%pI4", REC->at"#,
        r#""%99999999999999999999999999999999999999999d", 1"#,
    ];
    for print_format in cases {
        assert!(print(print_format).starts_with(PAIRS), "{print_format}");
    }
    let cut_short = format(r#""%s", REC->comm"#, Endian::Little).print(&payload(Endian::Little)[..4]);
    assert!(cut_short.starts_with("level=-3 flags=? at=? "), "{cut_short}");
}

#[test]
fn nesting_and_sizes_are_limited() {
    let nested =
        |open: &str, close: &str, depth| print(&format!("\"%d\", {}1{}", open.repeat(depth), close.repeat(depth)));
    assert_eq!(nested("(", ")", MAX_NESTING - 1), "1");
    assert_eq!(nested("1+", "", 20_000), "20001");
    for (open, close) in [("(", ")"), ("!", ""), ("(int)", ""), ("0?0:", ""), ("1?", ":0"), ("REC->comm[", "]")] {
        assert!(nested(open, close, 5_000).starts_with(PAIRS), "{open}");
    }
    assert_eq!(print(r#""%*d%.*d", 2000000000, 1, 2000000000, 1"#).len(), MAX_OUTPUT_SIZE + "...".len());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn any_payload_prints_within_the_limit(bytes in prop::collection::vec(prop_oneof![0..4u8, any::<u8>()], 0..90)) {
        let text = r#""%*s %.*s %pISpc %*pb %d", REC->flags, __get_str(path), REC->level, __get_rel_str(note),
            REC->peer, REC->flags, __get_dynamic_array(cpus), REC->comm[REC->level] << REC->peer[0]"#;
        prop_assert!(format(text, Endian::Big).print(&bytes).len() <= MAX_OUTPUT_SIZE + "...".len());
    }
}
