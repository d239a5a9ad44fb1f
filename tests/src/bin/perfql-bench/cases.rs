//! What is timed. To add a case, add it to [`CASES`]; a new profile goes in `profiles.rs`.

use std::ffi::OsString;
use std::path::PathBuf;

pub struct Case {
    pub name: &'static str,
    pub profiles: &'static [&'static str],
    /// perf's arguments. Each `{}` is the next profile.
    command: &'static str,
    /// Whether perfql takes the same arguments.
    same_command: bool,
    /// The same question in SQL, as a user would write it.
    sql: Option<&'static str>,
    /// Whether a bare walk over the records is a fair lower bound.
    pub has_floor: bool,
}

const DEFAULT: Case =
    Case { name: "", profiles: &["stacks-1m"], command: "", same_command: true, sql: None, has_floor: true };

const FLAT: Case = Case {
    command: "report -i {} --stdio --no-children -g none --no-inline -s comm,dso,sym",
    sql: Some("SELECT comm, dso, symbol, sum(period) AS period FROM samples GROUP BY 1, 2, 3 ORDER BY 4 DESC"),
    ..DEFAULT
};

const CHILDREN: Case = Case {
    command: "report -i {} --stdio --children -g none --no-inline -s sym",
    sql: Some(
        "WITH totals AS (SELECT stack_id, sum(period) AS period FROM samples GROUP BY 1)
         SELECT symbol, sum(period) AS children FROM totals JOIN frames USING (stack_id)
         WHERE is_first AND NOT inlined GROUP BY 1 ORDER BY 2 DESC",
    ),
    ..DEFAULT
};

const WALL_TIME: Case = Case {
    command: "sched timehist -i {} --summary",
    same_command: false,
    sql: Some("SELECT state, comm, symbol, sum(wall) AS wall FROM wall_time GROUP BY 1, 2, 3 ORDER BY 4 DESC"),
    ..DEFAULT
};

pub const CASES: &[Case] = &[
    Case { name: "flat", ..FLAT },
    Case {
        name: "latency",
        command: "report -i {} --stdio --no-children -g none --no-inline --latency -s parallelism,sym",
        sql: Some("SELECT parallelism, symbol, sum(latency) AS wall FROM samples GROUP BY 1, 2 ORDER BY 3 DESC"),
        ..DEFAULT
    },
    Case { name: "children", ..CHILDREN },
    Case { name: "graphs", command: "report -i {} --stdio", ..DEFAULT },
    Case { name: "flat-10x", profiles: &["stacks-10m"], ..FLAT },
    Case { name: "compile", profiles: &["compile"], command: "report -i {} --stdio -s comm,dso,sym", ..FLAT },
    Case {
        name: "switches",
        profiles: &["switches"],
        command: "report -i {} --stdio --latency -s parallelism",
        sql: Some(
            "SELECT parallelism, sum(latency) AS wall, sum(period) AS cpu FROM samples GROUP BY 1 ORDER BY 2 DESC",
        ),
        ..DEFAULT
    },
    Case { name: "zstd", profiles: &["zstd-1m"], has_floor: false, ..FLAT },
    Case { name: "dwarf", profiles: &["dwarf"], ..CHILDREN },
    Case {
        name: "header",
        command: "report -i {} --stdio --header-only",
        sql: Some("SELECT * FROM features"),
        has_floor: false,
        ..DEFAULT
    },
    Case {
        name: "stacks",
        command: "report -i {} --stdio --no-children --no-inline -g folded,0,callee,count -s comm",
        same_command: false,
        sql: Some(
            "WITH totals AS (SELECT stack_id, count(*) AS samples FROM samples GROUP BY 1)
             SELECT array_to_string(stack, ';') AS stack, sum(samples) AS samples
             FROM totals JOIN stacks USING (stack_id) GROUP BY 1 ORDER BY 2 DESC",
        ),
        ..DEFAULT
    },
    Case {
        name: "srcline",
        command: "report -i {} --stdio --no-children -g none --no-inline -s srcline",
        sql: Some("SELECT srcline, sum(period) AS period FROM samples GROUP BY 1 ORDER BY 2 DESC"),
        ..DEFAULT
    },
    Case {
        name: "streams",
        profiles: &["branches-old", "branches-new"],
        command: "diff --stream {} {}",
        sql: None,
        ..DEFAULT
    },
    // With inlined frames, perf takes minutes.
    Case { name: "script", command: "script -i {} --no-inline", ..DEFAULT },
    // The hottest function. Without a name, perf annotates all.
    Case { name: "annotate", command: "annotate -i {} --stdio -s f3_29", ..DEFAULT },
    Case { name: "wall-time", profiles: &["wakeups"], ..WALL_TIME },
    Case { name: "wall-time-sched", profiles: &["sched"], ..WALL_TIME },
];

impl Case {
    pub fn perf_command(&self, files: &[PathBuf]) -> Vec<OsString> {
        let mut files = files.iter();
        let word =
            |word: &str| if word == "{}" { files.next().expect("a profile for each {}").into() } else { word.into() };
        self.command.split_whitespace().map(word).collect()
    }

    /// Each way to ask perfql, with a label.
    pub fn perfql_commands(&self, files: &[PathBuf]) -> Vec<(&'static str, Vec<OsString>)> {
        let query =
            |sql| files.iter().map(OsString::from).chain(["--format", "csv", "-c", sql].map(Into::into)).collect();
        let subcommand = self.command.split_whitespace().next().filter(|_| self.same_command);
        let sql = self.sql.map(|sql| ("SQL", query(sql)));
        sql.into_iter().chain(subcommand.map(|name| (name, self.perf_command(files)))).collect()
    }
}
