//! Folders and globs of many profiles.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;

use itertools::iproduct;
use perfql_tests::flight::Client;
use perfql_tests::{Container, Daemon, Layout, Run, Scratch, fixtures};

use super::{PERFQL, fleet, profile_of, text};
use crate::perfql;

const TOTAL: &str = "SELECT count(DISTINCT profile), sum(period) FROM samples";

#[test]
fn thousands_of_profiles_need_few_files_and_stay_open_only_while_memory_lasts() {
    let scratch = Scratch::new();
    let (folder, one) = (fleet(&scratch, 0), profile_of(3).write(scratch.join("one")));
    (0..2000).for_each(|number| fs::hard_link(&one, folder.join(format!("{number}.data"))).unwrap());
    let few_files = Run::new("sh").args(["-c", r#"ulimit -n 32 && exec "$0" "$@""#, PERFQL, text(&folder)]);
    assert_eq!(few_files.query(TOTAL).lines(), ["2000 6000"]);

    let server = Daemon::start(PERFQL, ["serve", text(&folder), "--partitions", "2"]);
    let mut client = Client::connect(&server.url);
    let open = || server.mapped_files().iter().filter(|path| path.ends_with(".data")).count();
    assert_eq!(open(), 0);
    assert_eq!(client.lines("SELECT count(*) FROM samples WHERE profile LIKE '%/17_.data'"), ["30"]);
    assert_eq!(open(), 10);
    assert_eq!(client.lines(TOTAL), ["2000 6000"]);
    assert_eq!(open(), 2000);

    let server = Daemon::start(PERFQL, ["serve", text(&folder), "--partitions", "2", "--memory-limit", "4M"]);
    assert_eq!(Client::connect(&server.url).lines(TOTAL), ["2000 6000"]);
    assert_eq!(server.mapped_files().iter().filter(|path| path.ends_with(".data")).count(), 32);
}

#[test]
fn a_file_that_is_no_profile_is_named_and_skipped_unless_strict() {
    let scratch = Scratch::new();
    let folder = fleet(&scratch, 3);
    scratch.write("fleet/notes.txt", "these are not the samples you are looking for");
    scratch.write("fleet/empty.data", "");
    for source in [folder.clone(), folder.join("*")] {
        let rows = perfql().arg(&source).query(TOTAL);
        assert_eq!((rows.lines(), rows.warnings.len()), (vec!["3 6".into()], 2), "{rows:?}");
        assert!(["notes.txt", "empty.data", "--strict"].iter().all(|word| rows.warns_of(word)));
        let strict = || perfql().arg(&source).arg("--strict");
        let failed = strict().args(["-c", &format!("{TOTAL} WHERE profile LIKE '%t'")]).exits_with(1);
        assert!(failed.stderr.contains("notes.txt") && failed.stdout.is_empty());
        // A filter keeps the bad files from being opened at all.
        let filtered = strict().query(&format!("{TOTAL} WHERE profile ~ '[23].data$' AND event_name = 'cpu-clock'"));
        assert_eq!((filtered.lines(), filtered.warnings), (vec!["2 5".into()], vec![]));
    }
    assert!(
        perfql().arg(folder.join("*.perf")).args(["-c", TOTAL]).exits_with(1).stderr.contains("no profile is there")
    );
}

#[test]
fn a_profile_that_cannot_be_read_fails_the_query_unless_it_may_be_skipped() {
    let header = &profile_of(5).to_bytes(Layout::FILE)[..50];
    for (name, content) in [("cut.data", Some(header)), ("zipped.data.gz", Some(b"\x1f\x8b\x08")), ("gone.data", None)]
    {
        let scratch = Scratch::new();
        let folder = fleet(&scratch, 3);
        match content {
            Some(content) => fs::write(folder.join(name), content).unwrap(),
            None => symlink("nowhere", folder.join(name)).unwrap(),
        }
        let worker = Daemon::start(PERFQL, ["worker", "--root", text(&folder)]);
        let filters = ["", "WHERE event_name = 'cpu-clock'", "WHERE label(profile, 'host') IS NULL"];
        for (flags, filter) in iproduct!([&[][..], &["--workers", &worker.url]], filters) {
            let (run, sql) = (|| perfql().arg(&folder).args(flags), format!("{TOTAL} {filter}"));
            let failed = run().args(["-c", &sql]).exits_with(1);
            assert!(failed.stderr.contains(name) && failed.stdout.is_empty(), "{failed:?}");
            let rows = run().arg("--skip-unreadable").query(&sql);
            assert!(rows.lines() == ["3 6"] && rows.warns_of(name), "{rows:?}");
        }
    }
}

#[test]
fn listings_count_each_recording_once() {
    let scratch = Scratch::new();
    let folder = fleet(&scratch, 1);
    profile_of(10).write_as(folder.join("threads"), Layout { container: Container::Directory, ..Layout::FILE });
    profile_of(100).write(folder.join(".being-copied"));
    fs::create_dir(folder.join("deep")).unwrap();
    profile_of(1000).write(folder.join("deep/down.data"));
    fs::create_dir(folder.join(OsStr::from_bytes(b"not-utf-8-\xff"))).unwrap();
    for (source, total) in [("fleet", "2 11"), ("fleet/*", "2 11"), ("fleet/**/*", "3 1011"), ("fleet/.b*", "1 100")] {
        let rows = perfql().dir(&scratch).arg(source).query(TOTAL);
        assert_eq!((rows.lines(), rows.warnings), (vec![total.into()], vec![]), "{source}");
    }
    assert_eq!(perfql().dir(&scratch).words("fleet fleet/1.data fleet/*.data").query(TOTAL).lines(), ["2 11"]);
}

#[test]
fn paths_are_read_as_fleets_really_have_them() {
    let scratch = Scratch::new();
    let paths: [&[u8]; 6] =
        [b"host=a/p.data", b"host=b/p.data", b"other/p.data", b"runs/one/p.data", b"odd/a\xff.data", b"odd/a\xfe.data"];
    for (path, samples) in paths.into_iter().zip([1, 2, 4, 8, 16, 32]) {
        let path = scratch.join(OsStr::from_bytes(path));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        profile_of(samples).write(path);
    }
    symlink("one", scratch.join("runs/latest")).unwrap();
    symlink(".", scratch.join("runs/self")).unwrap();
    let run = || perfql().dir(&scratch);
    for (source, total) in [
        ("host=*/p.data", "2 3"),
        ("old=host=*/p.data", "2 3"),
        ("old=o*/p.data", "1 4"),
        ("runs/**/*.data", "1 8"),
        ("runs/**", "1 8"),
        ("runs/*/p.data", "1 8"),
        ("runs/l*/p.data", "1 8"),
        ("odd", "2 48"),
        ("odd/*.data", "2 48"),
        (r"odd/a\xff.data", "1 16"),
    ] {
        assert_eq!(run().arg(source).query(TOTAL).lines(), [total], "{source}");
    }
    assert!(
        run().args(["host=*/none.data", "-c", TOTAL]).exits_with(1).stderr.contains("host=*/none.data: no profile")
    );
    assert!(run().args(["runs/", "-c", TOTAL]).exits_with(1).stderr.contains("give 'runs/**/*.data'"));

    let expanded = paths.map(OsStr::from_bytes);
    assert_eq!(run().args(expanded).query(TOTAL).lines(), ["6 63"]);
    for command in ["flamegraph --format folded", "report --pooled"] {
        let quoted = run().words(command).arg("**/*.data").succeeds().stdout;
        assert_eq!(run().words(command).args(expanded).succeeds().stdout, quoted);
    }
    assert!(run().arg("diff").args(&expanded[..3]).exits_with(2).stderr.contains("put the glob in quotes"));
}

#[test]
fn profiles_of_one_build_share_its_symbols() {
    let scratch = Scratch::new();
    let (folder, app) = (fleet(&scratch, 0), fixtures::app(&scratch));
    for host in 0..100 {
        let mut profile = fixtures::timeline(&app);
        profile.features.hostname = Some(format!("host{host}"));
        profile.write(folder.join(format!("{host}.data")));
    }
    let server = Daemon::start(PERFQL, ["serve", text(&folder)]);
    let mut client = Client::connect(&server.url);
    assert_eq!(client.lines("SELECT count(*) FROM samples WHERE symbol = 'parse' AND profile LIKE '%/0.data'"), ["4"]);
    // The others can now have names only from what was read for the first.
    fs::remove_file(scratch.join("app")).unwrap();
    assert_eq!(client.lines("SELECT count(*) FROM samples WHERE symbol = 'parse'"), ["400"]);
}
