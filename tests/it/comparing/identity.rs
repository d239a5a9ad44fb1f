//! A function is the same across runs and builds, in the diff and in the differential flame graph.

use perfql_tests::{Db, Event, Profile, Program, Scratch};

use super::write_pair;
use crate::perfql;

/// A program with a function of each name, and so many samples in each, below the first.
fn build(scratch: &Scratch, program: &str, functions: &[(&str, u64)]) -> Profile {
    let define = |(number, (name, _)): (usize, &(&str, u64))| {
        format!("void f{number}(void) __asm__(\"{name}\"); void f{number}(void) {{ __asm__(\"nop; nop\"); }}\n")
    };
    let source = functions.iter().enumerate().map(define).collect::<String>() + "int main(void) {}";
    let app = Program::c(scratch, program, &source, &["-no-pie"]);
    let mut profile = Profile::new([Event::cpu_clock().callchains()]);
    profile.launch(1, &app);
    let leaves = functions.iter().flat_map(|&(name, count)| std::iter::repeat_n(app.address(name), count as usize));
    for (time, leaf) in (1..).zip(leaves) {
        profile.sample(time, 1).stack([leaf, app.address(functions[0].0) + 2]);
    }
    profile
}

#[test]
fn clones_of_one_function_pair_up_and_add_up() {
    let scratch = Scratch::new();
    let old = build(&scratch, "app-1", &[("scan.lto_priv.0", 400), ("emit", 400), ("sort2", 400)]);
    let new =
        build(&scratch, "app-2", &[("scan.lto_priv.1", 400), ("emit.isra.0", 300), ("emit.cold", 100), ("sort3", 400)]);
    let db = Db::open(write_pair(&scratch, &old, &new));
    assert_eq!(
        db.lines("SELECT dso, symbol, ratio, verdict FROM profile_diff('old', 'new') ORDER BY 2"),
        ["app-2 emit 1.0 NULL", "app-2 scan 1.0 NULL", "app-2 sort2 0.0 improvement", "app-2 sort3 NULL regression"]
    );
}

#[test]
fn the_differential_graph_colors_functions_by_their_verdicts_though_every_stack_differs() {
    let scratch = Scratch::new();
    let old = build(
        &scratch,
        "lua5.3",
        &[("run", 0), ("execute", 2000), ("collect", 300), ("steady", 500), ("dropped", 200)],
    );
    let new =
        build(&scratch, "lua5.4", &[("run_again", 0), ("execute.lto_priv.0", 600), ("collect", 900), ("steady", 510)]);
    write_pair(&scratch, &old, &new);
    let graph =
        |flags| perfql().dir(&scratch).words("flamegraph --diff old.data new.data").words(flags).succeeds().stdout;
    let svg = graph("");
    let fill = |title: &str| {
        let frame = svg.split_once(&format!("<title>{title}")).unwrap_or_else(|| panic!("no {title} in {svg}")).1;
        let color = frame.split_once("fill=\"rgb(").unwrap().1.split(')').next().unwrap();
        Vec::from_iter(color.split(',').map(|part| part.parse::<u8>().unwrap()))
    };
    let [execute, collect, steady] = ["execute (-46.7%)", "collect (+20.0%)", "steady (510"].map(fill);
    assert!(execute[2] > execute[0] && collect[0] > collect[2] && steady[0] == steady[2]);
    assert!(svg.contains("Gone: dropped (-6.7%)"));
    assert!(graph("--pid 1 -S execute,collect").contains("collect (+"));
    assert!(graph("--format folded").lines().all(|line| line.starts_with("lua5.4;")));
}
