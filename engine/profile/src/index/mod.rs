//! One walk over a profile's records, after which any sample resolves on its own.
//!
//! The walk cuts the data into blocks and picks out the few side-band records. Replayed in time
//! order, those give threads and mappings that can be asked about any moment, so samples are never
//! sorted and blocks are independent.
//!
//! ```text
//! file order   | cpu 0: mmap(t=1) sample(t=5) | cpu 1: sample(t=2) mmap(t=3) |
//! mappings       t=1 -------- t=3 -------->      each sample finds the address space of its own time
//! ```

mod block;
mod data;
mod event_roles;
mod group_reads;
mod losses;
mod mappings;
mod objects;
mod replay;
mod roles;
mod sched;
mod threads;
mod timeline;
mod walk;

use std::sync::{Arc, OnceLock};

pub use block::Block;
pub use data::{Data, known_cpu, known_id, known_time, recorded_id};
pub use event_roles::EventRole;
pub use group_reads::Increase;
pub use losses::{Loss, lost_count};
pub use mappings::{AddressSpace, Mapping, Mappings, SHARED_PID};
pub use objects::{ObjectEntry, ObjectId, Objects};
use perfql_perfdata::{Flaw, Header, PerfFile};
use perfql_symbols::Symbolizer;
pub use roles::{Role, Roles};
use rustc_hash::FxHashMap;
pub use sched::{Round, SchedEvent, SchedKind, sched_rounds};
pub use threads::{Takeover, Thread, ThreadState, Threads};
pub use timeline::{Moment, Span};

use crate::diagnostic::Diagnostic;

pub struct Index {
    file: Arc<PerfFile>,
    pub data: Data,
    pub blocks: Vec<Block>,
    pub threads: Threads,
    pub mappings: Mappings,
    pub objects: Arc<Objects>,
    pub cgroups: FxHashMap<u64, String>,
    /// The `seq` of the record that completes a call chain, by tid and cookie. Those of tid -1 serve every thread.
    pub deferred_chains: FxHashMap<(i32, u64), u64>,
    /// The values of READ samples, by rising `seq`.
    pub increases: Vec<Increase>,
    pub losses: Vec<Loss>,
    /// The times of the first and last sample.
    pub sample_times: Option<(u64, u64)>,
    /// The times of the first and last record that has one.
    pub record_times: Option<(u64, u64)>,
    /// Whether a launched command was already running at the first record, as in a later piece of `--switch-output`.
    pub begins_after_exec: bool,
    pub diagnostics: Vec<Diagnostic>,
    /// The diagnostics about records which were left out.
    pub(crate) flaws: Vec<Flaw>,
    pub(crate) mostly_unnamed: OnceLock<Vec<ObjectId>>,
}

impl Index {
    pub(crate) fn build(file: &Arc<PerfFile>, symbolizer: &Arc<Symbolizer>) -> Result<Index, perfql_perfdata::Error> {
        let header = file.header();
        let data = Data::new(file.segments()?, header);
        let walk = walk::walk(&data);
        let model = replay::replay(&data, header, &walk.side_band, walk.first_seen, &walk.followed);
        let losses = losses::read(&data, &model.loss_records);
        let mut diagnostics = walk.diagnostics;
        diagnostics.extend(header.conversion().iter().flat_map(|it| &it.warnings).map(Diagnostic::from));
        diagnostics.extend(losses::diagnostic(&losses));
        let skipped = walk.blocks.iter().map(|block| block.unreadable).sum::<u64>() + model.unreadable;
        if skipped > 0 {
            let message = format!(
                "{skipped} records are too short or belong to no known event, and are left out; the file may be damaged, so copy or record it again"
            );
            diagnostics.push(Diagnostic::warning("unreadable_records", skipped, message));
        }
        let span = |times: fn(&Block) -> Option<(u64, u64)>| {
            walk.blocks.iter().filter_map(times).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
        };
        let is_piece = header.features.cmdline.iter().flatten().any(|word| word.starts_with("--switch-o"));
        Ok(Index {
            begins_after_exec: !model.has_first_exec && (is_piece || model.has_earlier_maps),
            file: file.clone(),
            increases: group_reads::increases(&data, header, &walk.blocks),
            sample_times: span(|block| block.sample_times.get()),
            record_times: match header.conversion().and_then(|conversion| conversion.span.first()) {
                Some(span) => Some((span.first, span.last)),
                None => span(|block| block.times.get()),
            },
            threads: model.threads,
            mappings: model.mappings,
            objects: Arc::new(model.objects.finish(file, symbolizer, &mut diagnostics)),
            cgroups: model.cgroups,
            deferred_chains: model.deferred_chains,
            blocks: walk.blocks,
            flaws: walk.flaws,
            mostly_unnamed: OnceLock::new(),
            losses,
            diagnostics,
            data,
        })
    }

    #[inline]
    pub fn header(&self) -> &Header {
        self.file.header()
    }

    /// A killed recording has lost its ARCH feature, and was most likely made here.
    pub fn arch(&self) -> &str {
        self.header().features.arch.as_deref().unwrap_or(std::env::consts::ARCH)
    }

    /// Ranges of time, in order and apart, outside which no sample lies. Empty unless switches were recorded.
    pub(crate) fn sampled_times(&self) -> Vec<(u64, u64)> {
        let mut times = Vec::from_iter(self.blocks.iter().flat_map(|it| &it.sampled_times).filter_map(|it| it.get()));
        times.sort();
        times.dedup_by(|later, earlier| {
            let overlaps = later.0 <= earlier.1;
            if overlaps {
                earlier.1 = earlier.1.max(later.1);
            }
            overlaps
        });
        times
    }

    pub fn sample_count(&self) -> usize {
        self.blocks.last().map_or(0, |block| block.first_sample + block.samples)
    }
}

/// The end of a message about a profile without context switches.
pub(crate) fn how_to_get_switches(header: &Header) -> String {
    match header.conversion() {
        Some(conversion) => format!("the {} format has none, so record with `perfql record`", conversion.format),
        None => "record with --switch-events".into(),
    }
}
