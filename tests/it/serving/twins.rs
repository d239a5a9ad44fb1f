//! A run counts once, however many files hold it.

use std::fs;
use std::os::unix::fs::symlink;

use perfql_tests::flight::Client;
use perfql_tests::{Container, Daemon, Layout, Scratch, fixtures, workspace};

use super::{PERFQL, fleet, profile_of, text};
use crate::perfql;

const TOTAL: &str = "SELECT count(DISTINCT profile), count(*) FROM samples";

fn total(scratch: &Scratch, sources: &str) -> String {
    perfql().dir(scratch).words(sources).query(TOTAL).lines().concat()
}

fn pack(scratch: &Scratch, words: &str) {
    perfql().dir(scratch).arg("pack").words(words).succeeds();
}

#[test]
fn packing_changes_no_total() {
    let of = |container| Layout { container, ..Layout::FILE };
    for layout in [Layout::FILE, of(Container::Pipe), of(Container::Directory)] {
        let scratch = Scratch::new();
        let folder = fleet(&scratch, 2);
        profile_of(10).write_as(folder.join("run.data"), layout);
        fs::create_dir(scratch.join("fleet/small")).unwrap();
        for words in
            ["fleet/run.data", "fleet/run.packed.data", "fleet/2.data -o fleet/x", "fleet/1.data -o fleet/small/y"]
        {
            pack(&scratch, words);
        }
        for sources in ["fleet", "fleet/*", "fleet/**", "old=fleet", "fleet fleet/small", "fleet ./fleet"] {
            assert_eq!(total(&scratch, sources), "3 13", "{sources}");
        }
        assert_eq!(total(&scratch, "fleet/run.data fleet/run.packed.data"), "1 10");
        assert_eq!(total(&scratch, "fleet/run.p*"), "1 10");
        assert_eq!(total(&scratch, "a=fleet/run.data b=fleet/run.packed.data"), "2 20");
    }
}

#[test]
fn the_twin_that_knows_more_stays() {
    let scratch = Scratch::new();
    let whole = fs::read(fixtures::write("timeline", &scratch)).unwrap();
    scratch.write("runs/a.data", &whole);
    pack(&scratch, "runs/a.data");
    fs::remove_file(scratch.join("app")).unwrap();
    let kept =
        |source| perfql().dir(&scratch).arg(source).query("SELECT profile, count(symbol) FROM samples GROUP BY 1");
    assert_eq!(kept("runs").lines(), ["runs/a.packed.data 9"]);

    let long = profile_of(1000).to_bytes(Layout::FILE);
    scratch.write("copied/a.data", &long[..long.len() / 2]);
    pack(&scratch, "copied/a.data");
    scratch.write("copied/a.data", &long);
    assert_eq!(total(&scratch, "copied"), "1 1000");
}

#[test]
fn a_server_counts_a_packed_file_of_an_earlier_run() {
    let scratch = Scratch::new();
    let folder = fleet(&scratch, 1);
    let server = Daemon::start(PERFQL, ["serve", text(&folder)]);
    let mut client = Client::connect(&server.url);
    pack(&scratch, "fleet/1.data");
    assert_eq!(client.lines(TOTAL), ["1 1"]);
    profile_of(20).write(folder.join("1.data"));
    assert_eq!(client.lines(TOTAL), ["2 21"]);
    pack(&scratch, "fleet/1.data -o next");
    fs::rename(scratch.join("next"), folder.join("1.packed.data")).unwrap();
    assert_eq!(client.lines(TOTAL), ["1 20"]);
}

#[test]
fn a_real_recording_has_a_twin_too() {
    let scratch = Scratch::new();
    scratch.write("runs/demo.data", fs::read(workspace().join("demo/demo.data")).unwrap());
    let before = total(&scratch, "runs");
    pack(&scratch, "runs/demo.data");
    assert_eq!(total(&scratch, "runs"), before);
}

#[test]
fn wildcards_pass_over_hidden_folders_and_second_links() {
    let scratch = Scratch::new();
    for (path, samples) in [("fleet/web/a.data", 1), ("fleet/.zfs/a.data", 10), ("archive/b.data", 100)] {
        scratch.write(path, profile_of(samples).to_bytes(Layout::FILE));
    }
    for name in ["latest.data", "stable.data"] {
        symlink(scratch.join("archive/b.data"), scratch.join("fleet/web").join(name)).unwrap();
    }
    for sources in ["fleet/**/*.data", "fleet/*/*.data", "fleet/web/a.data fleet/web/latest.data archive/b.data"] {
        assert_eq!(total(&scratch, sources), "2 101", "{sources}");
    }
    assert_eq!([total(&scratch, "fleet/.zfs/**"), total(&scratch, "fleet/.*/a.data")], ["1 10"; 2]);
}

#[test]
fn two_files_that_a_glob_gave_are_added_up() {
    let scratch = Scratch::new();
    fleet(&scratch, 2);
    let weights = |words: &str| {
        let folded = perfql().dir(&scratch).words("flamegraph --format folded").words(words).succeeds().stdout;
        folded.trim_end().split_once(' ').unwrap().1.to_owned()
    };
    assert_eq!(weights("fleet/1.data fleet/2.data"), "3");
    assert_eq!(weights("--diff fleet/1.data fleet/2.data"), "1 2");
    assert_eq!(weights("old=fleet/1.data new=fleet/2.data"), "1 2");
    assert_eq!(weights("fleet/2.data fleet/1.data"), "2 1");
    pack(&scratch, "fleet/2.data");
    assert_eq!(weights("fleet/2.data fleet/2.packed.data"), "2");
    perfql().dir(&scratch).words("flamegraph --diff fleet").exits_with(2);
}
