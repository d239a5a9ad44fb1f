//! Tracepoint payloads and branch flags, in every form and byte order.

use perfql_perfdata::attr::{field, kind};
use perfql_perfdata::{Branch, Encoder, Endian};
use perfql_tests::synthetic::tracing_data;
use perfql_tests::{Db, Event, Layout, Profile, Scratch, fixtures};

const FORMAT: &str = "name: open\nID: 7\nformat:
\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;
\tfield:short result;\toffset:2;\tsize:2;\tsigned:1;
\tfield:__data_loc char[] path;\toffset:4;\tsize:4;\tsigned:0;
\tfield:char comm[8];\toffset:8;\tsize:8;\tsigned:0;

print fmt: \"result=%d\", REC->result\n";

#[test]
fn tracepoint_fields_follow_the_files_own_format() {
    let scratch = Scratch::new();
    for layout in Layout::all().filter(|layout| layout.compression == perfql_tests::Compression::None) {
        let mut profile =
            Profile::new([Event::new("files:open", kind::TRACEPOINT, 7).sampling(field::RAW), Event::cpu_clock()]);
        profile.features.tracing_data = Some(tracing_data(layout.endian, "files", &[FORMAT]));
        let mut raw = Encoder::new(layout.endian);
        raw.u16(7).u16(-2i16 as u16).u32(7 << 16 | 16).padded(b"cat", 8).bytes(b"/etc/x\0");
        profile.sample(1, 1).fields(|it| it.raw = raw.into_bytes());
        profile.sample(2, 1).event(1);
        let db = Db::open([profile.write_as(scratch.join(layout.name()), layout)]);
        assert_eq!(
            db.lines("SELECT event, fields['path'], fields['comm'], fields['result'], int_fields['result'] + 1 FROM samples ORDER BY time"),
            ["files:open /etc/x cat -2 -1", "cpu-clock NULL NULL NULL NULL"],
            "{layout:?}"
        );
    }
}

#[test]
fn branch_flags_decode_in_both_byte_orders() {
    let scratch = Scratch::new();
    let app = fixtures::app(&scratch);
    let mut profile = Profile::new([Event::cycles().branches()]);
    profile.launch(1, &app);
    let (from, to) = (app.address("parse"), app.address("hash"));
    let flags = [1 | 40_000 << 4 | 4 << 20, 2 | 3 << 4 | 6 << 20, 0, 15 << 20 | 1 << 26];
    profile.sample(1, 1).ip(to).branches(flags.map(|flags| Branch { from, to, flags }));
    for layout in [Layout::FILE, Layout { endian: Endian::Big, ..Layout::FILE }] {
        let db = Db::open([profile.write_as(scratch.join(layout.name()), layout)]);
        assert_eq!(
            db.lines("SELECT depth, mispredicted, cycles, kind FROM branches ORDER BY depth"),
            ["0 true 40000 call", "1 false 3 ret", "2 NULL NULL NULL", "3 NULL NULL fault_data"]
        );
    }
}
