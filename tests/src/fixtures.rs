//! Profiles that several tests share. `.slt` files open them by name.

use std::path::PathBuf;

use perfql_perfdata::attr::field;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::synthetic::{KERNEL_START, Mapping};
use crate::{Event, Layout, Profile, Program, Scratch, branch};

/// Writes the fixture of that name, unless `scratch` holds it already.
pub fn write(name: &str, scratch: &Scratch) -> PathBuf {
    let path = scratch.join(format!("{name}.data"));
    if path.exists() {
        return path;
    }
    let profile = match name {
        "timeline" => timeline(&app(scratch)),
        "calls" => calls(&app(scratch)),
        "two_events" => two_events(&app(scratch)),
        "jumps" => jumps(&app(scratch)),
        "memory" => memory(&app(scratch)),
        "busy" => busy(&app(scratch), 64, 3000),
        _ => panic!("there is no fixture named {name}"),
    };
    profile.write_as(path, Layout::OUT_OF_ORDER)
}

/// One function a line, so that `hash` is at `app.c:1` and `main` at `app.c:6`.
pub const APP: &str = "\
void hash(void) {}
void parse(void) { hash(); }
void render(void) { hash(); }
void walk(int depth) { if (depth) walk(depth - 1); hash(); }
void serve(void) { parse(); render(); walk(3); }
int main(void) { serve(); }
_Alignas(64) long table[64] = {1};
";

/// [`APP`], compiled once for each `scratch`. It is no PIE, because perf finds no lines in a small one.
pub fn app(scratch: &Scratch) -> Program {
    let path = scratch.join("app");
    if path.exists() { Program::read(&path) } else { Program::c(scratch, "app", APP, &["-no-pie"]) }
}

/// The stack of a sample at the start of the first function, called by the second, and so on.
pub fn stack(program: &Program, functions: &[&str]) -> Vec<u64> {
    let callers = functions.windows(2).map(|pair| program.return_address(pair[1], pair[0]));
    [program.address(functions[0])].into_iter().chain(callers).collect()
}

/// A serial phase in `parse`, then two threads in `render`. Each `*` is a sample of period 1000.
///
/// ```text
/// microseconds    1   2   3   4   5   6   7   8   9   10
/// 10 app, CPU 0   *===*===*===|===*===*===|out    in|=*
/// 11 worker, CPU 1          in|====*===*======*===|exit
/// running         1           2           1       0 1
/// ```
pub fn timeline(app: &Program) -> Profile {
    let (main, worker) = ((10, 10), (10, 11));
    let (parse, render) = (stack(app, &["parse", "serve", "main"]), stack(app, &["render", "serve", "main"]));
    let mut profile = Profile::new([Event::cpu_clock().callchains().switches()]);
    profile.launch(10, app);
    for time in [1000, 2000, 3000, 10_000] {
        profile.sample(time, main).stack(parse.clone());
    }
    profile.fork(3500, main, worker);
    profile.switch_in(4000, worker).cpu(1);
    profile.comm(4100, worker, "worker").cpu(1);
    for (time, task, cpu) in [(5000, main, 0), (5200, worker, 1), (6000, main, 0), (6200, worker, 1), (8000, worker, 1)]
    {
        profile.sample(time, task).cpu(cpu).stack(render.clone());
    }
    profile.switch_out(7000, main);
    profile.exit(9000, worker).cpu(1);
    profile.switch_in(9500, main);
    profile.entries.sort_by_key(|entry| entry.time);
    profile
}

/// Five stacks with periods that add up to 1000, and no switches. One recurses, and one ends in an unknown kernel.
pub fn calls(app: &Program) -> Profile {
    let mut profile = Profile::new([Event::cpu_clock().callchains()]);
    profile.map_kernel();
    profile.launch(10, app);
    profile.sample(1000, 10).period(400).stack(stack(app, &["hash", "parse", "serve", "main"]));
    profile.sample(2000, 10).period(250).stack(stack(app, &["hash", "render", "serve", "main"]));
    profile.sample(3000, 10).period(200).stack(stack(app, &["hash", "walk", "walk", "walk", "serve", "main"]));
    profile.sample(4000, 10).period(100).stack(stack(app, &["parse", "serve", "main"]));
    profile.sample(5000, 10).period(50).stack([vec![KERNEL_START + 0x100], stack(app, &["serve", "main"])].concat());
    profile
}

/// `cpu-clock` has 3000 in `parse` (one sample) and 1000 in `render` (two). `page-faults` has 7 in `render`.
pub fn two_events(app: &Program) -> Profile {
    let mut profile = Profile::new([Event::cpu_clock(), Event::page_faults()]);
    profile.launch(10, app);
    profile.sample(1000, 10).ip(app.address("parse")).period(3000);
    profile.sample(2000, 10).ip(app.address("render")).period(500);
    profile.sample(3000, 10).ip(app.address("render")).period(7).event(1);
    profile.sample(4000, 10).ip(app.address("render")).period(500);
    profile
}

/// Branch stacks: `serve -> parse -> hash` twice with period 300, and `serve -> render` once with 400.
pub fn jumps(app: &Program) -> Profile {
    let jump = |from, to, cycles| branch(app.address(from) + 4, app.address(to), cycles);
    let mut profile = Profile::new([Event::cycles().branches()]);
    profile.launch(10, app);
    for (time, cycles) in [(1000, 10), (2000, 13)] {
        let branches = [jump("parse", "hash", cycles), jump("serve", "parse", 5)];
        profile.sample(time, 10).ip(app.address("hash")).period(300).branches(branches);
    }
    profile.sample(3000, 10).ip(app.address("render")).period(400).branches([jump("serve", "render", 7)]);
    profile
}

/// A load of `table[9]` that hits L1 in cgroup `/jobs/a`, and a store to the heap that misses L3 in `/jobs/ab`.
pub fn memory(app: &Program) -> Profile {
    let fields = field::ADDR | field::PHYS_ADDR | field::WEIGHT_STRUCT | field::DATA_SRC | field::CGROUP;
    let mut profile = Profile::new([Event::cycles().sampling(fields | field::DATA_PAGE_SIZE | field::CODE_PAGE_SIZE)]);
    profile.comm(0, 10, "app");
    for mapping in app.mappings() {
        profile.map(0, 10, mapping);
    }
    profile.map(0, 10, Mapping { executable: false, ..Mapping::code("[heap]", 0x1000_0000..0x1010_0000) });
    profile.cgroup(0, 5, "/jobs/a");
    profile.cgroup(0, 6, "/jobs/ab");
    profile.sample(1000, 10).ip(app.address("hash")).fields(|it| {
        (it.addr, it.phys_addr, it.cgroup) = (app.address("table") + 72, 0x9048, 5);
        (it.weight, it.data_page_size, it.code_page_size) = (30 | 7 << 32 | 2 << 48, 4096, 4096);
        it.data_src = 2 | (2 | 8) << 5 | 2 << 19 | (2 | 8) << 26 | 1 << 33;
    });
    profile.sample(2000, 10).ip(app.address("parse")).fields(|it| {
        (it.addr, it.cgroup, it.weight, it.data_page_size) = (0x1000_007f, 6, 250, 2 << 20);
        it.data_src = 4 | (4 | 64) << 5 | 16 << 19 | 2 << 24 | (4 | 32) << 26 | 3 << 33;
    });
    profile
}

/// One thread for each CPU, which runs, sleeps and is sampled at random. No two records share a time.
pub fn busy(app: &Program, cpus: u32, records: u64) -> Profile {
    let stacks = [
        ["hash", "parse", "serve"],
        ["hash", "render", "serve"],
        ["parse", "serve", "main"],
        ["walk", "walk", "serve"],
    ];
    let stacks = stacks.map(|functions| stack(app, &functions));
    let mut profile = Profile::new([Event::cpu_clock().callchains().switches()]).cpus(cpus);
    profile.launch(100, app);
    for thread in 1..cpus {
        profile.fork(thread.into(), 100, (100, 100 + thread as i32));
    }
    let mut random = StdRng::seed_from_u64(1);
    let mut running: Vec<bool> = (0..cpus).map(|cpu| cpu == 0).collect();
    for step in 0..records {
        let (time, cpu) = (1_000_000 + step * 1000, random.random_range(0..cpus));
        let (task, is_running) = ((100, 100 + cpu as i32), &mut running[cpu as usize]);
        // The load swells and ebbs, so that most levels are met.
        let load = 0.5 - 0.5 * (step as f64 / records as f64 * std::f64::consts::TAU).cos();
        let entry = match (*is_running, random.random_bool(load)) {
            (false, false) => continue,
            (false, true) => profile.switch_in(time, task),
            (true, false) if random.random() => profile.switch_out(time, task),
            (true, _) => {
                let stack = stacks[random.random_range(0..stacks.len())].clone();
                profile.sample(time, task).cpu(cpu).period(random.random_range(1..100_000)).stack(stack);
                continue;
            }
        };
        entry.cpu(cpu);
        *is_running = !*is_running;
    }
    profile
}
