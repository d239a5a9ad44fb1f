//! Advice for users who type a subcommand or flag of perf that perfql does not have.

/// perf's subcommands, each with the alternative to suggest.
const SUBCOMMANDS: &[(&[&str], &str)] = &[
    (&["stat"], "count with `perf stat record`, and then query the table counters"),
    (&["top"], "there is no live view; run `perfql record -a -g -- sleep 5`, and then `perfql browse`"),
    (
        &["sched", "timechart"],
        "run `perfql record --off-cpu`, and then `perfql timeline`, `perfql -f wall_time` or `perfql -f wakers`",
    ),
    (
        &["lock"],
        "for the waits of a program's threads, run `perfql record --off-cpu`, and then `perfql -f off_cpu`; for the kernel's locks there is no equivalent",
    ),
    (&["mem"], "record with `perf mem record`, and then run `perfql report --mem-mode` or `perfql -f memory_levels`"),
    (&["c2c"], "there is no equivalent; the nearest is `perfql report --mem-mode -s dcacheline,snoop,symbol`"),
    (&["list"], "run `perfql -c 'SELECT * FROM host.pmu_events'`"),
    (&["archive"], "run `perfql pack`, which writes one file that needs no binaries"),
    (&["evlist"], "run `perfql -c 'SELECT * FROM events'`"),
    (&["buildid-list"], "run `perfql -c 'SELECT * FROM build_ids'`"),
    (&["data"], "run `perfql export`, or `perfql -c 'SELECT * FROM samples' -o samples.parquet`"),
    (
        &["bench", "buildid-cache", "ftrace", "inject", "kmem", "kvm", "kwork", "probe", "trace"],
        "there is no equivalent; use perf",
    ),
];

/// The flags of `perf report`, each with the alternative to suggest.
const REPORT_FLAGS: &[(&[&str], &str)] = &[
    (&["--ignore-callees"], "use `--parent REGEX -s parent`, which gathers the samples under each such function"),
    (&["-D", "--dump-raw-trace"], "query the table records"),
    (
        &["-M", "--disassembler-style", "--source", "--no-source", "--percent-type"],
        "use `perfql annotate`, which takes -M and --no-source",
    ),
    (&["--event"], "leave it out: a report has a table for each event"),
    (&["--asm-raw"], "query the table instructions"),
    (&["--prefix", "--prefix-strip"], "use --source-dir, which tries each ending of a recorded path"),
    (
        &["--addr2line", "--addr2line-style", "--objdump", "--unwind-style"],
        "leave it out: perfql runs no other program",
    ),
    (
        &["-m", "--modules", "--demangle-kernel", "--ignore-vmlinux"],
        "leave it out; --kallsyms and --vmlinux choose the kernel's symbols",
    ),
    (&["--branch-history"], "query the view streams, or the table branches"),
    (&["--total-cycles"], "use `-b -s symbol_from,cycles`, or query the table branches"),
    (&["--group-sort-idx", "--show-ref-call-graph"], "leave it out: each event has a table of its own"),
    (&["--pretty"], "use -T, or --format"),
    (&["--raw-trace"], "use `-s trace`, or a tracepoint's field as a sort key"),
    (&["--samples"], "use `perfql script` with the same filters"),
    (
        &["--switch-on", "--switch-off", "--show-on-off-events"],
        "find the times with `perfql script`, and give them to --time",
    ),
    (&["--gtk"], "use --tui, or `perfql export`"),
    (&["--itrace", "--stitch-lbr"], "there is no equivalent; use perf"),
];

fn advice(table: &[(&[&str], &'static str)], name: &str) -> Option<&'static str> {
    table.iter().find(|(names, _)| names.contains(&name)).map(|(_, advice)| *advice)
}

pub fn for_subcommand(name: &str) -> Option<&'static str> {
    advice(SUBCOMMANDS, name)
}

pub fn for_report_flag(flag: &str) -> Option<&'static str> {
    advice(REPORT_FLAGS, flag.split('=').next()?)
}
