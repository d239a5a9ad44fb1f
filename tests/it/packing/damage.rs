//! What goes wrong around kept names costs only the names.

use std::fs;

use perfql_perfdata::PerfFile;
use perfql_perfdata::features::Feature;
use perfql_tests::{Db, Run, Scratch, fixtures};

use super::pack;
use crate::perfql;

const COUNTS: &str = "SELECT count(*) > 0, count(symbol) FROM samples";

#[test]
fn a_damaged_or_newer_section_gives_a_warning_and_no_names() {
    let (scratch, elsewhere) = (Scratch::new(), Scratch::new());
    let packed = pack(&fixtures::calls(&fixtures::app(&scratch)).write(scratch.join("test.data")), &elsewhere);
    drop(scratch);
    let (file, bytes) = (PerfFile::open(&packed).unwrap(), fs::read(&packed).unwrap());
    let (_, section) = file.sections().find(|(feature, _)| *feature == Feature::KEPT_NAMES).unwrap();
    let start = bytes.windows(section.len()).position(|window| window == section).unwrap();
    for (at, words) in
        [(0, "unknown version"), (8, "malformed"), (section.len() / 2, "malformed"), (section.len() - 1, "malformed")]
    {
        let mut changed = bytes.clone();
        changed[start + at] ^= 4;
        let rows = Db::open([elsewhere.write("changed.data", changed)]).query(COUNTS);
        assert!(rows.lines() == ["true 0"] && rows.warns_of("KEPT_NAMES") && rows.warns_of(words), "{at}: {rows:?}");
    }
}

#[test]
fn a_truncated_recording_still_warns_once_it_is_packed() {
    let (scratch, elsewhere) = (Scratch::new(), Scratch::new());
    let bytes = fs::read(fixtures::busy(&fixtures::app(&scratch), 2, 2000).write(scratch.join("whole.data"))).unwrap();
    let packed = pack(&scratch.write("cut.data", &bytes[..bytes.len() / 2]), &elsewhere);
    assert!(Db::open([packed]).query(COUNTS).warns_of("is truncated"));
}

#[test]
fn the_output_is_replaced_only_on_success() {
    let scratch = Scratch::new();
    fixtures::busy(&fixtures::app(&scratch), 2, 2000).write(scratch.join("test.data"));
    let (output, files) = (scratch.write("out.data", "earlier"), || fs::read_dir(&*scratch).unwrap().count());
    let count = files();
    assert!(perfql().dir(&scratch).words("pack app -o out.data").exits_with(1).stderr.contains("not a profile"));
    let script = "ulimit -f 1; exec \"$0\" pack test.data -o out.data";
    let full = Run::new("sh").dir(&scratch).args(["-c", script, env!("CARGO_BIN_EXE_perfql-under-test")]).exits_with(1);
    assert!(full.stderr.contains("make room"), "{}", full.stderr);
    assert_eq!((fs::read(&output).unwrap(), files()), (b"earlier".into(), count));
}

#[test]
fn any_changed_byte_of_the_packed_records_fails_the_query() {
    let (scratch, elsewhere) = (Scratch::new(), Scratch::new());
    let bytes = fs::read(pack(&fixtures::calls(&fixtures::app(&scratch)).write(scratch.join("test.data")), &elsewhere))
        .unwrap();
    let [start, size] = [40, 48].map(|at| usize::from_le_bytes(bytes[at..at + 8].try_into().unwrap()));
    for at in (start..start + size).step_by(size / 7) {
        let mut changed = bytes.clone();
        changed[at] ^= 1;
        assert!(Db::open([elsewhere.write("changed.data", changed)]).error(COUNTS).contains("checksum"), "{at}");
    }
}

#[test]
fn a_file_that_is_cut_inside_its_own_sections_says_what_is_missing() {
    let (scratch, elsewhere) = (Scratch::new(), Scratch::new());
    let bytes = fs::read(pack(&fixtures::calls(&fixtures::app(&scratch)).write(scratch.join("test.data")), &elsewhere))
        .unwrap();
    assert!(Db::open([elsewhere.write("cut.data", &bytes[..bytes.len() - 40])]).query(COUNTS).warns_of("KEPT_NAMES"));
}
