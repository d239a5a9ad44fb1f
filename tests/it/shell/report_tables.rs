//! Saved queries as the tables `reports.NAME`.

use perfql_engine::Library;
use perfql_queries::REPORTS;
use perfql_tests::{Db, Scratch, block_on, fixtures, workspace};

use super::assert_has;
use crate::perfql;

#[test]
fn every_shipped_report_is_a_table_with_the_rows_of_its_file() {
    let on_demo =
        || perfql().dir(workspace()).words("--symfs demo/symfs --partitions 1 old=demo/demo.data new=demo/demo.data");
    for report in REPORTS {
        let (argument, setting) = if report.text.contains("$top") { ("(top => 2)", "--set top=2") } else { ("", "") };
        let table = on_demo().query(&format!("SELECT * FROM reports.{}{argument}", report.name));
        let file = on_demo().args(["-f", report.name]).words(setting).csv();
        assert_eq!((table.columns, table.rows), (file.columns, file.rows), "{}", report.name);
    }
}

#[test]
fn a_users_report_is_a_table_for_an_embedder_too() {
    let scratch = Scratch::new();
    let db = Db::open([fixtures::write("calls", &scratch)]);
    scratch.write(
        "Heavy-Code.sql",
        "\u{feff}-- Heavy code.\r\n--   $least = 100: The period.\r\n--   $name = '%': A pattern.\r\n\
         WITH sums AS (SELECT symbol, sum(period) AS period FROM samples WHERE symbol LIKE $name GROUP BY 1)\r\n\
         SELECT * FROM sums WHERE period >= $least ORDER BY period DESC;\r\n",
    );
    scratch.write("hot_objects.sql", "SELECT $needed AS mine");
    scratch.write("two.sql", "SELECT 1; SELECT 2");
    scratch.write("endless.sql", "SELECT * FROM reports.endless");
    let (library, warnings) = Library::read(&scratch).unwrap();
    assert_eq!([warnings, block_on(library.define(&db.session)).1].concat(), [""; 0]);

    assert_eq!(db.lines("SELECT * FROM reports.heavy_code"), ["hash 850", "parse 100"]);
    assert_eq!(db.lines(r#"SELECT * FROM datafusion.reports."Heavy-Code"(101)"#), ["hash 850"]);
    assert_eq!(
        db.lines("WITH sums AS (SELECT * FROM reports.heavy_code(name => 'p%')) SELECT * FROM sums"),
        ["parse 100"]
    );
    assert_eq!(db.lines("SELECT hot_objects.mine FROM reports.hot_objects(needed => 'it''s')"), ["it's"]);
    assert_eq!(db.query("DESCRIBE reports.heavy_code").column::<String>("column_name"), ["symbol", "period"]);
    assert_has(&db.error("SELECT * FROM reports.hot_objects"), "needs a value for needed");
    assert_has(&db.error("SELECT * FROM reports.two"), "two.sql is not one query");
    assert_has(&db.error("SELECT * FROM reports.endless"), "more than 16 deep");
    assert_has(&db.error("SELECT * FROM reports.hot_function"), "did you mean hot_functions?");
}

#[test]
fn a_users_own_schema_of_that_name_comes_first() {
    let db = Db::open([""; 0]);
    db.query("CREATE SCHEMA reports");
    db.query("CREATE VIEW reports.summary AS SELECT 7");
    assert_eq!(db.lines("SELECT * FROM reports.summary"), ["7"]);
}

#[test]
fn an_inner_with_table_hides_an_outer_one() {
    let sql = "WITH t AS (SELECT 1 AS n)
               SELECT * FROM (WITH t AS (SELECT n + 10 AS n FROM t), u AS (SELECT t.n + 100 AS n FROM t) SELECT * FROM u) i, t";
    assert_eq!(Db::open([""; 0]).lines(sql), ["111 1"]);
}
