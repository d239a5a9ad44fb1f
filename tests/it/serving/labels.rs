//! Labels, from folders and from the recorder.

use std::fs;

use perfql_perfdata::features::{Label, Labels};
use perfql_tests::{Daemon, Run, Scratch};

use super::{PERFQL, profile_of, text};
use crate::perfql;

/// Hosts a and b have 1 and 10 samples of version 1, and 100 and 1,000 of version 2. Host c has only a bad file.
fn labelled(scratch: &Scratch) -> Run {
    for (host, version, samples) in [("a", "1", 1), ("b", "1", 10), ("a", "2", 100), ("b", "2", 1000)] {
        let (folder, mut profile) = (scratch.join(format!("host={host}")), profile_of(samples));
        let labels = [("version", version), ("host", "recorded")]
            .map(|(key, value)| Label { key: key.into(), value: value.into() });
        profile.features.labels = Some(Labels { version: 1, labels: labels.into() });
        fs::create_dir_all(&folder).unwrap();
        profile.write(folder.join(format!("v={version}.data")));
    }
    fs::create_dir_all(scratch.join("host=c")).unwrap();
    scratch.write("host=c/bad.data", "not a profile");
    perfql().dir(scratch).arg("host=*/*.data")
}

#[test]
fn samples_are_grouped_by_labels_and_a_folder_wins() {
    let scratch = Scratch::new();
    let workers = Daemon::start(PERFQL, ["worker", "--root", text(&scratch)]);
    for flags in [vec![], vec!["--workers", &workers.url]] {
        let query = |sql| labelled(&scratch).args(&flags).query(sql).lines();
        assert_eq!(
            query("SELECT label(profile, 'host'), count(*) FROM samples GROUP BY 1 ORDER BY 1"),
            ["a 101", "b 1010"]
        );
        let joined =
            "SELECT labels['version'], count(*) FROM samples JOIN profiles USING (profile) GROUP BY 1 ORDER BY 1";
        assert_eq!(query(joined), ["1 11", "2 1100"]);
        assert_eq!(query("SELECT DISTINCT array_to_string(map_keys(labels), '+') FROM profiles"), ["host+version"]);
    }
}

#[test]
fn a_filter_on_a_label_skips_files_unread() {
    let scratch = Scratch::new();
    for from in [
        "samples WHERE label(profile, 'host') = 'a'",
        "samples WHERE label(profile, 'version') > '0' AND label(profile, 'host') = 'a'",
        "samples JOIN profiles USING (profile) WHERE labels['host'] = 'a'",
        "profiles p JOIN threads t ON t.profile = p.profile JOIN samples s ON s.profile = t.profile WHERE p.labels['host'] < 'b'",
        "samples WHERE profile IN (SELECT profile FROM profiles WHERE labels['host'] IN ('a', 'z'))",
    ] {
        let rows = labelled(&scratch).arg("--strict").query(&format!("SELECT count(*) FROM {from}"));
        assert_eq!((rows.lines(), rows.warnings), (vec!["101".into()], vec![]), "{from}");
    }
}

#[test]
fn a_filter_keeps_what_it_cannot_rule_out() {
    let scratch = Scratch::new();
    let recorded = labelled(&scratch).query("SELECT count(*) FROM samples WHERE label(profile, 'version') = '1'");
    assert!(recorded.lines() == ["11"] && recorded.warns_of("bad.data"), "{recorded:?}");
    for (from, count) in [
        ("samples s LEFT JOIN profiles p ON p.profile = s.profile AND labels['host'] = 'a'", "1111"),
        ("samples WHERE profile NOT IN (SELECT profile FROM profiles WHERE labels['host'] = 'a')", "1010"),
        (
            "(SELECT profile FROM samples ORDER BY profile DESC LIMIT 1011) JOIN profiles USING (profile) WHERE labels['host'] = 'a'",
            "1",
        ),
        ("samples WHERE label(profile, 'rack') IS NULL", "1111"),
    ] {
        assert_eq!(labelled(&scratch).query(&format!("SELECT count(*) FROM {from}")).lines(), [count], "{from}");
    }
}

#[test]
#[ignore = "needs root"]
fn recorded_labels_survive_packing() {
    let scratch = Scratch::new();
    let run = |words| perfql().dir(&scratch).words(words);
    run("record --label version=1.2 --label note=a=b -- true").succeeds();
    run("pack").succeeds();
    let rows =
        run("raw=perf.data packed=perf.packed.data").query("SELECT labels['version'], labels['note'] FROM profiles");
    assert_eq!(rows.lines(), ["1.2 a=b"; 2]);
    assert!(run("record --label version -- true").exits_with(2).stderr.contains("KEY=VALUE"));
}
