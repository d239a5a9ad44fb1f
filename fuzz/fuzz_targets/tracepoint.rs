//! A tracepoint's format text, a NUL, and a payload to print by it. The first byte gives the byte order.

#![no_main]

use std::hint::black_box;

use perfql_perfdata::Endian;
use perfql_perfdata::tracepoint::Format;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((order, rest)) = bytes.split_first() else { return };
    let mut parts = rest.splitn(2, |&byte| byte == 0);
    let (text, payload) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    let endian = if order & 1 == 0 { Endian::Little } else { Endian::Big };
    let Some(format) = Format::parse("system", &String::from_utf8_lossy(text), endian) else { return };
    for field in &format.fields {
        black_box(field.value(payload));
    }
    assert!(format.print(payload).len() <= (64 << 10) + "...".len());
});
