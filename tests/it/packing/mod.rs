//! Profiles that carry their own names: packed, freshly recorded, or simpleperf's.

mod damage;
mod recordings;
mod replacing;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use perfql_tests::synthetic::Layout;
use perfql_tests::{Db, Scratch, block_on, corpus_files, fixtures, perf, workspace};

use crate::perfql;

/// The sorted rows of each table, or of each table and report.
type Answers = BTreeMap<String, Vec<String>>;

/// Leaves out what describes the file and not the run: `seq`, ids, raw records and the header's own bytes.
/// Also leaves out the code of functions without samples, which a packed file does not keep.
fn answers(profile: &Path, with_reports: bool) -> Answers {
    let db = Db::open([profile]);
    let tables = db.session.tables().iter().map(|table| table.name.clone()).collect_vec();
    let is_of_the_run = |name: &String| {
        !name.starts_with("host.")
            && !["records", "features", "_thread_path", "_caller_instructions"].contains(&&**name)
    };
    let reports =
        db.session.table_functions().reports().all().keys().map(|name| format!("reports.{name}")).collect_vec();
    let rows_of = |name: &str| {
        let sql = format!("SELECT * FROM {name}");
        let rows = match block_on(db.try_query(&sql)) {
            Ok(rows) => rows,
            // Some reports need arguments, or two profiles.
            Err(error) if name.starts_with("reports.") => return vec![error.to_string()],
            Err(error) => panic!("{name}: {error}"),
        };
        let is_kept = |column: &str| {
            let is_of_the_file = name == "profiles" && ["path", "form", "cmdline"].contains(&column);
            // Kept names are demangled.
            !(is_of_the_file || ["mangled", "seq", "_id", "_ids"].iter().any(|ending| column.ends_with(ending)))
        };
        let cells =
            |row: &Vec<String>| row.iter().zip(&rows.columns).filter(|it| is_kept(it.1)).map(|it| it.0).join("|");
        let folder = profile.parent().unwrap().to_str().unwrap();
        let without_path = |row: String| if name == "reports.summary" { row.replace(folder, "") } else { row };
        // Which stacks are checked follows the file's layout.
        let without_probe = |row: String| row.split_inclusive("|broken_stacks|").next().unwrap_or_default().to_owned();
        rows.rows.iter().map(cells).map(without_path).map(without_probe).sorted().collect()
    };
    let names = tables.into_iter().filter(is_of_the_run).chain(reports.into_iter().filter(|_| with_reports));
    names.map(|name| (name.clone(), rows_of(&name))).collect()
}

#[track_caller]
fn assert_same_answers(before: &Answers, after: &Answers, context: impl std::fmt::Debug) {
    assert!(before.len() > 15 && !before["samples"].is_empty(), "{context:?}");
    for (table, rows) in before {
        let difference =
            rows.iter().zip_longest(&after[table]).find(|pair| pair.as_ref().both().is_none_or(|(a, b)| a != b));
        assert_eq!(difference, None, "{context:?}: {table}");
    }
}

/// The packed file has the same name in a folder of its own, so that it opens under the same name.
fn pack(profile: &Path, folder: &Scratch) -> PathBuf {
    let packed = folder.join(profile.file_name().unwrap());
    perfql().arg("pack").arg(profile).arg("-o").arg(&packed).succeeds();
    packed
}

#[test]
fn every_kind_of_synthetic_profile_gives_the_same_answers_without_its_binary() {
    let kinds = [fixtures::calls, fixtures::timeline, fixtures::two_events, fixtures::jumps, fixtures::memory];
    for (number, kind) in kinds.into_iter().enumerate() {
        let (scratch, elsewhere) = (Scratch::new(), Scratch::new());
        let app = fixtures::app(&scratch);
        let profile = kind(&app).write(scratch.join("test.data"));
        let (before, packed) = (answers(&profile, number == 0), pack(&profile, &elsewhere));
        assert!(Db::open([&profile]).count("SELECT count(symbol) FROM samples") > 0);
        drop(scratch);
        assert_same_answers(&before, &answers(&packed, number == 0), number);
    }
}

#[test]
fn every_form_packs_and_a_packed_file_packs_again() {
    let (scratch, sql) = (Scratch::new(), "SELECT time, comm, symbol, srcline, stack FROM samples ORDER BY time");
    let app = fixtures::app(&scratch);
    let profiles =
        Layout::all().map(|layout| fixtures::calls(&app).write_as(scratch.join(layout.name()), layout)).collect_vec();
    let (expected, elsewhere) = (Db::open([&profiles[0]]).lines(sql), Scratch::new());
    let packed = profiles.iter().map(|profile| pack(profile, &elsewhere)).collect_vec();
    drop(scratch);
    for packed in packed {
        assert_eq!(Db::open([pack(&packed, &elsewhere)]).lines(sql), expected, "{packed:?}");
    }
}

#[test]
fn names_that_were_missing_when_it_was_packed_can_still_be_supplied() {
    let (scratch, elsewhere) = (Scratch::new(), Scratch::new());
    let app = fixtures::app(&scratch);
    let (profile, hidden) = (fixtures::calls(&app).write(scratch.join("test.data")), scratch.join("hidden"));
    let named = "SELECT count(symbol), count(srcline) FROM samples";
    let expected = Db::open([&profile]).lines(named);
    fs::rename(&app.path, &hidden).unwrap();
    let stderr = perfql().dir(&scratch).words("pack test.data").succeeds().stderr;
    assert!(stderr.contains("app lacks symbols") && stderr.contains("test.packed.data"), "{stderr}");
    let packed = pack(&profile, &elsewhere);
    assert!(Db::open([&packed]).query(named).warns_of("app lacks symbols"));
    fs::rename(&hidden, &app.path).unwrap();
    assert_eq!(Db::open([&packed]).lines(named), expected);
}

/// The files of the corpus that perf 7.3 fails on even before they are packed.
const PERF_SCRIPT_REFUSES: [&str; 2] = ["perf.data.armv7.perf_3.14-3.8", "perf.data.piped.header_features-4.16"];

#[test]
#[ignore = "needs perf and the corpus"]
fn the_corpus_gives_the_same_answers_and_perf_still_reads_it() {
    for profile in corpus_files() {
        let scratch = Scratch::new();
        let packed = pack(&profile, &scratch);
        assert_same_answers(&answers(&profile, false), &answers(&packed, false), &profile);
        let script = |path: &Path| perf::command().words("script -f -G --no-itrace -F tid,ip -i").arg(path).output();
        let (before, after) = (script(&profile), script(&packed));
        let is_refused = PERF_SCRIPT_REFUSES.iter().any(|name| profile.ends_with(name));
        assert_eq!(before.code != Some(0), is_refused, "{profile:?}: {}", before.stderr);
        assert!(is_refused || after.code == Some(0) && before.stdout == after.stdout, "{profile:?}: {}", after.stderr);
    }
}

#[test]
#[ignore = "needs the shared files"]
fn simpleperfs_files_have_the_names_that_they_carry() {
    let open = |name: &str| Db::open([workspace().join(format!("../shared/simpleperf/perf_with_{name}.data"))]);
    let (old, new, traced) = (open("symbols"), open("add_counter"), open("tracepoint_event"));
    assert_eq!(
        old.lines("SELECT DISTINCT signature FROM samples WHERE dso = 't2' ORDER BY 1"),
        ["func2(int, int)", "main"]
    );
    assert_eq!(old.count("SELECT count(*) FROM samples"), 935);
    assert!(new.lines("SELECT DISTINCT symbol FROM samples").contains(&"_dl_addr".into()));
    assert_eq!(traced.lines("SELECT count(*), count(symbol) FROM samples"), ["45 45"]);
    assert!(traced.count("SELECT count(fields['next_pid']) FROM samples") > 0);
    assert_eq!(traced.count("SELECT count(*) FROM diagnostics WHERE kind IN ('damaged', 'truncated')"), 0);
}
