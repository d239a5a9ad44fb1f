//! The layout of `perf diff --stream`, where perf's streams are the same as ours.

use std::path::PathBuf;

use perfql_tests::{Program, Scratch, branch, fixtures, perf};

use super::{diff, path, with_branches, write_pair};

fn example(scratch: &Scratch) -> [PathBuf; 2] {
    let app = fixtures::app(scratch);
    let old = with_branches(&app, [(600, path(&app, "hash parse", 16)), (400, path(&app, "walk serve", 7))]);
    let new = with_branches(&app, [(250, path(&app, "hash parse", 25)), (750, path(&app, "render main", 9))]);
    write_pair(scratch, &old, &new)
}

#[test]
fn three_sections_are_laid_out_in_columns() {
    let scratch = Scratch::new();
    let [old, new] = example(&scratch);
    let output = diff(&old, &new).arg("--stream").succeeds();
    let expected = "\
[ Matched hot streams ]

hot chain pair 1:
           cycles: 16, hits: 60.00%\t           cycles: 25, hits: 25.00%
        ---------------------------\t         --------------------------
                       hash app.c:1\t                       hash app.c:1
                      parse app.c:2\t                      parse app.c:2

[ Hot streams in old perf data only ]

hot chain 1:
            cycles: 7, hits: 40.00%
         --------------------------
                       walk app.c:4
                      serve app.c:5

[ Hot streams in new perf data only ]

hot chain 1:
                                   \t            cycles: 9, hits: 75.00%
                                   \t         --------------------------
                                   \t                     render app.c:3
                                   \t                       main app.c:6
";
    assert_eq!(output.stdout, expected);
    assert!(output.stderr.contains("branch stacks") && output.stderr.contains("100.0% of items"), "{}", output.stderr);
}

#[test]
fn the_shown_sql_gives_the_same_rows() {
    let scratch = Scratch::new();
    let [old, new] = example(&scratch);
    let odd = scratch.join("it's [new], too.data");
    std::fs::rename(new, &odd).unwrap();
    for flags in ["--stream --top 1 --key function", "-s sym --top 2"] {
        let sql = diff(&old, &odd).words(flags).arg("--show-sql").succeeds().stdout;
        let rows = diff(&old, &odd).words(flags).csv().rows;
        assert!(rows.len() > 1);
        assert_eq!(crate::perfql().args([&old, &odd]).query(&sql).rows, rows);
    }
}

const SOURCE: &str = "\
volatile int sink;
static inline __attribute__((always_inline)) void tiny(void) { sink = 1; }
void outer(void) {
    tiny();
}
void a_function_whose_name_is_too_long_for_its_column(void) {}
";

#[test]
#[ignore = "needs perf"]
fn the_text_equals_perfs_also_after_the_code_has_moved() {
    const LONG: &str = "a_function_whose_name_is_too_long_for_its_column";
    let scratch = Scratch::new();
    let source = scratch.write("app.c", fixtures::APP.to_owned() + SOURCE);
    let build = |name: &str, flags: &[&str]| {
        let built = Program::compile("cc", source.clone(), &[&["-no-pie"], flags].concat());
        Program::read(&scratch.write(name, std::fs::read(built.path).unwrap()))
    };
    let first = build("first/app", &[]);
    let moved = ["-Wl,-Ttext-segment=0x900000", "-falign-functions=64", "-O0"];
    let inlined = |app: &Program| vec![branch(app.address("outer") + 4, app.address(LONG), 11)];
    for second in [first.clone(), build("second/app", &moved), build("renamed", &moved)] {
        let old = [
            (350, path(&first, "hash parse serve main", 10)),
            (150, path(&first, "hash parse serve main", 10)),
            (90, path(&first, "render serve", 0)),
            (200, inlined(&first)),
            (130, path(&first, "walk serve main", 4)),
            (80, path(&first, "main hash", 300)),
        ];
        let new = [
            (50, path(&second, "hash parse serve main", 21)),
            (300, path(&second, "render serve", 2)),
            (13, inlined(&second)),
            (400, path(&second, "parse walk render hash main serve", 6)),
            (77, path(&second, "serve main", 5)),
        ];
        let [old, new] = write_pair(&scratch, &with_branches(&first, old), &with_branches(&second, new));
        for (old, new) in [(&old, &new), (&new, &old), (&old, &old)] {
            let theirs = perf::command().words("diff --stream").args([old, new]).succeeds().stdout;
            assert!(theirs.contains("hot chain pair 3:") && theirs.contains("(inlined)"), "{theirs}");
            let ours = diff(old, new).arg("--stream").succeeds().stdout;
            assert!(ours == theirs, "{:?}:\n{ours}\nbut perf prints\n{theirs}", second.path);
        }
    }
}
