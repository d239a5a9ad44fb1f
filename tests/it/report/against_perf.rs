//! Random combinations of keys and filters, against perf. The choices leave out only what
//! docs/report.md lists as a deliberate difference.

use std::path::Path;

use perfql_perfdata::attr::field;
use perfql_perfdata::features::{CoreAndSocket, CpuTopology, SampleTime};
use perfql_tests::{Db, Event, Layout, Profile, Program, Scratch, branch, corpus, fixtures, perf};
use rand::prelude::*;

use super::report;

fn our_lines(profile: &Path, flags: &str) -> Vec<String> {
    let text = report(profile, flags).args(["-g", "none", "-q", "-t", "\x02"]).succeeds().stdout;
    text.lines().filter(|line| !line.is_empty()).map(|line| line.replace('\x02', " ")).collect()
}

fn their_lines(profile: &Path, flags: &str) -> Vec<String> {
    perf::report(profile, flags).into_iter().flat_map(|section| section.rows).map(|row| row.join(" ")).collect()
}

/// Both must have the same rows and, unless `-F` makes perf sort by keys, the same order of shares. It gives the number
/// of rows.
fn compare(profile: &Path, flags: &str) -> usize {
    let squeezed = |lines: Vec<String>| {
        // perf fills a wide CPU column with zeros.
        let cells = |line: &String| {
            line.split_whitespace().map(|cell| cell.trim_start_matches('0')).collect::<Vec<_>>().join(" ")
        };
        let mut lines: Vec<String> = lines.iter().map(cells).collect();
        lines.sort();
        lines
    };
    let (ours, theirs) = (our_lines(profile, flags), their_lines(profile, flags));
    let leading = |lines: &[String]| -> Vec<String> {
        lines.iter().filter_map(|line| line.split_whitespace().next().map(String::from)).collect()
    };
    let is_in_order = flags.contains("-F") || leading(&ours) == leading(&theirs);
    let (ours, theirs) = (squeezed(ours), squeezed(theirs));
    let only = |these: &[String], those: &[String]| {
        these.iter().filter(|line| those.binary_search(line).is_err()).take(4).cloned().collect::<Vec<_>>()
    };
    assert!(
        ours == theirs,
        "{flags}\nonly perfql: {:#?}\nonly perf: {:#?}\n{} and {} rows",
        only(&ours, &theirs),
        only(&theirs, &ours),
        ours.len(),
        theirs.len()
    );
    assert!(is_in_order, "{flags}: the rows are in another order");
    ours.len()
}

struct Choices {
    /// Also those that perf gets right with Children.
    keys: &'static [&'static str],
    keys_without_children: &'static [&'static str],
    fields: &'static [&'static str],
    filters: Vec<String>,
    /// The flags that go with Children, if it is tried.
    children: Option<&'static str>,
    always: &'static str,
}

fn try_combinations(profile: &Path, choices: &Choices, count: usize, seed: u64) {
    let random = &mut StdRng::seed_from_u64(seed);
    let mut with_rows = 0;
    for _ in 0..count {
        let children = choices.children.filter(|_| random.random_bool(0.3));
        let keys = [choices.keys, if children.is_some() { &[] } else { choices.keys_without_children }].concat();
        let (key_count, field_count, filter_count) =
            (random.random_range(1..=3), random.random_range(0..=2), random.random_range(0..=2));
        let keys: Vec<_> = keys.sample(random, key_count).copied().collect();
        let mut fields = vec!["overhead", "sample"];
        fields.extend(choices.fields.sample(random, field_count));
        fields.splice(0..0, children.map(|_| "overhead_children"));
        let mut filters: Vec<_> = choices.filters.sample(random, filter_count).cloned().collect();
        filters.sort();
        filters.dedup_by_key(|filter| filter.split(' ').next().map(String::from));
        let percentage = ["absolute", "relative"].choose(random).unwrap();
        // With `symbol` in -s, perf adds an IPC key that splits the rows.
        let joiner = if keys.iter().any(|key| key.contains("symbol")) { "," } else { " -s " };
        let flags = format!(
            "{} {} --no-inline -F {}{joiner}{} --percentage {percentage} {}",
            choices.always,
            children.unwrap_or("--no-children"),
            fields.join(","),
            keys.join(","),
            filters.join(" ")
        );
        with_rows += usize::from(compare(profile, &flags) > 0);
    }
    assert!(with_rows * 10 >= count * 8, "only {with_rows} of {count} combinations had rows");
}

fn strings(filters: &[&str]) -> Vec<String> {
    filters.iter().map(|filter| filter.to_string()).collect()
}

/// 96 CPUs on two sockets, three programs whose threads are renamed, and two events.
fn many_cores(scratch: &Scratch, event: impl Fn(Event) -> Event) -> std::path::PathBuf {
    const CPUS: u32 = 96;
    let programs = ["app", "server", "batch7"].map(|name| Program::c(scratch, name, fixtures::APP, &["-no-pie"]));
    let mut profile = Profile::new([event(Event::cpu_clock().switches()), event(Event::page_faults())]).cpus(CPUS);
    let ids = (0..CPUS).map(|cpu| CoreAndSocket { core: cpu, socket: cpu / 48 }).collect();
    let (sockets, cores) = (strings(&["0-47", "48-95"]), (0..CPUS).map(|cpu| cpu.to_string()).collect());
    profile.features.cpu_topology = Some(CpuTopology { sockets, cores, ids, ..Default::default() });
    profile.features.sample_time = Some(SampleTime { first: 1_000_000_000, last: 2_000_000_000 });
    let task = |cpu: u32| (1000 * (1 + cpu as i32 % 3), 1000 * (1 + cpu as i32 % 3) + cpu as i32 / 3);
    for (cpu, program) in (0..).zip(&programs) {
        profile.launch(task(cpu).0, program);
    }
    for cpu in 3..CPUS {
        profile.fork(cpu.into(), task(cpu).0, task(cpu));
    }
    profile.cgroup(0, 5, "/jobs/a");
    profile.cgroup(0, 6, "/jobs/b");
    let stacks: [&[&str]; 5] = [
        &["hash", "parse", "serve", "main"],
        &["hash", "render", "serve", "main"],
        &["parse", "serve", "main"],
        &["hash", "walk", "walk", "walk", "serve"],
        &["main"],
    ];
    let random = &mut StdRng::seed_from_u64(4);
    let mut running: Vec<bool> = (0..CPUS).map(|cpu| cpu == 0).collect();
    for step in 0..4000 {
        let (time, cpu) = (1_000_000_000 + step * 250_000, random.random_range(0..CPUS));
        let (program, is_running) = (&programs[cpu as usize % 3], &mut running[cpu as usize]);
        let entry = match (*is_running, random.random_range(0..100)) {
            (false, chance) if chance < step % 1500 / 15 => profile.switch_in(time, task(cpu)),
            (false, _) => continue,
            (true, 0..25) => profile.switch_out(time, task(cpu)),
            (true, 25..28) => {
                profile.comm(time, task(cpu), format!("worker{}", cpu % 5)).cpu(cpu);
                continue;
            }
            (true, _) => {
                let mut stack = fixtures::stack(program, stacks.choose(random).unwrap());
                stack[0] += random.random_range(0..3);
                let jumps = stack
                    .windows(2)
                    .map(|call| branch(call[1] - 5, call[0], random.random_range(0..4)))
                    .collect::<Vec<_>>();
                let sample = profile.sample(time, task(cpu)).cpu(cpu).event(usize::from(random.random_bool(0.2)));
                sample.period(random.random_range(1..100_000)).stack(stack).branches(jumps).fields(|it| {
                    (it.weight, it.cgroup) =
                        (random.random_range(0..4) | random.random_range(0..3) << 32, random.random_range(5..8));
                    (it.transaction, it.code_page_size) = (
                        *[0, 1, 2 | 4, 2 | 8 | 32, 2 | 4 | 7 << 32].choose(random).unwrap(),
                        *[4096, 2 << 20].choose(random).unwrap(),
                    );
                });
                continue;
            }
        };
        entry.cpu(cpu);
        *is_running = !*is_running;
    }
    profile.write_as(scratch.join("many.data"), Layout::OUT_OF_ORDER)
}

fn many_core_filters() -> Vec<String> {
    strings(&[
        "--comms app,worker1",
        "--comms server,absent",
        "--pid 1000,3000",
        "--tid 1000,1001,2003,3007",
        "--dsos app,server",
        "--dsos batch7,absent",
        "--symbols hash,main",
        "--symbols parse,absent",
        "--parallelism 1-30",
        "--parallelism 8,0x10,20-96",
        "--cpu 0-40,90",
        "--time 1.2,1.75",
        "--time 25%/2,25%/4",
        "--time 10%-60%",
        "--hide-unresolved",
        "--percent-limit 0.4",
    ])
}

#[test]
#[ignore = "needs perf"]
fn a_synthetic_many_core_profile() {
    let scratch = Scratch::new();
    let choices = Choices {
        keys: &["pid", "tgid", "comm", "comm_nodigit", "dso", "sym", "cpu", "dso_size"],
        keys_without_children: &["parallelism", "socket", "time", "srcline", "srcfile", "symoff", "addr"],
        fields: &["latency", "period", "overhead_us", "overhead_sys"],
        filters: many_core_filters(),
        children: Some("--children"),
        always: "",
    };
    try_combinations(&many_cores(&scratch, Event::callchains), &choices, 110, 1);
}

#[test]
#[ignore = "needs perf"]
fn weights_cgroups_and_transactions() {
    let scratch = Scratch::new();
    let fields = field::WEIGHT_STRUCT | field::CGROUP | field::TRANSACTION | field::CODE_PAGE_SIZE;
    let choices = Choices {
        keys: &[
            "sym",
            "local_weight",
            "weight",
            "local_ins_lat",
            "ins_lat",
            "cgroup",
            "cgroup_id",
            "transaction",
            "code_page_size",
        ],
        keys_without_children: &[],
        fields: &["period", "weight1", "weight2"],
        filters: many_core_filters(),
        children: None,
        always: "",
    };
    try_combinations(&many_cores(&scratch, |event| event.sampling(fields)), &choices, 25, 2);
}

#[test]
#[ignore = "needs perf"]
fn branch_mode() {
    let scratch = Scratch::new();
    let path = many_cores(&scratch, Event::branches);
    let choices = Choices {
        keys: &["comm", "dso_from", "dso_to", "symbol_from", "symbol_to", "cycles", "mispredict", "in_tx", "abort"],
        keys_without_children: &[],
        fields: &["latency", "period"],
        filters: many_core_filters(),
        children: None,
        always: "-b",
    };
    try_combinations(&path, &choices, 25, 3);
    // With the object among the keys, because perf merges the lines of programs that share an address.
    assert!(compare(&path, "-b -F overhead,sample -s dso_from,srcline_from,srcline_to") > 0);
}

#[test]
#[ignore = "needs perf"]
fn rows_are_in_perfs_order() {
    let scratch = Scratch::new();
    let path = many_cores(&scratch, Event::callchains);
    for keys in ["comm,dso,sym", "pid", "cpu,sym", "dso,comm_nodigit"] {
        for order in ["--no-children", "--children", "--no-children --latency", "--children --latency"] {
            assert!(compare(&path, &format!("{order} --no-inline -s {keys}")) > 5);
        }
    }
    assert!(compare(&path, "--no-children --hierarchy -s comm,sym") > 5);
}

#[test]
#[ignore = "needs perf"]
fn rows_of_equal_weight_are_in_perfs_order() {
    let scratch = Scratch::new();
    let programs = ["beta", "alpha"].map(|name| Program::c(&scratch, name, fixtures::APP, &["-no-pie"]));
    let mut profile = Profile::new([Event::cpu_clock()]);
    let mut times = 1000..;
    for (pid, program) in (10..).zip(&programs) {
        profile.launch(pid, program);
        for (function, period) in [("walk", 5), ("hash", 5), ("serve", 9), ("main", 5), ("parse", 9)] {
            profile.sample(times.next().unwrap(), pid).ip(program.address(function)).period(period);
        }
    }
    let path = profile.write(scratch.join("ties.data"));
    for flags in ["-s comm,sym", "-s dso,sym", "-s sym,dso", "-s pid,sym", "-s srcline,comm"] {
        let words = |lines: Vec<String>| lines.join(" ").split_whitespace().map(String::from).collect::<Vec<_>>();
        assert_eq!(words(our_lines(&path, flags)), words(their_lines(&path, flags)), "{flags}");
    }
}

/// Each inlined function is in one place, and no call is the last instruction of one: there perf and perfql differ.
#[test]
#[ignore = "needs perf"]
fn inlined_functions_have_the_rows_that_perf_gives_them() {
    let scratch = Scratch::new();
    let source = "
        #define INLINED static inline __attribute__((always_inline))
        volatile int sink;
        void leaf(void) {}
        INLINED void inner(void) { leaf(); sink++; }
        INLINED void middle(void) { inner(); sink++; }
        void outer(void) { middle(); sink++; }
        INLINED void aside(void) { outer(); sink++; }
        int main(void) { aside(); leaf(); sink++; }";
    let program = Program::c(&scratch, "nested", source, &["-no-pie"]);
    let mut profile = Profile::new([Event::cpu_clock().callchains()]);
    profile.launch(10, &program);
    let deep = fixtures::stack(&program, &["leaf", "outer", "main"]);
    profile.sample(1000, 10).period(500).stack(deep.clone());
    profile.sample(2000, 10).period(300).stack(deep[1..].to_vec());
    profile.sample(3000, 10).period(200).stack(fixtures::stack(&program, &["leaf", "main"]));
    let path = profile.write(scratch.join("nested.data"));
    assert_eq!(compare(&path, "--children --inline -s sym"), 6);
    assert_eq!(compare(&path, "--children --inline -s comm,dso,sym --symbols leaf,main"), 6);
    assert_eq!(compare(&path, "--children --no-inline -s sym"), 3);
}

#[test]
#[ignore = "needs perf and root"]
fn a_real_recording() {
    let scratch = Scratch::new();
    let source = "
        #include <pthread.h>
        #include <sys/prctl.h>
        #include <unistd.h>
        void spin(long count) { for (volatile long i = 0; i < count; i++); }
        void step(int depth) { if (depth) step(depth - 1); else spin(300000); getppid(); }
        void *work(void *unused) { prctl(PR_SET_NAME, \"helper2\"); for (int i = 0; i < 150; i++) { step(i % 4); usleep(1); } return unused; }
        int main(void) {
            pthread_t ids[3];
            spin(30000000);
            for (int i = 0; i < 3; i++) pthread_create(&ids[i], 0, work, 0);
            for (int i = 0; i < 3; i++) pthread_join(ids[i], 0);
        }";
    let program = Program::c(&scratch, "real", source, &["-pthread", "-no-pie"]);
    let path = perf::record(
        scratch.join("real.data"),
        "-e cpu-clock -g --switch-events --sample-cpu --timestamp-boundary -m 1024",
        [&program.path],
    );
    let tids = Db::open([&path]).lines("SELECT tid FROM threads WHERE comm = 'helper2' ORDER BY tid LIMIT 2").join(",");
    let mut filters = strings(&[
        "--comms helper2",
        "--dsos real,[kernel.kallsyms]",
        "--symbols spin,step",
        "--parallelism 1",
        "--parallelism 1-2",
        "--time 0%-70%",
        "--cpu 0-1",
        "--percent-limit 1.0137",
    ]);
    filters.push(format!("--tid {tids}"));
    let choices = Choices {
        keys: &["pid", "tgid", "comm", "comm_nodigit", "dso", "sym", "cpu"],
        keys_without_children: &["parallelism", "socket", "time", "symoff", "addr"],
        fields: &["latency", "period", "overhead_us", "overhead_sys"],
        filters,
        children: Some("--children --hide-unresolved --symbols spin,step"),
        always: "",
    };
    try_combinations(&path, &choices, 50, 4);
}

#[test]
#[ignore = "needs perf and the corpus"]
fn memory_branch_and_tracepoint_keys_on_the_corpus() {
    let cases = [
        ("weight_struct", "--mem-mode -F overhead,sample -s local_weight,mem,snoop,tlb,locked,blocked"),
        (
            "weight_struct",
            "--mem-mode -F overhead,dso_daddr,symbol_daddr,dcacheline --dsos mmanager,borglet,highlanderd",
        ),
        ("weight_struct", "--mem-mode -F overhead,weight1 -s dso,data_page_size,local_ins_lat"),
        ("branch-4.14", "-F overhead,sample -s comm,dso_from,dso_to"),
        ("callgraph_and_branch-3.8", "-F overhead,sample -s comm,dso_from,dso_to"),
    ];
    for (file, flags) in cases {
        assert!(compare(&corpus(file), flags) > 0, "{flags}");
    }
    let scratch = Scratch::new();
    let path = perf::record(
        scratch.join("traced.data"),
        "-e sched:sched_process_exec,sched:sched_process_fork",
        ["sh", "-c", "true | cat"],
    );
    assert!(compare(&path, "-n") > 0);
    assert!(report(&path, "-F sample -s exec.filename").csv().lines().iter().any(|line| line.ends_with("/cat")));
}
