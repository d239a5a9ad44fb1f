//! What an exported page holds.

use std::io::Read;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::read::GzDecoder;
use perfql_tests::{Scratch, workspace};
use serde_json::Value;

use super::pipeline;
use crate::perfql;

fn stored_in(html: &str) -> String {
    let packed = STANDARD.decode(html.split_once(r#""stored":""#).unwrap().1.split_once('"').unwrap().0).unwrap();
    let mut stored = String::new();
    GzDecoder::new(&packed[..]).read_to_string(&mut stored).unwrap();
    stored
}

#[test]
fn source_text_is_there_only_when_asked_for() {
    let scratch = Scratch::new();
    let source = scratch.write("src/app.py", "def work():\n    the_secret_formula()\n");
    scratch.write("a.folded", format!("main;work ({}:2) 5\n", source.display()));
    for (flags, has_source) in [("", false), ("--source-dir src", false), ("--with-source", true)] {
        let stderr = perfql().dir(&scratch).words("export a.folded -o a.html").words(flags).succeeds().stderr;
        let stored = stored_in(&std::fs::read_to_string(scratch.join("a.html")).unwrap());
        assert_eq!(
            (stored.contains("the_secret_formula"), stderr.contains("It has the source text")),
            (has_source, has_source)
        );
        assert!(stderr.contains("The file reveals") && !stderr.contains("warning"), "{stderr}");
    }
}

#[test]
fn many_stacks_are_sampled_without_bias() {
    let scratch = Scratch::new();
    // One light stack in four is under `rare`, and one stack is as heavy as all the light ones.
    let light = (0..300_000)
        .map(|it| format!("{};f{};g{} 1\n", if it % 4 == 0 { "rare" } else { "usual" }, it / 1000, it % 1000));
    scratch.write("a.folded", light.chain(["heavy 300000\n".into()]).collect::<String>());
    assert!(perfql().dir(&scratch).words("export a.folded -o a.html").succeeds().stderr.contains("a sample is kept"));
    let stored: Value =
        serde_json::from_str(&stored_in(&std::fs::read_to_string(scratch.join("a.html")).unwrap())).unwrap();
    let numbers =
        |list: &Value| Vec::from_iter(list.as_array().unwrap().iter().map(|it| it.as_u64().unwrap() as usize));
    let (parents, frames, rows) =
        (numbers(&stored["parents"]), numbers(&stored["frames"]), &stored["scopes"][""]["weights"]["period weight"][0]);
    let weighted = Vec::from_iter(numbers(&rows["nodes"]).into_iter().zip(numbers(&rows["weights"])));
    let total = |name: &str| {
        let outermost =
            |node| std::iter::successors(Some(node), |it| Some(it - parents[*it]).filter(|it| *it > 0)).last().unwrap();
        weighted
            .iter()
            .filter(|(node, _)| stored["names"][frames[outermost(*node)]] == name)
            .map(|it| it.1)
            .sum::<usize>()
    };
    assert!(weighted.len() < 150_000 && total("heavy") == 300_000);
    assert!(total("rare").abs_diff(75_000) < 1000 && total("usual").abs_diff(225_000) < 1000, "{}", total("rare"));
}

#[test]
fn each_kind_of_export_refuses_the_others_flags() {
    let scratch = Scratch::new();
    let refusal = |flags: &str| perfql().dir(&scratch).arg("export").args(pipeline()).words(flags).exits_with(2).stderr;
    assert!(refusal("-o a.html --comms worker").contains("its own filters"));
    assert!(refusal("-o a.json --with-source").contains("give -o FILE.html"));
    let second = workspace().join("demo/demo.data");
    assert!(refusal(&format!("{} -o a.json", second.display())).contains("several profiles"));
}
