//! Parallelism where perf's counter goes wrong. A simulated machine knows the truth, and writes it
//! into each sample's period.

use perfql_engine::{ParallelismRule, SessionOptions};
use perfql_perfdata::attr::field;
use perfql_tests::{Db, Event, Layout, Profile, Scratch, perf};

use crate::perfql;

const MAIN: (i32, i32) = (10, 10);
const WORKER: (i32, i32) = (10, 11);
const OTHER: (i32, i32) = (20, 20);
const IDLE: (i32, i32) = (0, 0);

struct Machine {
    profile: Profile,
    on_cpu: [(i32, i32); 4],
    time: u64,
    is_cpu_wide: bool,
    sampled_cpus: usize,
    loses_next_switch: bool,
}

impl Machine {
    fn new(event: Event, is_cpu_wide: bool) -> Machine {
        let profile = Profile::new([event.switches()]);
        Machine { profile, on_cpu: [IDLE; 4], time: 1000, is_cpu_wide, sampled_cpus: 4, loses_next_switch: false }
    }

    /// A command that runs from its exec, so that there is no first switch in.
    fn launched(event: Event) -> Machine {
        let mut machine = Machine::new(event, false);
        machine.on_cpu[0] = MAIN;
        machine
    }

    fn now(&mut self) -> u64 {
        self.time += 10;
        self.time
    }

    fn run(&mut self, cpu: u32, task: (i32, i32)) -> &mut Self {
        let (before, time) = (std::mem::replace(&mut self.on_cpu[cpu as usize], task), self.now());
        if std::mem::take(&mut self.loses_next_switch) {
            self.profile.lost(time, MAIN, 1).cpu(cpu);
        } else if self.is_cpu_wide {
            self.profile.switch_cpu(time, cpu, before, task);
        } else {
            if before != IDLE {
                self.profile.switch_out(time, before).cpu(cpu);
            }
            if task != IDLE {
                self.profile.switch_in(time + 1, task).cpu(cpu);
            }
        }
        self
    }

    fn losing(&mut self) -> &mut Self {
        self.loses_next_switch = true;
        self
    }

    /// Where whole CPUs are recorded, a last switch out follows, by which time the task has no id.
    fn exit(&mut self, cpu: u32) -> &mut Self {
        let (task, time) = (std::mem::replace(&mut self.on_cpu[cpu as usize], IDLE), self.now());
        self.profile.exit(time, task).cpu(cpu);
        if self.is_cpu_wide {
            self.profile.switch_cpu(time + 1, cpu, (-1, -1), IDLE);
        }
        self
    }

    /// Samples the CPUs from the last to the first.
    fn tick(&mut self) -> &mut Self {
        let running = self.on_cpu.iter().filter(|&&task| task != IDLE).count().max(1) as u64;
        for cpu in (0..self.sampled_cpus).rev() {
            let (task, time) = (self.on_cpu[cpu], self.now());
            if task != IDLE || self.is_cpu_wide {
                self.profile.sample(time, task).cpu(cpu as u32).period(running);
            }
        }
        self
    }

    /// One thread, then two, then one again, with the main thread on CPU 0 throughout.
    fn phases(&mut self) -> &mut Self {
        self.tick().tick().run(1, WORKER).tick().run(1, IDLE).tick().run(2, WORKER).tick().tick().exit(2).tick()
    }

    /// Checks `auto` against the truth, and whether perf's counter would have been right.
    fn check(&self, rule: &str, is_counter_right: bool) {
        let scratch = Scratch::new();
        let path = self.profile.write_as(scratch.join("machine.data"), Layout::OUT_OF_ORDER);
        let with = |parallelism_rule| Db::with(SessionOptions { parallelism_rule, ..Default::default() }, [&path]);
        let wrong = "SELECT count(*) FROM samples WHERE parallelism IS DISTINCT FROM period";
        let auto = with(ParallelismRule::Auto);
        assert_eq!(auto.lines("SELECT DISTINCT rule FROM parallelism"), [rule]);
        assert!(auto.count("SELECT count(DISTINCT period) FROM samples") > 1);
        assert_eq!(auto.count(wrong), 0);
        assert_eq!(with(ParallelismRule::Lanes).count(wrong), 0);
        assert_eq!(
            auto.count("SELECT count(*) FROM samples s JOIN parallelism p USING (step_id) WHERE level <> parallelism"),
            0
        );
        assert_eq!(auto.count("SELECT count(*) FROM samples WHERE (latency = 0) <> (tid = 0)"), 0);
        let counted = with(ParallelismRule::Counter).query(wrong);
        assert_eq!(counted.value::<i64>() == 0, is_counter_right);
        assert_eq!(counted.warns_of("--parallelism-rule lanes"), rule == "lanes");
    }
}

/// With CPUs as lanes, and with threads.
fn per_task_events() -> [Event; 2] {
    [Event::cpu_clock(), Event::cpu_clock().without(field::CPU)]
}

#[test]
fn a_launched_command_uses_the_counter() {
    per_task_events().into_iter().for_each(|event| Machine::launched(event).phases().check("counter", true));
}

#[test]
fn a_delayed_start_uses_the_counter_of_its_dummy_event() {
    let mut machine = Machine::launched(Event::cpu_clock());
    machine.profile.events = vec![Event::cpu_clock().attached(), Event::new("dummy:u", 1, 9).switches()];
    machine.run(1, WORKER).run(1, IDLE).phases().check("counter", true);
}

/// On a hybrid machine perf enables its tracking event before the exec, and with `-p` the target
/// may be asleep. Either way the first record is a switch in.
#[test]
fn serial_code_after_a_first_switch_in_is_level_1() {
    for event in per_task_events() {
        Machine::new(event.attached(), false).run(0, MAIN).phases().check("lanes", false);
    }
}

#[test]
fn an_attach_to_two_preempted_threads_finds_both() {
    for event in per_task_events() {
        Machine::new(event.attached(), false)
            .run(0, MAIN)
            .run(1, WORKER)
            .tick()
            .run(1, IDLE)
            .phases()
            .check("lanes", false);
    }
}

#[test]
fn a_busy_system_wide_recording_is_not_serial() {
    let mut machine = Machine::new(Event::cpu_clock().attached(), true);
    machine.run(0, MAIN).run(3, OTHER).phases().run(3, (30, 30)).exit(3).run(3, OTHER).tick().check("lanes", false);
}

#[test]
fn idle_cpus_do_not_count_and_their_samples_have_no_latency() {
    let mut machine = Machine::new(Event::cpu_clock().attached(), true);
    machine.tick().run(0, MAIN).phases().exit(0).tick().check("lanes", false);
}

#[test]
fn switches_of_all_cpus_count_when_only_some_are_sampled() {
    for sampled_cpus in [1, 2] {
        let mut machine = Machine { sampled_cpus, ..Machine::new(Event::cpu_clock().attached(), true) };
        machine.run(0, MAIN).run(3, OTHER).phases().exit(3).tick().check("lanes", false);
    }
}

#[test]
fn a_lost_switch_out_does_no_harm_past_the_lanes_next_record() {
    for event in per_task_events() {
        Machine::launched(event)
            .tick()
            .run(1, WORKER)
            .losing()
            .run(1, IDLE)
            .run(1, WORKER)
            .run(1, IDLE)
            .phases()
            .check("lanes", false);
    }
}

#[test]
fn a_sample_makes_up_for_a_lost_switch_in() {
    for event in per_task_events() {
        Machine::launched(event).tick().losing().run(1, WORKER).tick().run(1, IDLE).phases().check("lanes", false);
    }
}

#[test]
fn one_process_of_a_system_wide_recording_has_its_own_parallelism() {
    let scratch = Scratch::new();
    let mut machine = Machine::new(Event::cpu_clock().attached(), true);
    machine.run(0, MAIN).run(3, OTHER).phases();
    let path = machine.profile.write(scratch.join("all.data"));
    let of = |pid: &str, sql| perfql().arg(&path).args(["--parallelism-of", pid]).query(sql);
    // The other process runs throughout, so the truth is one less than the machine's.
    let levels = "SELECT period - 1, parallelism, count(*) FROM samples WHERE pid = 10 GROUP BY 1, 2 ORDER BY 1";
    assert_eq!(of("10", levels).lines(), ["1 1 4", "2 2 6"]);
    assert_eq!(of("10", "SELECT sum(latency) FROM samples WHERE pid <> 10").value::<f64>(), 0.0);
    assert!(of("99", levels).warns_of("no process has the pid 99"));
}

/// Truth by construction on a real kernel: this thread is alone in its process until it starts another.
#[test]
#[ignore = "needs perf and root"]
fn the_serial_code_of_a_real_system_wide_recording_is_level_1() {
    let scratch = Scratch::new();
    let source = "
        #include <pthread.h>
        void spin(void) { for (volatile long i = 0; i < 100000000; i++); }
        void alone(void) { for (volatile long i = 0; i < 100000000; i++); }
        void *other(void *unused) { spin(); return unused; }
        int main(void) { alone(); pthread_t id; pthread_create(&id, 0, other, 0); spin(); pthread_join(id, 0); alone(); }";
    let program = perfql_tests::Program::c(&scratch, "phased", source, &["-pthread"]);
    let path = perf::record(scratch.join("all.data"), "-a -e cpu-clock --switch-events -m 1024", [&program.path]);
    let pid: String = perfql().arg(&path).query("SELECT DISTINCT pid FROM samples WHERE symbol = 'alone'").value();
    let rows = perfql().arg(&path).args(["--parallelism-of", &pid]).query(
        "SELECT rule, ratio(count(*) FILTER (WHERE running = 1), count(*)) > 0.99
         FROM samples JOIN parallelism USING (step_id) WHERE symbol = 'alone' GROUP BY rule",
    );
    assert_eq!(rows.lines(), ["lanes true"]);
}
