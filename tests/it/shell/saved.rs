//! Files of SQL, and the user's own folder.

use perfql::saved::Header;
use perfql_tests::Scratch;

use super::{assert_has, on};
use crate::perfql;

const SAVED: &str = "\
-- The hottest functions; with a twist.
--   $top = 1: How many.
--   $label = 'it''s: 7': What to call them.
CREATE VIEW totals AS SELECT symbol, sum(period) AS period FROM samples GROUP BY 1; /* ; */
SELECT $label || '!' AS label, symbol FROM totals ORDER BY period DESC LIMIT $top;
";

#[test]
fn a_file_means_the_same_however_it_was_saved() {
    let scratch = Scratch::new();
    let windows = format!("\u{feff}{}", SAVED.replace('\n', "\r\n"));
    let spaced = format!("\n \n{}\n;\n-- the end", SAVED.replace('\n', " \t\n  "));
    for text in [SAVED, &windows, &spaced, &SAVED.replace('\n', "\r"), SAVED.trim_end().trim_end_matches(';')] {
        scratch.write("saved.sql", text);
        assert_eq!(on("calls", &scratch).words("-f saved.sql").csv().lines(), ["it's: 7! hash"], "{text:?}");
    }
    scratch.write("wide.sql", windows.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    assert_eq!(on("calls", &scratch).words("-f wide.sql").csv().lines(), ["it's: 7! hash"]);
    scratch.write("latin.sql", b"SELECT 'caf\xe9'");
    assert_has(&on("calls", &scratch).words("-f latin.sql").exits_with(1).stderr, "latin.sql: it is not UTF-8");
}

#[test]
fn settings_replace_defaults_and_slips_are_noticed() {
    let scratch = Scratch::new();
    scratch.write("saved.sql", SAVED);
    let run = |settings| on("calls", &scratch).words("-f saved.sql").words(settings);
    assert_eq!(run("--set top=2 --set label=1.50").csv().lines(), ["1.50! hash", "1.50! parse"]);
    assert!(run("--set tpo=2").csv().warns_of("the SQL has no $tpo; did you mean top?"));
    assert_has(&run("--set top=many").exits_with(2).stderr, "$top of saved is a number");
    scratch.write("needy.sql", "-- $who: The command.\nSELECT $who");
    assert_has(
        &perfql().dir(&scratch).words("-f needy.sql").exits_with(1).stderr,
        "needs --set who=VALUE: The command.",
    );
}

#[test]
fn errors_name_the_file_and_line() {
    let scratch = Scratch::new();
    let error = |text: &str, status| {
        scratch.write("q.sql", text);
        perfql().dir(&scratch).words("-f q.sql").exits_with(status)
    };
    assert_has(&error("\u{feff}SELECT 1;\r\n\r\nSELECT\r\n  nope;", 1).stderr, "q.sql:4:3: there is no column nope");
    assert_has(&error("SELECT 1;\nSELECT assert(false, 'slow');", 3).stderr, "q.sql:2: assertion failed: slow");
    assert_has(&error("-- A gate that would always pass.", 1).stderr, "q.sql holds no SQL");
    let syntax = error("SELECT 1;\nSELEC 2;", 1);
    assert_has(&syntax.stderr, "q.sql:2:1: syntax error");
    assert_eq!(syntax.stdout, "", "nothing runs before all has been parsed");
}

#[test]
fn the_users_folder_adds_views_functions_and_reports() {
    let scratch = Scratch::new();
    // Each file needs one that sorts after it.
    scratch.write("perfql/a.sql", "-- The best.\nCREATE VIEW best AS SELECT * FROM top_of(1)");
    scratch.write(
        "perfql/b.sql",
        "CREATE FUNCTION top_of(n BIGINT) RETURNS TABLE AS SELECT * FROM mine ORDER BY 2 DESC LIMIT $n",
    );
    scratch.write(
        "perfql/views/c.sql",
        "CREATE VIEW mine AS SELECT symbol, sum(period) AS period FROM samples GROUP BY 1",
    );
    scratch.write("perfql/summary.sql", "-- My own summary.\nSELECT symbol FROM best");
    scratch.write("perfql/broken.sql", "\nCREATE VIEW broken AS SELECT nope");

    let rows = on("calls", &scratch).env("XDG_CONFIG_HOME", &*scratch).words("-f summary").csv();
    assert_eq!(rows.lines(), ["hash"]);
    assert!(rows.warns_of("broken.sql:2:30: there is no column nope"), "{:?}", rows.warnings);
    let with_flag = |words| perfql().dir(&scratch).words("--library perfql").words(words);
    assert!(with_flag("reports").csv().lines().contains(&"summary My own summary".into()));
    assert_has(&with_flag("reference best").succeeds().stdout, "The best.");
    assert_has(&with_flag("reference top_of --sql").succeeds().stdout, "LIMIT $n;");
}

#[test]
fn a_very_long_first_paragraph_is_read_at_once() {
    assert_eq!(Header::parse(&"-- a\n".repeat(500_000)).description.len(), 999_999);
}
