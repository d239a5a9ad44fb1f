//! An open profile: a recording, and the lazily computed data that queries share.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::AsArray;
use parking_lot::Mutex;
use perfql_perfdata::PerfFile;
use perfql_profile::parallelism::{RuleChoice, Steps};
use perfql_profile::resolve::{Detail, Frames};
use perfql_profile::schedule::{
    GlobalIds, Load, Merging, PathEnd, Run, Schedule, Spinning, Timelines, WallShares, Windows,
};
use perfql_profile::{Diagnostic, FileError, Recording, StableHash};
use perfql_symbols::Symbolizer;

use super::Root;
use super::path::folder_labels;
use crate::error::Result;
use crate::frame_columns::FrameColumns;
use crate::options::SessionOptions;

/// Computes a profile's parallelism steps with the shipped SQL, with `runnable` if the flag is set. It is injected
/// because it needs a catalog and a planner.
pub(crate) type ComputeSteps = fn(&Arc<Profile>, bool) -> Result<Option<Steps>>;

/// Whole-run sums subsample to about this many samples, which keeps a share within 0.1 percentage points.
const ENOUGH_SAMPLES: usize = 1 << 20;

/// The granularity at which wall-clock time is attributed.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum WallGrain {
    Thread,
    /// The stack, and the thread's name and process.
    Stack,
    /// Like `Stack`, but running time is attributed only to the innermost function.
    Function,
}

/// What all the profiles of a session share.
pub(crate) struct Settings {
    pub options: SessionOptions,
    pub symbolizer: Arc<Symbolizer>,
    /// On a worker, the folder that all profiles must be inside.
    pub root: Option<Root>,
    pub compute_steps: ComputeSteps,
}

/// The parts of a profile's header that query planning needs.
pub(crate) struct Summary {
    /// Each event's name as recorded, and without PMU and modifiers.
    pub events: Vec<(String, String)>,
    /// A label from the path overrides a recorded one, so that a filter on it need not open the file.
    pub labels: BTreeMap<String, String>,
}

pub(crate) struct Profile {
    recording: Recording,
    pub summary: Arc<Summary>,
    pub path: PathBuf,
    pub settings: Arc<Settings>,
    pub(super) is_deleted: AtomicBool,
    /// Without and with `runnable`, which needs the whole schedule.
    steps: [OnceLock<Option<Steps>>; 2],
    computing_steps: Mutex<()>,
    global_ids: OnceLock<GlobalIds>,
    schedule: OnceLock<Result<Schedule, FileError>>,
    load: OnceLock<Load>,
    /// From all samples, and from a subsample.
    timelines: [OnceLock<Result<Timelines, FileError>>; 2],
    spinning: OnceLock<Spinning>,
    /// Caches the most recent result of [`Profile::wall_shares`].
    wall_shares: Mutex<Option<(Windows, WallGrain, Arc<WallShares>)>>,
    /// This array and the next are indexed by [`Detail`].
    stack_frames: [OnceLock<FrameColumns>; 3],
    branch_frames: [OnceLock<FrameColumns>; 3],
    stack_keys: [OnceLock<Vec<StableHash>>; 3],
}

impl Deref for Profile {
    type Target = Recording;

    #[inline]
    fn deref(&self) -> &Recording {
        &self.recording
    }
}

impl Profile {
    pub(super) fn new(name: &str, path: &Path, file: PerfFile, settings: Arc<Settings>) -> Profile {
        let recording = Recording::new(name.into(), file, settings.symbolizer.clone());
        let (steps, computing_steps, stack_frames, branch_frames, stack_keys) = Default::default();
        let (global_ids, schedule, load, timelines, spinning, wall_shares) = Default::default();
        let events = recording.machine.events.iter().map(|event| (event.name.clone(), event.meaning.clone())).collect();
        let recorded =
            recording.features().labels.iter().flat_map(|it| &it.labels).map(|it| (it.key.clone(), it.value.clone()));
        let labels = recorded.chain(folder_labels(path)).collect();
        Profile {
            summary: Arc::new(Summary { events, labels }),
            recording,
            path: path.into(),
            settings,
            is_deleted: false.into(),
            steps,
            computing_steps,
            global_ids,
            schedule,
            load,
            timelines,
            spinning,
            wall_shares,
            stack_frames,
            branch_frames,
            stack_keys,
        }
    }

    /// A warning if the file has been deleted. The profile can still be read through its mapping.
    pub fn deletion(&self) -> Option<Diagnostic> {
        let message = || format!("{} has been deleted; this answer is from what it held before", self.path.display());
        self.is_deleted.load(Relaxed).then(|| Diagnostic::warning("deleted_profile", 1, message()))
    }

    pub fn rule_choice(&self) -> RuleChoice {
        let options = &self.settings.options;
        RuleChoice { asked: options.parallelism_rule, only_pid: options.parallelism_of }
    }

    /// The parallelism steps, as the shipped views compute them. `None` if switches were not recorded.
    pub fn shipped_steps(self: &Arc<Self>, with_runnable: bool) -> Result<Option<&Steps>> {
        let _computing = self.computing_steps.lock();
        let kept = &self.steps[usize::from(with_runnable)];
        if let Some(steps) = kept.get() {
            return Ok(steps.as_ref());
        }
        // Errors are not cached: one may be transient, such as failing to start a thread.
        let steps = (self.settings.compute_steps)(self, with_runnable)?;
        Ok(kept.get_or_init(|| steps).as_ref())
    }

    pub fn global_ids(&self) -> Result<&GlobalIds> {
        let index = self.index()?;
        Ok(self.global_ids.get_or_init(|| GlobalIds::build(index)))
    }

    pub fn schedule(&self) -> Result<&Schedule> {
        let ids = self.global_ids()?;
        Ok(self.schedule.get_or_init(|| Schedule::build(self, ids)).as_ref().map_err(FileError::clone)?)
    }

    pub fn load(&self) -> Result<&Load> {
        let (index, schedule) = (self.index()?, self.schedule()?);
        Ok(self.load.get_or_init(|| schedule.load(index, self.settings.options.parallelism_of)))
    }

    pub fn path_end(&self) -> Result<Option<PathEnd>> {
        Ok(self.schedule()?.path_end(self.index()?, self.processes()?, self.settings.options.parallelism_of))
    }

    pub fn timelines(&self, is_thinned: bool) -> Result<&Timelines, FileError> {
        let stride = if is_thinned { (self.index()?.sample_count() / ENOUGH_SAMPLES).max(1) } else { 1 };
        let timelines = self.timelines[usize::from(stride > 1)].get_or_init(|| Timelines::build(self, stride));
        timelines.as_ref().map_err(FileError::clone)
    }

    pub fn spinning(&self) -> Result<&Spinning> {
        let (stacks, frames) = (self.stacks()?, self.stack_frames(Detail::Symbols)?);
        let is_aarch64 = matches!(self.index()?.arch(), "aarch64" | "arm64");
        Ok(self.spinning.get_or_init(|| Spinning::find(stacks, frames, is_aarch64)))
    }

    pub fn run<'a>(&'a self, windows: &'a Windows, is_thinned: bool) -> Result<Run<'a>> {
        Ok(Run {
            index: self.index()?,
            processes: self.processes()?,
            stacks: self.stacks()?,
            schedule: self.schedule()?,
            timelines: self.timelines(is_thinned)?,
            spinning: self.spinning()?,
            windows,
            only_pid: self.settings.options.parallelism_of,
        })
    }

    pub fn wall_shares(&self, windows: Windows, grain: WallGrain) -> Result<Arc<WallShares>> {
        let (schedule, only_pid) = (self.schedule()?, self.settings.options.parallelism_of);
        let mut last = self.wall_shares.lock();
        if let Some((.., shares)) = last.as_ref().filter(|last| (&last.0, last.1) == (&windows, grain)) {
            return Ok(shares.clone());
        }
        let of_threads = || Ok::<_, FileError>(Merging::of_threads(self.index()?, self.processes()?));
        let merging = match grain {
            WallGrain::Thread => Merging::default(),
            WallGrain::Stack => of_threads()?,
            WallGrain::Function => {
                of_threads()?.and_functions(self.stacks()?, self.stack_frames(Detail::Symbols)?, self.spinning()?)
            }
        };
        let shares =
            Arc::new(WallShares::build(self, schedule, || self.timelines(true), &windows, &merging, only_pid)?);
        *last = Some((windows, grain, shares.clone()));
        Ok(shares)
    }

    pub fn stack_frames(&self, detail: Detail) -> Result<&FrameColumns> {
        let (index, locations) = (self.index()?, &self.stacks()?.locations);
        Ok(self.stack_frames[detail as usize]
            .get_or_init(|| FrameColumns::new(Frames::build(index, locations, detail))))
    }

    /// By node of the call tree, a hash of the names on its stack. Only [`Detail::Source`] has inlined frames.
    pub fn stack_keys(&self, detail: Detail) -> Result<&[StableHash]> {
        let (tree, frames) = (&self.stacks()?.tree, self.stack_frames(detail)?);
        Ok(self.stack_keys[detail as usize].get_or_init(|| {
            let labels = frames.label().as_string_view().iter();
            let names = Vec::from_iter(labels.map(|label| StableHash::EMPTY.text(label.unwrap_or_default())));
            let mut keys = vec![StableHash::EMPTY; tree.node_count()];
            for number in 1..keys.len() {
                let node = tree.node(number as u32);
                let outermost_first = frames.of(node.frame).rev().map(|frame| names[frame as usize]);
                keys[number] = outermost_first.fold(keys[node.parent as usize], StableHash::and);
            }
            keys
        }))
    }

    pub fn has_stack_keys(&self, detail: Detail) -> bool {
        self.stack_keys[detail as usize].get().is_some()
    }

    /// The most detailed stack frames that have already been symbolized, if any.
    pub fn named_frames(&self) -> Option<&FrameColumns> {
        [Detail::Source, Detail::Symbols].into_iter().find_map(|detail| self.stack_frames[detail as usize].get())
    }

    /// The frames at both ends of the branches.
    pub fn branch_frames(&self, detail: Detail) -> Result<&FrameColumns> {
        let (index, locations) = (self.index()?, &self.branch_stacks()?.locations);
        Ok(self.branch_frames[detail as usize]
            .get_or_init(|| FrameColumns::new(Frames::build(index, locations, detail))))
    }
}
