//! An open profile: a recording, and what queries have worked out about it.

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use perfql_perfdata::PerfFile;
use perfql_profile::Recording;
use perfql_profile::parallelism::{RuleChoice, Steps};
use perfql_profile::resolve::{Detail, Frames};
use perfql_symbols::Symbolizer;

use super::Root;
use crate::error::Result;
use crate::frame_columns::FrameColumns;
use crate::options::SessionOptions;

/// Computes a profile's steps by the shipped SQL. It is handed in, because that takes a catalog and a planner.
pub(crate) type ComputeSteps = fn(&Arc<Profile>) -> Result<Option<Steps>>;

/// What all the profiles of a session share.
pub(crate) struct Settings {
    pub options: SessionOptions,
    pub symbolizer: Arc<Symbolizer>,
    /// On a worker, the folder that no profile may leave.
    pub root: Option<Root>,
    pub compute_steps: ComputeSteps,
}

pub(crate) struct Profile {
    recording: Recording,
    pub path: PathBuf,
    pub settings: Arc<Settings>,
    steps: OnceLock<Option<Steps>>,
    computing_steps: Mutex<()>,
    /// These two are by [`Detail`].
    stack_frames: [OnceLock<FrameColumns>; 3],
    branch_frames: [OnceLock<FrameColumns>; 3],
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
        let (steps, computing_steps, stack_frames, branch_frames) = Default::default();
        Profile { recording, path: path.into(), settings, steps, computing_steps, stack_frames, branch_frames }
    }

    pub fn rule_choice(&self) -> RuleChoice {
        let options = &self.settings.options;
        RuleChoice { asked: options.parallelism_rule, only_pid: options.parallelism_of }
    }

    /// Parallelism by the shipped views. `None` if switches were not recorded.
    pub fn shipped_steps(self: &Arc<Self>) -> Result<Option<&Steps>> {
        let _computing = self.computing_steps.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(steps) = self.steps.get() {
            return Ok(steps.as_ref());
        }
        // An error is not kept: the next query may find the thread that this one lacked.
        let steps = (self.settings.compute_steps)(self)?;
        Ok(self.steps.get_or_init(|| steps).as_ref())
    }

    /// The frames of the call stacks.
    pub fn stack_frames(&self, detail: Detail) -> Result<&FrameColumns> {
        let (index, locations) = (self.index()?, &self.stacks()?.interned.locations);
        Ok(self.stack_frames[detail as usize]
            .get_or_init(|| FrameColumns::new(Frames::build(index, locations, detail))))
    }

    /// The frames at both ends of the branches.
    pub fn branch_frames(&self, detail: Detail) -> Result<&FrameColumns> {
        let (index, locations) = (self.index()?, &self.branch_stacks()?.interned.locations);
        Ok(self.branch_frames[detail as usize]
            .get_or_init(|| FrameColumns::new(Frames::build(index, locations, detail))))
    }
}
