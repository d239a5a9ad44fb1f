//! The names that a profile keeps. The checksum and the compression would stop nearly every input, so this supplies them.

#![no_main]

use std::hint::black_box;
use std::sync::Arc;

use perfql_symbols::{Evidence, KeptObjects, Mapped, ObjectSpec, Origin, SymbolOptions, Symbolizer, Unwinder};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let part = zstd::bulk::compress(bytes, 1).expect("any bytes compress");
    let object = (2..=5).flat_map(|tag| field(tag, &part)).collect::<Vec<u8>>();
    for section in [bytes, &field(1, &object)] {
        KeptObjects::from_bytes(section).into_iter().flat_map(|kept| kept.objects).take(4).for_each(ask);
    }
});

/// A protobuf field of bytes. Its length is a varint of four bytes.
fn field(tag: u8, bytes: &[u8]) -> Vec<u8> {
    let length = [0, 7, 14, 21].map(|shift| (bytes.len() >> shift) as u8 & 0x7f | u8::from(shift < 21) << 7);
    [&[tag << 3 | 2], &length[..], bytes].concat()
}

fn ask(kept: perfql_symbols::KeptObject) {
    let spec = ObjectSpec::Named { name: "live".into(), size: 1 };
    let symbolizer = Symbolizer::new(SymbolOptions::default());
    let object = symbolizer.kept_object(&spec, &Origin::default(), &Evidence::default(), Arc::new(kept));
    let mut unwinder = Unwinder::new("x86_64").expect("a known architecture");
    for (offset, time) in [(0, None), (1, Some(1)), (8, Some(0)), (100, None), (u64::MAX, Some(u64::MAX))] {
        if let Some(symbol) = object.symbol_at(offset, time) {
            black_box((object.name(symbol), object.signature(symbol), object.range(symbol), object.code(symbol)));
        }
        black_box((object.call_site(offset), object.line_at(offset, time), object.frames_at(offset, time)));
        let mut find = |_| Some(Mapped { object: &object, offset });
        black_box(unwinder.unwind(&|number| Some(number.into()), &[1; 64], &mut find, &mut Vec::new()));
    }
    black_box((object.problem(), object.line_problem()));
}
