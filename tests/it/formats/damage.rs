//! Files that are cut short, tangled, or of a kind that is not read.

use std::fs;

use perfql_tests::{Scratch, public_formats};
use prost::Message;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::{assert_has, in_folder, json, pprof};

#[track_caller]
fn assert_refused(bytes: impl AsRef<[u8]>, message: &str) {
    let scratch = Scratch::new();
    scratch.write("input", bytes);
    let stderr = in_folder(&scratch, "report input").exits_with(1).stderr;
    assert_has(&stderr, "input: ");
    assert_has(&stderr, message);
}

fn changed(mut file: Value, pointer: &str, value: Value) -> String {
    *file.pointer_mut(pointer).unwrap() = value;
    file.to_string()
}

#[test]
fn damage_is_named_with_its_place() {
    let (whole, mut dangling, mut negative) = (pprof::cpu(3).encode_to_vec(), pprof::cpu(3), pprof::cpu(3));
    dangling.samples[0].location_ids.push(8);
    negative.samples[0].values[1] = -1;
    let timed = perfql_formats::pprof::proto::Profile { time_nanos: 5, ..pprof::cpu(3) }.encode_to_vec();
    let mut gzip = Vec::new();
    pprof::cpu(3).write(&mut gzip).unwrap();
    assert_refused(&whole[..whole.len() - 1], &format!("damaged at byte {}", whole.len() - 3));
    assert_refused(dangling.encode_to_vec(), "damaged at byte 12: there is no location 8");
    assert_refused(negative.encode_to_vec(), "perfql diff");
    assert_refused(timed.repeat(2), "as after `cat`");
    assert_refused(&gzip[..gzip.len() - 20], "it cannot be unpacked further");
    assert_refused(&json::v8().to_string()[..200], "damaged at byte 200");
    assert_refused(changed(json::v8(), "/nodes/3/children", json!([1])), "is its own caller");
    assert_refused(changed(json::v8(), "/samples/0", json!(77)), "there is no node 77");
    assert_refused(changed(json::speedscope(), "/profiles/0/events/3/frame", json!(0)), "event 3 of profile 0 closes");
    assert_refused(changed(json::firefox(), "/shared/stackTable/prefixOffset/1", json!(2)), "stackTable has no entry");
    assert_refused(changed(json::firefox(), "/meta/preprocessedProfileVersion", json!(70)), "has version 70");
    assert_refused(b"FLR\0\0\x02\0\x01", "damaged at byte 8");
    assert_refused(zstd::encode_all(&b"a;b 1\n".repeat(20 << 20)[..], 1).unwrap(), "expands more than 4096 times");
}

#[test]
fn other_files_are_named_for_what_they_are() {
    let files: [(&[u8], &str); 6] = [
        (b"heap profile: 1: 2 [3: 4] @ heap/1048576\n", "pprof -proto"),
        (b"go 1.22 trace\0\0\0", "Go execution trace"),
        (br#"{"traceEvents": []}"#, "open it in Perfetto"),
        (br#"{"head": {}, "samples": []}"#, "V8 heap profile"),
        (b"\x7fELF\x02\x01", "this is a program"),
        (b"main 12\n", "name the file NAME.folded"),
    ];
    files.into_iter().for_each(|(bytes, message)| assert_refused(bytes, message));
}

#[test]
fn a_stack_past_the_limit_keeps_its_innermost_frames() {
    let scratch = Scratch::new();
    scratch.write("deep", format!("{}leaf 1\n", "f;".repeat(200_000)));
    assert_eq!(
        in_folder(&scratch, "deep").query("SELECT calls, truncated, stack[1] FROM stacks").lines(),
        ["4000 true leaf"]
    );
}

/// Reads and converts copies with a few bytes changed. Any outcome but a panic or a hang will do, and some must be read.
fn assert_survives_mutations(original: &[u8], rounds: usize) {
    let mut random = StdRng::seed_from_u64(29);
    let mut read = 0;
    for _ in 0..rounds {
        let mut bytes = original.to_vec();
        for _ in 0..random.random_range(1..4) {
            let (to, from) = (random.random_range(0..bytes.len()), random.random_range(0..bytes.len()));
            bytes[to] = if random.random() { bytes[from] } else { random.random() };
        }
        read += usize::from(perfql_profile::read(&bytes[..], "mutant".as_ref()).is_ok());
    }
    assert!((1..rounds).contains(&read), "{read} of {rounds} were read");
}

#[test]
fn changed_bytes_cause_no_panic() {
    assert_survives_mutations(&pprof::cpu(3).encode_to_vec(), 1000);
    for file in [json::v8(), json::speedscope(), json::firefox()] {
        assert_survives_mutations(file.to_string().as_bytes(), 1000);
    }
}

#[test]
#[ignore = "needs ../shared"]
fn a_jfr_file_that_is_cut_keeps_its_whole_chunks() {
    let (scratch, whole) = (Scratch::new(), fs::read(public_formats("jfrs/profiler-multichunk.jfr")).unwrap());
    let first_chunk = u64::from_be_bytes(whole[8..16].try_into().unwrap()) as usize;
    let samples = |bytes: &[u8]| {
        scratch.write("a.jfr", bytes);
        in_folder(&scratch, "a.jfr").query("SELECT count(*) FROM samples")
    };
    let (first, cut) = (samples(&whole[..first_chunk]), samples(&whole[..first_chunk + 100]));
    assert_eq!(first.lines(), cut.lines());
    assert!(first.warnings.is_empty() && cut.warns_of(&format!("damaged at byte {}", first_chunk + 100)));
    assert!((1..samples(&whole).value()).contains(&first.value::<u64>()));
    assert_survives_mutations(&whole[..first_chunk], 100);
}
