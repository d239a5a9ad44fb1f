//! Which of JFR's events are samples, and what each weighs. No other event is read, so the environment variables and
//! system properties in a recording go no further.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::chunk::{Chunk, Value};
use crate::model::{Role, unit};

/// async-profiler's intervals when it is given none.
const CPU_INTERVAL: u64 = 10_000_000;
const WALL_INTERVAL: u64 = 50_000_000;

/// What the recording says of itself. A later chunk keeps what it does not repeat.
#[derive(Default)]
pub(super) struct Recorder {
    /// async-profiler's `event`, `interval` and `wall`. Empty for the JDK.
    settings: FxHashMap<&'static str, String>,
    pub pid: Option<i64>,
    /// In milliseconds since 1970.
    pub jvm_start: Option<i64>,
    pub has_shutdown: bool,
    /// The Java ids of the threads that began in the recording, or that have had a sample of allocations.
    counted_threads: FxHashSet<i64>,
}

pub(super) struct Weight {
    pub event: (&'static str, &'static str, Role),
    pub period: i64,
    /// 0 if the events are not samples of a fixed rate.
    pub count: i64,
    /// The field that gives the tag `class`.
    pub class_field: Option<&'static str>,
}

pub(super) const SAMPLED_ALLOCATIONS: &str = "alloc_space";
/// Stands in for those where there are none.
pub(super) const BUFFER_ALLOCATIONS: &str = "tlab_space";

/// The classes that [`Recorder::weigh`] knows.
pub(super) fn is_sample(class: &str) -> bool {
    let classes = [
        "jdk.ExecutionSample",
        "jdk.NativeMethodSample",
        "jdk.CPUTimeSample",
        "profiler.WallClockSample",
        "datadog.ExecutionSample",
        "datadog.MethodSample",
        "jdk.ObjectAllocationSample",
        "jdk.ObjectAllocationInNewTLAB",
        "jdk.ObjectAllocationOutsideTLAB",
        "profiler.LiveObject",
        "jdk.JavaMonitorEnter",
        "jdk.ThreadPark",
    ];
    classes.contains(&class)
}

impl Recorder {
    pub fn note(&mut self, chunk: &Chunk) {
        let classes = &chunk.metadata.classes;
        let is_async_profiler = classes.iter().any(|class| class.name.starts_with("profiler."));
        let tells = Vec::from_iter(classes.iter().map(|class| !is_sample(&class.name)));
        for (_, event) in chunk.events().filter(|(_, event)| tells[event.class]) {
            match classes[event.class].name.as_str() {
                "jdk.ActiveSetting" if is_async_profiler => {
                    let name = event.text("name").unwrap_or_default();
                    let known = ["event", "interval", "wall"].into_iter().find(|known| *known == name);
                    self.settings.extend(known.zip(event.text("value").map(String::from)));
                }
                "jdk.JVMInformation" => {
                    (self.pid, self.jvm_start) = (event.integer("pid"), event.integer("jvmStartTime"))
                }
                // The JVM tells of its main thread too, long after that began.
                "jdk.ThreadStart" if event.get("parentThread").is_some() => {
                    self.counted_threads.extend(java_id(event, "thread"))
                }
                "jdk.Shutdown" => self.has_shutdown = true,
                _ => {}
            }
        }
    }

    /// The offsets of the samples of allocations that are their threads' first. One weighs all that its thread
    /// allocated before, perhaps for days, and elsewhere. Events do not lie in the order of time.
    pub fn first_allocations(&mut self, chunk: &Chunk) -> FxHashSet<usize> {
        let class = chunk.metadata.classes.iter().position(|class| class.name == "jdk.ObjectAllocationSample");
        let samples = chunk.events().filter(|(_, event)| Some(event.class) == class);
        let by_time = samples.sorted_by_cached_key(|(_, event)| event.integer("startTime"));
        let mut is_first = |event| java_id(event, "eventThread").is_some_and(|id| self.counted_threads.insert(id));
        by_time.filter(|(_, event)| is_first(*event)).map(|(offset, _)| offset).collect()
    }

    fn setting(&self, name: &str) -> Option<&str> {
        self.settings.get(name).map(String::as_str)
    }

    fn interval(&self, name: &str) -> Option<u64> {
        self.setting(name)?.parse().ok().filter(|interval| *interval > 0)
    }

    fn wall(&self, count: i64) -> Weight {
        let main = self.interval("interval").filter(|_| self.setting("event") == Some("wall"));
        timed(("wall", Role::Count), self.interval("wall").or(main).unwrap_or(WALL_INTERVAL), count)
    }

    /// The JDK samples only a few threads in each round, so its samples cannot be turned into time.
    fn execution(&self, event: Value) -> Weight {
        // Beside another event, async-profiler gives only its wall-clock samples a state.
        let is_wall =
            || self.settings.contains_key("wall") && event.text("state").is_some_and(|it| it != "STATE_DEFAULT");
        match self.setting("event") {
            Some("wall") => self.wall(1),
            _ if is_wall() => self.wall(1),
            Some("cpu" | "itimer" | "ctimer" | "cpu-clock") => {
                timed(("cpu", Role::Time), self.interval("interval").unwrap_or(CPU_INTERVAL), 1)
            }
            Some(_) => counted("event-samples", Role::Count, 1),
            None => counted("cpu-samples", Role::Time, 1),
        }
    }

    pub fn weigh(&self, chunk: &Chunk, event: Value) -> Option<Weight> {
        let bytes = |name, role, field: &str| {
            let period = event.integer(field)?;
            Some(Weight { event: (name, unit::BYTES, role), period, count: 1, class_field: Some("objectClass") })
        };
        let wait = |name, class_field| {
            let period = chunk.nanoseconds(event.integer("duration")?);
            Some(Weight {
                event: (name, unit::NANOSECONDS, Role::Count),
                period,
                count: 1,
                class_field: Some(class_field),
            })
        };
        match chunk.metadata.classes[event.class].name.as_str() {
            "jdk.ExecutionSample" => Some(self.execution(event)),
            "jdk.NativeMethodSample" => Some(counted("native-samples", Role::Count, 1)),
            "jdk.CPUTimeSample" => {
                let period = chunk.nanoseconds(event.integer("samplingPeriod")?);
                Some(timed(("cpu", Role::Time), period.max(0) as u64, 1))
            }
            "profiler.WallClockSample" => Some(self.wall(event.integer("samples").unwrap_or(1))),
            "datadog.ExecutionSample" => Some(counted("cpu-samples", Role::Time, event.integer("weight").unwrap_or(1))),
            "datadog.MethodSample" => Some(counted("wall-samples", Role::Count, event.integer("weight").unwrap_or(1))),
            "jdk.ObjectAllocationSample" => bytes(SAMPLED_ALLOCATIONS, Role::Count, "weight"),
            "jdk.ObjectAllocationInNewTLAB" => bytes(BUFFER_ALLOCATIONS, Role::Count, "tlabSize"),
            "jdk.ObjectAllocationOutsideTLAB" => bytes(BUFFER_ALLOCATIONS, Role::Count, "allocationSize"),
            "profiler.LiveObject" => bytes("inuse_space", Role::Snapshot, "allocationSize"),
            "jdk.JavaMonitorEnter" => wait("lock", "monitorClass"),
            "jdk.ThreadPark" => wait("park", "parkedClass"),
            _ => None,
        }
    }
}

fn java_id(event: Value, thread_field: &str) -> Option<i64> {
    event.get(thread_field)?.integer("javaThreadId")
}

fn counted(name: &'static str, role: Role, count: i64) -> Weight {
    Weight { event: (name, unit::SAMPLES, role), period: count, count, class_field: None }
}

fn timed((name, role): (&'static str, Role), interval: u64, count: i64) -> Weight {
    Weight {
        event: (name, unit::NANOSECONDS, role),
        period: count.saturating_mul(interval as i64),
        count,
        class_field: None,
    }
}
