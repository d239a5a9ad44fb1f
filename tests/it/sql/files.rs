//! The user's own tables.

use perfql_tests::{Db, Run, Scratch};

use crate::perfql;

const OWNERS: &str = "SELECT symbol, team, share * 2 FROM 'FILE' ORDER BY id";
const EXPECTED: [&str; 2] = ["f<a, b> search 3.0", "parse NULL 0.5"];

fn owners(scratch: &Scratch, file: &str) -> Run {
    perfql().dir(scratch).args(["-c", &OWNERS.replace("FILE", file)])
}

#[test]
fn a_csv_gives_the_same_rows_however_a_spreadsheet_saved_it() {
    let scratch = Scratch::new();
    let tabs = "id\tsymbol\tteam\tshare\n9\tf<a, b>\tsearch\t1.5\n10\tparse\t\t0.25\n";
    let utf16: Vec<u8> = format!("\u{feff}{tabs}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for text in [
        "id,symbol,team,share\n9,\"f<a, b>\",search,1.5\n10,parse,,0.25".as_bytes(),
        "\u{feff}ID;Symbol;Team;Share\r\n9;f<a, b>;search;1,5\r\n10;parse;;0,25\r\n;;;\r\n".as_bytes(),
        b"Owners of functions,,,,\n\n Id , Symbol ,Team,Share,\n9,\"f<a, b>\",search,1.5,\n\n10,parse,,0.25,\n",
        b"sep=;\nid;symbol;team;share\n9;f<a, b>;search;1.5\n10;parse;;0.25\n",
        b"```csv\nid,symbol,team,share\n9,\"f<a, b>\",search,1.5\n10,parse,,0.25\n```\n",
        tabs.as_bytes(),
        &utf16,
    ] {
        scratch.write("my owners.CSV", text);
        let rows = owners(&scratch, "my owners.CSV").csv().rows;
        let numbers: Vec<f64> = rows.iter().map(|row| row[2].parse().unwrap()).collect();
        assert_eq!(
            (&rows[0][..2], &rows[1][..2]),
            (&["f<a, b>", "search"].map(String::from)[..], &["parse", "NULL"].map(String::from)[..])
        );
        assert_eq!(numbers, [3.0, 0.5], "{}", text.escape_ascii());
    }
}

#[test]
fn a_missing_number_leaves_its_column_numbers() {
    let scratch = Scratch::new();
    scratch.write("a.csv", "symbol,share\nna,N/A\nsum,9\ntotal,10\n");
    assert_eq!(perfql().dir(&scratch).query("SELECT count(symbol), max(share) FROM 'a.csv'").lines(), ["3 10"]);
}

#[test]
fn json_and_parquet_give_those_rows_too() {
    let scratch = Scratch::new();
    let rows = [
        r#"{"Id": 9, "Symbol": "f<a, b>", "Team": "search", "Share": 1.5}"#,
        r#"{"Id": 10, "Symbol": "parse", "Share": 0.25}"#,
    ];
    scratch.write("lines.jsonl", rows.join("\n"));
    scratch.write("array.json", format!("\u{feff}[\n{}\n]", rows.join(",\n")));
    perfql().dir(&scratch).args(["-c", "FROM 'array.json'", "-o", "owners [1].parquet"]).succeeds();
    for file in ["lines.jsonl", "array.json", "owners [1].parquet"] {
        let rows = owners(&scratch, file).csv();
        assert_eq!(
            rows.lines().iter().map(|line| line.trim_end_matches(".0")).collect::<Vec<_>>(),
            EXPECTED.map(|it| it.trim_end_matches(".0")),
            "{file}"
        );
    }
    assert_eq!(perfql().dir(&scratch).query("FROM 'array.json'").columns, ["id", "symbol", "team", "share"]);
}

#[test]
fn a_file_that_cannot_be_read_as_it_is_says_why() {
    let scratch = Scratch::new();
    for (file, text, cause) in [
        ("a.csv", &b"id,symbol\n1,f<a, b>\n2,g\n3,h\n"[..], "line 2 has 3 cells"),
        ("a.csv", b"id;share\n1;1,234\n", "1,234 could be read as several"),
        ("a.csv", b"id,team\n1,caf\xe9\n", "line 2 is not UTF-8"),
        ("a.csv", b"Id,ID\n1,2\n", "two columns are called id"),
        ("a.csv", b"1,parse\n2,hash\n", "add a header"),
        ("a.csv", b"symbol,share\n,%\nf,1\ng,2\n", "line 2 has words above numbers"),
        ("a.csv", b"symbol,share\nf,1\ng,2\nTotal,3\n", "line 4 holds the totals"),
        ("a.csv", b"", "it is empty"),
        ("a.json", b"{\"id\": 1}\n{\"id\":", "line 2"),
        ("a.json", b"[1, 2]", "an object for each row"),
        ("a.parquet", b"not Parquet at all", "it is not Parquet"),
    ] {
        scratch.write(file, text);
        let stderr = owners(&scratch, file).exits_with(1).stderr;
        assert!(stderr.contains(cause) && stderr.contains(&format!("cannot read {file}")), "{stderr}");
    }
    assert!(owners(&scratch, "absent.csv").exits_with(1).stderr.contains("check the path"));
}

#[test]
fn a_saved_query_finds_a_file_beside_it_and_an_embedder_must_allow_files() {
    let scratch = Scratch::new();
    let file = scratch.write("team/owners.csv", "symbol,code\nparse,007\n");
    scratch
        .write("team/codes.sql", "SELECT owners.code FROM (SELECT 'parse' AS symbol) JOIN 'owners.csv' USING (symbol)");
    assert_eq!(perfql().dir(&scratch).words("-f team/codes.sql").csv().lines(), ["007"]);
    let (db, sql) = (Db::open([""; 0]), format!("FROM '{}'", file.display()));
    assert!(db.error(&sql).contains("reads no files"));
    let db = Db::with(perfql_engine::SessionOptions { reads_files: true, ..Default::default() }, [""; 0]);
    assert_eq!(db.lines(&sql), ["parse 007"]);
}
