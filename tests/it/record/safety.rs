//! What a recording keeps, whose it is, and who else can read it.

use std::fs;
use std::os::unix::fs::MetadataExt;

use perfql_tests::{Run, perf};
use rustix::process::Signal;

use super::{Bench, wait_until};
use crate::perfql;

#[test]
#[ignore = "needs perf_event_open"]
fn arguments_are_kept_by_the_allow_list_unless_all_are_asked_for() {
    let bench = Bench::new();
    bench.scratch.write("sub/input.txt", "");
    let script = "cd sub; ../phases 30 input.txt absent.txt --key=swordfish; true";
    let child = "SELECT cmdline FROM processes WHERE comm = 'phases'";
    bench.record("-e cpu-clock -- sh -c").arg(script).succeeds();
    assert_eq!(bench.lines(child), ["../phases 30 input.txt *** --key=***"]);
    assert!(bench.lines("SELECT cmdline FROM profiles")[0].ends_with(" record -e cpu-clock -- sh -c ***"));
    assert!(!String::from_utf8_lossy(&fs::read(&bench.profile).unwrap()).contains("swordfish"));
    let pipe = bench.record("-o - -- sh -c").arg(script).succeeds().stdout;
    assert!(!pipe.contains("swordfish"));
    bench.record("--full-command-lines -- sh -c").arg(script).succeeds();
    assert_eq!(bench.lines(child), ["../phases 30 input.txt absent.txt --key=swordfish"]);
}

#[test]
#[ignore = "needs root"]
fn under_sudo_the_files_are_the_users_and_the_command_may_be_too() {
    let bench = Bench::new();
    let sudo = |run: Run| run.env("SUDO_UID", "65534").env("SUDO_GID", "65533");
    assert_eq!(sudo(bench.record("id -u")).succeeds().stdout, "0\n");
    let ids =
        sudo(bench.record("--as-user -- sh -c")).arg("id -u; id -G; head -c 50000000 /dev/zero | cksum").succeeds();
    assert!(ids.stdout.starts_with("65534\n65533\n"), "{ids:?}");
    assert!(bench.holds("SELECT count(*) > 0 FROM samples WHERE comm IN ('head', 'cksum')"));
    sudo(perfql().dir(&bench.scratch).words("pack")).succeeds();
    for name in ["perf.data", "perf.packed.data"] {
        let file = bench.scratch.join(name).metadata().unwrap();
        assert_eq!((file.uid(), file.gid(), file.mode() & 0o777), (65534, 65533, 0o600));
    }
    bench.record("--as-user true").env("SUDO_UID", "").exits_with(2);
}

#[test]
#[ignore = "needs perf_event_open, perf and Debian's perf"]
fn a_labelled_recording_keeps_its_names_and_old_and_new_perf_take_it() {
    let bench = Bench::new();
    bench.record("-e cpu-clock --label version=2 ./phases 30").exits_with(7);
    let pipe = bench.record("-e cpu-clock --label version=2 -o - ./phases 30").exits_with(7).stdout_bytes;
    perfql().dir(&bench.scratch).words("pack").succeeds();
    for perf in [perf::path(), "/usr/bin/perf".as_ref()] {
        for name in ["perf.data", "perf.packed.data"] {
            Run::new(perf).dir(&bench.scratch).words("inject -b -o injected.data -i").arg(name).succeeds();
        }
        assert!(Run::new(perf).words("script -F sym,ip -i -").stdin(pipe.clone()).succeeds().stdout.contains("serial"));
    }
    let sql = "SELECT DISTINCT label(profile, 'version') FROM samples WHERE symbol = 'serial'";
    assert_eq!(perfql().arg("-").stdin(pipe).query(sql).lines(), ["2"]);
    fs::remove_file(&bench.program).unwrap();
    assert_eq!(bench.lines(sql), ["2"]);
}

#[test]
#[ignore = "needs perf_event_open"]
fn each_piece_has_its_own_losses() {
    let bench = Bench::new();
    let mut recorder = bench.start("-e cpu-clock -m 4 --switch-output ./phases 100000");
    let pid = bench.lines("SELECT DISTINCT pid FROM samples").remove(0);
    let ticks =
        || fs::read_to_string(format!("/proc/{pid}/stat")).unwrap().split(' ').nth(13).unwrap().parse::<u64>().unwrap();
    let pieces = || {
        fs::read_dir(&*bench.scratch)
            .unwrap()
            .filter(|it| it.as_ref().unwrap().path().extension().is_some_and(|it| it.len() > 9))
            .count()
    };
    for (ending, count) in [(Signal::USR2, 1), (Signal::TERM, 2)] {
        recorder.signal(Signal::STOP);
        let goal = ticks() + 50;
        wait_until(|| ticks() > goal);
        recorder.signal(ending);
        recorder.signal(Signal::CONT);
        wait_until(|| pieces() == count);
    }
    recorder.exit_code();
    let rows =
        perfql().dir(&bench.scratch).arg("perf.data.2*").query("SELECT sum(count) AS lost FROM lost GROUP BY profile");
    let lost = rows.column::<u64>("lost");
    assert!(lost.len() == 2 && lost.iter().all(|count| *count > 1000), "{rows:?}");
    let log = fs::read_to_string(bench.scratch.join("log")).unwrap();
    assert!(log.contains(&format!(" {} records were lost", lost[0] + lost[1])), "{log}");
}

#[test]
#[ignore = "needs perf_event_open"]
fn copied_stacks_end_below_the_arguments_and_the_environment() {
    let bench = Bench::new();
    for events in ["cpu-clock", "cpu-clock,page-faults"] {
        let run = bench.record("--call-graph dwarf,32768 -e").arg(events).words("./phases 30 --password=swordfish");
        // Lazy binding saves the vector registers on the stack, and string functions leave parts of arguments in those.
        run.env("TOKEN", "swordfish").env("LD_BIND_NOW", "1").exits_with(7);
        assert!(!String::from_utf8_lossy(&fs::read(&bench.profile).unwrap()).contains("swordfish"));
        assert!(bench.holds("SELECT count(*) > 20 FROM samples WHERE symbol = 'serial' AND under(stack, '_start')"));
    }
}

#[test]
fn a_recording_replaces_neither_a_program_nor_a_file_that_it_has_moved_aside() {
    let bench = Bench::new();
    assert!(bench.record("-o phases ./phases 1").exits_with(1).stderr.contains("it is a program"));
    bench.scratch.write("notes", "PERFILE2");
    bench.scratch.write("notes.old", "the only copy");
    assert!(bench.record("-o notes true").exits_with(1).stderr.contains("which is no profile"));
}
