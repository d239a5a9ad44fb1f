//! Random queries beside DuckDB, through `clients/differential`. `PERFQL_QUERIES` sets how many, and `PERFQL` the command.

use std::env;

use itertools::Itertools;
use perfql_tests::{Daemon, Run, corpus, workspace};

#[test]
#[ignore = "needs the corpus, and python3 with tests/clients/requirements.txt"]
fn random_queries_give_duckdbs_rows_or_a_hint() {
    let command = env::var("PERFQL").unwrap_or(env!("CARGO_BIN_EXE_perfql-under-test").into());
    let demo =
        ["demo.data", "pipeline.data", "symfs"].map(|name| workspace().join("demo").join(name).display().to_string());
    let public = ["systemwide.0-3.8", "ctx_switch_namespaces-4.14"]
        .map(|name| corpus(name).canonicalize().unwrap().display().to_string());
    let workers = [(); 2].map(|()| Daemon::start(&command, ["worker", "--root", "/"]));
    let on_workers = format!("--partitions 2 --workers {}", workers.iter().map(|worker| &worker.url).join(","));
    let servers = ["--partitions 1", "--partitions 3 --batch-size 7", "--partitions 16", &on_workers].map(|flags| {
        let profiles = ["serve", &demo[0], &demo[1], &public[0], &public[1], "--symfs", &demo[2]];
        Daemon::start(&command, profiles.into_iter().chain(flags.split(' ')))
    });
    let count: usize = env::var("PERFQL_QUERIES").map_or(300, |count| count.parse().unwrap());
    for first in (0..count).step_by(1000) {
        let script = Run::tool("python3").arg("-B").arg(workspace().join("tests/clients/differential/compare.py"));
        let output = script
            .args([first, 1000.min(count - first)].map(|it| it.to_string()))
            .args(servers.iter().map(|it| &it.url))
            .output();
        println!("{}", output.stdout);
        assert_eq!(output.code, Some(0), "{}", output.stderr);
    }
}
