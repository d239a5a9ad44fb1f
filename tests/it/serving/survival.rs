//! What a query or a file does fails that query, and no more.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

use futures::TryStreamExt;
use perfql_engine::SessionOptions;
use perfql_tests::flight::Client;
use perfql_tests::{Container, Daemon, Db, Layout, Program, Run, Scratch, block_on, eventually, fixtures};
use rustix::process::{Pid, Signal, kill_process};
use tonic::Code;

use super::{ENDLESS, PERFQL, fleet, profile_of, serve, text};
use crate::perfql;

/// Its scan is a few rows ahead of its reader.
fn slow_session(path: &Path) -> Db {
    Db::with(SessionOptions { partitions: Some(1), batch_size: Some(4), ..Default::default() }, [path])
}

#[test]
fn a_profile_that_changes_under_a_query_fails_it_and_gives_no_false_row() {
    let longer = profile_of(9000).to_bytes(Layout::FILE).into_iter().map(|byte| !byte).collect::<Vec<_>>();
    type Change<'a> = &'a dyn Fn(&File, u64);
    let changes: [Change; 4] = [
        &|file, _| file.set_len(0).unwrap(),
        &|file, length| file.set_len(length / 2).unwrap(),
        &|file, length| file.set_len(length - 300).unwrap(),
        &|mut file, _| std::io::Write::write_all(&mut file, &longer).unwrap(),
    ];
    let directory = Layout { container: Container::Directory, ..Layout::FILE };
    for (change, layout) in changes.iter().flat_map(|change| [(change, Layout::FILE), (change, directory)]) {
        let scratch = Scratch::new();
        let path = profile_of(5000).write_as(scratch.join("a.data"), layout);
        let (db, changed) = (slow_session(&path), if path.is_dir() { path.join("data.0") } else { path.clone() });
        let mut answer =
            block_on(db.session.sql("SELECT assert(period = 1 AND pid = 7, 'a false row') FROM samples")).unwrap();
        block_on(answer.try_next()).unwrap().unwrap();
        change(&File::options().write(true).open(&changed).unwrap(), changed.metadata().unwrap().len());
        let message = block_on(answer.collect()).map(drop).unwrap_err().to_string();
        assert!(message.starts_with(&format!("{} shrank or was overwritten", changed.display())), "{message}");
        profile_of(3).write_as(scratch.join("a.data"), layout);
        assert_eq!(db.count("SELECT count(*) FROM samples"), 3);
    }
}

#[test]
fn a_rewrite_that_keeps_the_size_and_the_time_fails_the_query_but_a_change_of_mode_or_name_does_not() {
    type Change = fn(&Path);
    let rewrite: Change = |path| {
        let (file, before) = (File::options().write(true).open(path).unwrap(), path.metadata().unwrap());
        // The clock of some file systems ticks only every few milliseconds.
        thread::sleep(Duration::from_millis(20));
        file.write_all_at(&[1], before.len() / 2).unwrap();
        file.set_modified(before.modified().unwrap()).unwrap();
    };
    let changes: [(Change, bool); 3] = [
        (rewrite, false),
        (|path| fs::set_permissions(path, Permissions::from_mode(0o400)).unwrap(), true),
        (|path| fs::rename(profile_of(1).write(path.with_extension("new")), path).unwrap(), true),
    ];
    for (change, is_harmless) in changes {
        let scratch = Scratch::new();
        let path = profile_of(5000).write(scratch.join("a.data"));
        let db = slow_session(&path);
        let mut answer = block_on(db.session.sql("SELECT period FROM samples")).unwrap();
        block_on(answer.try_next()).unwrap().unwrap();
        change(&path);
        let error = block_on(answer.collect()).err().map(|error| error.to_string());
        assert_eq!(error.map(|message| message.contains("was overwritten")), (!is_harmless).then_some(true));
    }
}

#[test]
fn no_signal_leaves_a_spill_file() {
    for signal in [Signal::INT, Signal::TERM, Signal::HUP, Signal::KILL] {
        let scratch = Scratch::new();
        let sort = "SELECT value * 7919 % 1500007 FROM range(1500000) ORDER BY 1";
        let mut command = Command::new(PERFQL);
        command.args(["--memory-limit", "12M", "--partitions", "2", "--format", "csv", "-c", sort]);
        // Nobody reads its rows, so it cannot end.
        let mut query = command.env("TMPDIR", &*scratch).stdout(Stdio::piped()).spawn().unwrap();
        eventually("a spill file", || {
            let open = fs::read_dir(format!("/proc/{}/fd", query.id())).unwrap().flatten();
            open.filter_map(|file| file.path().read_link().ok()).find(|path| path.starts_with(&*scratch))
        });
        kill_process(Pid::from_child(&query), signal).unwrap();
        drop(query.stdout.take());
        query.wait().unwrap();
        assert_eq!(fs::read_dir(&*scratch).unwrap().count(), 0, "{signal:?}");
    }
}

#[test]
fn the_default_memory_limit_keeps_a_server_inside_its_rlimit() {
    let scratch = Scratch::new();
    let capped = r#"ulimit -d 2000000 && exec "$0" "$@""#;
    let server = Daemon::start("sh", ["-c", capped, PERFQL, "serve", text(&fleet(&scratch, 2))]);
    let mut client = Client::connect(&server.url);
    let refusal =
        client.refusal("SELECT min(value / n) FROM (SELECT value, sum(value) OVER () AS n FROM range(900000000))");
    assert_eq!(refusal.code(), Code::ResourceExhausted, "{refusal}");
    assert_eq!(client.lines("SELECT count(*) FROM samples"), ["3"]);
}

#[test]
fn a_binary_that_shrinks_under_a_query_fails_it() {
    let scratch = Scratch::new();
    let db = slow_session(&fixtures::write("busy", &scratch));
    let mut answer = block_on(db.session.sql("SELECT symbol, srcline FROM samples")).unwrap();
    block_on(answer.try_next()).unwrap().unwrap();
    File::create(scratch.join("app")).unwrap();
    let message = block_on(answer.collect()).map(drop).unwrap_err().to_string();
    assert!(message.contains("/app shrank"), "{message}");
}

#[test]
fn a_binary_that_was_overwritten_while_the_server_idled_is_read_afresh() {
    let (scratch, elsewhere) = (Scratch::new(), Scratch::new());
    let server = serve(&scratch, &["timeline", "calls"], &[]);
    let mut client = Client::connect(&server.url);
    let (app, named) = (fs::read(scratch.join("app")).unwrap(), "SELECT count(symbol), count(srcline) FROM samples");
    let whole = client.lines(named);
    // It has the same size and layout, and another build id.
    let rebuilt = Program::c(&elsewhere, "app", &fixtures::APP.replace("hash", "mash"), &["-no-pie"]);
    for content in [&[][..], &app[..app.len() / 8], &fs::read(rebuilt.path).unwrap()] {
        fs::write(scratch.join("app"), content).unwrap();
        assert_eq!(client.lines(named), ["0 0"]);
        assert!(client.lines("SHOW WARNINGS").concat().contains(text(&scratch.join("app"))));
        fs::write(scratch.join("app"), &app).unwrap();
        ["timeline.data", "calls.data"].iter().for_each(|name| {
            File::open(scratch.join(name)).unwrap().set_modified(std::time::SystemTime::now()).unwrap();
        });
        assert_eq!(client.lines(named), whole);
    }
}

#[test]
fn a_deleted_profile_is_dropped_from_a_folder_and_else_warned_of() {
    let scratch = Scratch::new();
    let (folder, single) = (fleet(&scratch, 3), profile_of(10).write(scratch.join("single.data")));
    let server = Daemon::start(PERFQL, ["serve", text(&folder), text(&single)]);
    let (mut client, count) = (Client::connect(&server.url), "SELECT count(*) FROM samples");
    assert_eq!(client.lines(count), ["16"]);
    fs::remove_file(folder.join("2.data")).unwrap();
    assert_eq!((client.lines(count), client.lines("SHOW WARNINGS")), (vec!["14".into()], vec![]));
    assert!(!server.mapped_files().concat().contains("2.data"));
    fs::remove_file(single).unwrap();
    assert_eq!(client.lines(count), ["14"]);
    assert!(client.lines("SHOW WARNINGS").concat().contains("single.data has been deleted"));
}

#[test]
fn a_query_past_the_memory_limit_is_refused_while_others_go_on() {
    let scratch = Scratch::new();
    let server = serve(&scratch, &["timeline"], &["--memory-limit", "100M", "--partitions", "2"]);
    let (mut client, mut other) = (Client::connect(&server.url), Client::connect(&server.url));
    let info = other.plan(ENDLESS).unwrap();
    let mut bystander = other.open(&info).unwrap();
    let wide = "(SELECT value AS n, repeat(CAST(value % 10 AS TEXT), 2000) AS filler FROM range(100000000))";
    for sql in [
        format!("SELECT * FROM (SELECT *, n / sum(n) OVER () AS part FROM {wide}) ORDER BY part LIMIT 10"),
        // This window is of the kind that streams, but here it never reaches the end of a frame.
        format!(
            "SELECT max(filler), max(peers) FROM (SELECT *, count(*) OVER (ORDER BY n RANGE BETWEEN CURRENT ROW AND 100000000 FOLLOWING) AS peers FROM {wide})"
        ),
        format!("SELECT length(array_agg(filler)) FROM {wide}"),
        format!("SELECT n % 3, length(array_agg(filler)) FROM {wide} GROUP BY 1"),
        "SELECT a, unnest(a) FROM (SELECT range(value) AS a FROM range(1000000, 1000001))".into(),
    ] {
        let refusal = client.refusal(&sql);
        assert!(
            refusal.code() == Code::ResourceExhausted && refusal.message().contains("--memory-limit"),
            "{sql}: {refusal}"
        );
        assert_eq!(client.lines("SELECT count(symbol) FROM samples"), ["9"]);
        (0..300).for_each(|_| assert!(block_on(bystander.try_next()).unwrap().is_some()));
        // docs/limits.md promises the limit and 128 MiB.
        assert!(server.peak_bytes() < (100 + 128) << 20, "{sql}: {} MiB", server.peak_bytes() >> 20);
    }
}

#[test]
fn a_full_disk_names_the_file_or_the_temporary_folder() {
    let scratch = Scratch::new();
    let rows = "SELECT value * 7919 % 1500007 FROM range(1500000)";
    let message = perfql().args(["-o", "/dev/full", "--format", "csv", "-c", rows]).exits_with(1).stderr;
    assert!(message.contains("cannot write /dev/full: No space left"), "{message}");
    let small_files = Run::new("sh").args(["-c", r#"ulimit -f 8 && exec "$0" "$@""#, PERFQL]).env("TMPDIR", &*scratch);
    let message = small_files.args(["--memory-limit", "12M", "-c", &format!("{rows} ORDER BY 1")]).exits_with(1).stderr;
    assert!(message.contains(&format!("TMPDIR, which is {}", text(&scratch))), "{message}");
}
