//! Files that are not whole: a clear error, or the whole records and a warning.

use std::fs;
use std::path::Path;

use perfql_engine::{Session, SessionOptions};
use perfql_perfdata::Endian;
use perfql_tests::{Compression, Db, Event, Layout, Profile, Rows, Scratch, block_on, fixtures};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::perfql;

const SAMPLE_SIZE: usize = 56;

/// A hundred samples and nothing else, and where the first one starts.
fn hundred_samples(layout: Layout) -> (Vec<u8>, usize) {
    let mut profile = Profile::new([Event::cpu_clock()]);
    for time in 1..=100 {
        profile.sample(time, 1).ip(time.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 20);
    }
    let bytes = profile.to_bytes(layout);
    let start = if layout == Layout::PIPE { bytes.len() - 100 * SAMPLE_SIZE } else { word(&bytes, 40) };
    (bytes, start)
}

fn word(bytes: &[u8], offset: usize) -> usize {
    Endian::Little.u64(bytes, offset).unwrap() as usize
}

fn count(path: &Path) -> Rows {
    Db::open([path]).query("SELECT count(*) FROM samples")
}

#[track_caller]
fn assert_partial(bytes: &[u8], samples: usize, words: &[&str]) {
    let rows = count(&Scratch::new().write("cut.data", bytes));
    assert_eq!(rows.value::<usize>(), samples);
    assert!(rows.warns_of("cut.data") && words.iter().all(|word| rows.warns_of(word)), "{words:?}: {rows:?}");
}

#[test]
fn a_file_that_cannot_be_read_gets_an_error_that_names_it() {
    let scratch = Scratch::new();
    let whole = hundred_samples(Layout::FILE).0;
    let patched = |offset: usize, value: u64| [&whole[..offset], &value.to_le_bytes(), &whole[offset + 8..]].concat();
    let cases = [
        (Vec::new(), "empty"),
        (b"comm,dso\nls,libc.so\n".to_vec(), "not a profile"),
        (b"\x7fELF\x02\x01\x01\0\0\0\0\0".to_vec(), "this is a program"),
        (b"\x1f\x8b\x08\0\0\0\0\0\0".to_vec(), "cannot be unpacked"),
        (whole[..50].to_vec(), "byte 50"),
        (patched(8, 77), "byte 8"),
        (patched(16, 0), "byte 16"),
        (patched(24, u64::MAX), "byte 24"),
        (patched(40, 1 << 40), "byte 40"),
    ];
    for (bytes, expected) in cases {
        let run = perfql().arg(scratch.write("bad.data", bytes)).args(["-c", "SELECT count(*) FROM samples"]);
        let output = run.exits_with(1);
        assert!(
            output.stderr.contains("bad.data") && output.stderr.contains(expected),
            "{expected}: {}",
            output.stderr
        );
        assert_eq!(output.stdout, "");
    }
    assert!(
        perfql().arg(scratch.join("absent.data")).args(["-c", "SELECT 1"]).exits_with(1).stderr.contains("absent.data")
    );
}

#[test]
fn a_truncated_file_or_pipe_gives_its_whole_records() {
    for layout in [Layout::FILE, Layout::PIPE] {
        let (bytes, start) = hundred_samples(layout);
        for (samples, extra) in [(0, 3), (1, 7), (37, 8), (99, SAMPLE_SIZE - 1)] {
            assert_partial(&bytes[..start + samples * SAMPLE_SIZE + extra], samples, &["truncated"]);
        }
    }
    let (bytes, start) = hundred_samples(Layout::FILE);
    assert_partial(&bytes[..start + 50 * SAMPLE_SIZE], 50, &["truncated"]);
    assert_partial(&bytes[..bytes.len() - 20], 100, &["truncated"]);
}

#[test]
fn the_warning_goes_to_stderr_and_the_answer_to_stdout() {
    let (bytes, start) = hundred_samples(Layout::FILE);
    let scratch = Scratch::new();
    let rows = perfql().arg(scratch.write("cut.data", &bytes[..start + 600])).query("SELECT count(*) FROM samples");
    assert_eq!(rows.value::<usize>(), 600 / SAMPLE_SIZE);
    assert!(rows.warns_of("truncated"), "{rows:?}");
}

#[test]
fn a_truncated_compressed_file_gives_the_records_of_its_whole_chunks() {
    let (bytes, start) = hundred_samples(Layout { compression: Compression::Compressed2, ..Layout::FILE });
    let first_chunk = usize::from(Endian::Little.u16(&bytes, start + 6).unwrap());
    assert_partial(&bytes[..start + first_chunk + 20], 1501 / SAMPLE_SIZE, &["truncated"]);
}

#[test]
fn a_killed_recording_gives_every_whole_sample() {
    for compression in [Compression::None, Compression::Compressed2] {
        let (mut bytes, start) = hundred_samples(Layout { compression, ..Layout::FILE });
        let end = start + word(&bytes, 48);
        bytes[48..56].fill(0);
        let while_finishing = [&bytes[..end], &[0; 112], &bytes[end + 112..]].concat();
        for bytes in [&bytes[..end], &while_finishing, &[&bytes[..end], &bytes[start..start + 20]].concat()] {
            assert_partial(bytes, 100, &["killed"]);
        }
    }
}

#[test]
fn damage_among_the_records_keeps_those_before_it() {
    let (mut bytes, start) = hundred_samples(Layout::FILE);
    let at = start + 60 * SAMPLE_SIZE;
    bytes[at + 6..at + 8].fill(0);
    assert_partial(&bytes, 60, &["damaged", &format!("byte {at}")]);
}

#[test]
fn a_sample_of_an_unknown_event_is_left_out_with_a_warning() {
    let mut profile = Profile::new([Event::cpu_clock(), Event::page_faults()]);
    profile.sample(1, 1);
    profile.sample(2, 1);
    let mut bytes = profile.to_bytes(Layout::FILE);
    let id = word(&bytes, 40) + 8;
    bytes[id] = 77;
    let rows = count(&Scratch::new().write("stray.data", bytes));
    assert_eq!((rows.value::<usize>(), rows.warnings.len()), (1, 1), "{rows:?}");
}

#[test]
fn a_recording_of_no_samples_is_just_empty() {
    let scratch = Scratch::new();
    for layout in Layout::all() {
        let db =
            Db::open([Profile::new([Event::cpu_clock().switches()]).write_as(scratch.join(layout.name()), layout)]);
        let rows = db.query("SELECT symbol, latency, stack FROM samples");
        assert_eq!((rows.rows.len(), rows.warnings), (0, Vec::new()), "{layout:?}");
    }
}

#[test]
fn a_truncated_part_of_a_directory_is_named() {
    let scratch = Scratch::new();
    let layout = Layout { container: perfql_tests::Container::Directory, ..Layout::OUT_OF_ORDER };
    let path = fixtures::timeline(&fixtures::app(&scratch)).write_as(scratch.join("threads.data"), layout);
    let part = fs::read(path.join("data.0")).unwrap();
    fs::write(path.join("data.0"), &part[..part.len() - 1]).unwrap();
    let rows = count(&path);
    assert!(rows.value::<usize>() == 8 && rows.warns_of("data.0"), "{rows:?}");
}

#[test]
fn mutated_profiles_give_an_answer_or_an_error_that_names_the_file() {
    let scratch = Scratch::new();
    let app = fixtures::app(&scratch);
    let profiles = [fixtures::timeline(&app), fixtures::jumps(&app), fixtures::memory(&app)];
    let tables =
        ["samples", "frames", "branches", "switches", "threads", "mappings", "records", "parallelism", "diagnostics"];
    let mut random = StdRng::seed_from_u64(2);
    for round in 0..36 {
        let mut bytes = profiles[round % 3].to_bytes(if round % 2 == 0 { Layout::FILE } else { Layout::PIPE });
        for _ in 0..6 {
            let at = random.random_range(16..bytes.len() - 8);
            match random.random_range(0..3) {
                0 => bytes[at] = random.random(),
                1 => bytes[at / 8 * 8..][..8].fill(0xff),
                _ => bytes[at / 8 * 8..][..8].copy_from_slice(&i64::MAX.to_le_bytes()),
            }
        }
        let db = Db { session: Session::new(SessionOptions::default()).unwrap() };
        let opened = db.session.open(scratch.write(format!("mutant{round}.data"), bytes).to_str().unwrap());
        let read =
            |_| tables.iter().try_for_each(|table| block_on(db.try_query(&format!("SELECT * FROM {table}"))).map(drop));
        if let Err(error) = opened.and_then(read) {
            assert!(error.to_string().contains(&format!("mutant{round}.data")), "round {round}: {error}");
        }
    }
}
