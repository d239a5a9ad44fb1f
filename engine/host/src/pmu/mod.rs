//! Performance monitoring units, as sysfs describes them. A file is read when its value is asked for.
//!
//! ```no_run
//! use perfql_host::{PmuTree, Scan, Sysfs};
//!
//! let tree = PmuTree::open(&Sysfs::from_env())?;
//! let is_hybrid = tree.scan(&Scan::Core).len() > 1;
//! # Ok::<(), perfql_host::pmu::TreeError>(())
//! ```

mod format;
pub mod name;
mod tree;

pub use format::{Format, FormatError, WORDS};
use perfql_perfdata::CpuList;
use tree::is_file_name;
pub use tree::{Fault, PmuTree, Scan, TreeError};

/// The suffixes of files in `events/` that hold an event's metadata, and are not events themselves.
const SIDE_FILES: [&str; 4] = [".scale", ".unit", ".per-pkg", ".snapshot"];

#[derive(Clone, Debug)]
pub struct Pmu<'a> {
    tree: &'a PmuTree,
    pub name: String,
    /// The value for `attr.type`.
    pub kind: u32,
}

impl Pmu<'_> {
    fn path(&self, file: &str) -> String {
        format!("{}/{file}", self.name)
    }

    fn path_in(&self, folder: &str, file: &str) -> Option<String> {
        is_file_name(file).then(|| format!("{}/{folder}/{file}", self.name))
    }

    pub fn is_core(&self) -> bool {
        self.tree.is_core(&self.name)
    }

    /// Whether the PMU has a `cpumask`. Arm's SPE has one too, but traces those CPUs, so it is not uncore.
    pub fn is_uncore(&self) -> bool {
        !self.name.starts_with("arm_spe_") && self.tree.has(&self.path("cpumask"))
    }

    /// The CPUs to open this PMU's events on. `None` if it is not tied to any.
    pub fn cpus(&self) -> Option<CpuList> {
        match ["cpumask", "cpus"].map(|file| self.path(file)).iter().find(|path| self.tree.has(path)) {
            Some(path) => self.tree.parse(path, str::parse),
            None => name::is_core_name(&self.name).then(|| self.tree.sysfs().online_cpus()),
        }
    }

    /// A second name that events may use.
    pub fn alias(&self) -> Option<String> {
        self.tree.text(&self.path("alias"))
    }

    /// The hardware's revision.
    pub fn identifier(&self) -> Option<String> {
        self.tree.text(&self.path("identifier"))
    }

    pub fn cap_names(&self) -> Vec<String> {
        self.tree.list(&self.path("caps"))
    }

    pub fn cap(&self, name: &str) -> Option<String> {
        self.tree.text(&self.path_in("caps", name)?)
    }

    pub fn format_names(&self) -> Vec<String> {
        self.tree.list(&self.path("format"))
    }

    pub fn format(&self, term: &str) -> Option<Format> {
        self.tree.parse(&self.path_in("format", term)?, str::parse)
    }

    pub fn event_names(&self) -> Vec<String> {
        let mut names = self.tree.list(&self.path("events"));
        names.retain(|name| !is_side_file(name));
        names
    }

    /// The file name of the event `name`, tried in lower case, in upper case and as given.
    pub fn find_event(&self, name: &str) -> Option<String> {
        let exists = |name: &String| self.path_in("events", name).is_some_and(|path| self.tree.has(&path));
        [name.to_lowercase(), name.to_uppercase(), name.into()]
            .into_iter()
            .find(exists)
            .filter(|name| !is_side_file(name))
    }

    /// A term list, such as `event=0x3c,umask=0x1`.
    pub fn event_terms(&self, event: &str) -> Option<String> {
        self.tree.text(&self.path_in("events", event)?)
    }

    /// The factor that turns a count into [`Pmu::event_unit`].
    pub fn event_scale(&self, event: &str) -> Option<f64> {
        let path = self.path_in("events", &format!("{event}.scale"))?;
        if self.tree.has(&path) { self.tree.parse(&path, str::parse) } else { Some(1.0) }
    }

    pub fn event_unit(&self, event: &str) -> Option<String> {
        self.tree.text(&self.path_in("events", &format!("{event}.unit"))?)
    }

    /// Whether the event counts once for each package.
    pub fn event_is_per_package(&self, event: &str) -> bool {
        self.event_flag(event, "per-pkg")
    }

    /// Whether the event's value is a level, not a running total.
    pub fn event_is_snapshot(&self, event: &str) -> bool {
        self.event_flag(event, "snapshot")
    }

    fn event_flag(&self, event: &str, flag: &str) -> bool {
        let path = self.path_in("events", &format!("{event}.{flag}"));
        path.and_then(|path| self.tree.parse(&path, str::parse::<u32>)).is_some_and(|value| value != 0)
    }
}

fn is_side_file(name: &str) -> bool {
    SIDE_FILES.iter().any(|suffix| name.ends_with(suffix))
}
