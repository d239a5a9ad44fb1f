//! Reads one partition's samples, and resolves what the projection needs of them.

use std::rc::Rc;

use datafusion::common::Result;
use perfql_perfdata::SampleTail;

use crate::frame_columns::FrameColumns;
use crate::profile::Profile;
use crate::scan::{Facets, Scan, preload_debug_info, preload_symbols};
use perfql_profile::Diagnostic;
use perfql_profile::index::{Block, EventRole, Index, Span};
use perfql_profile::machine::EventInfo;
use perfql_profile::parallelism::ParallelismRule;
use perfql_profile::parallelism::Steps;
use perfql_profile::resolve::{
    AddressCache, AlikeSamples, BranchStacks, Detail, MappedAddress, ResolvedAddress, SampleReader, SampleRow, Stacks,
};

/// The parts of a profile that the projection needs.
#[derive(Clone, Copy)]
pub(crate) struct Parts<'a> {
    pub profile: &'a Profile,
    pub index: &'a Index,
    pub stacks: Option<&'a Stacks>,
    pub frames: Option<&'a FrameColumns>,
    pub branch_stacks: Option<&'a BranchStacks>,
    pub steps: Option<&'a Steps>,
}

/// The count, period and latency of a sample, or their sums over a group.
#[derive(Clone, Copy)]
pub(crate) struct Weight {
    pub count: u64,
    pub period: u64,
    /// The latency times 1000, rounded down as in perf, so that sums are exact.
    pub latency_millis: f64,
    /// An index into [`Parts::steps`].
    pub step: u32,
    /// The parallelism, or 0 if it is not known.
    pub level: u32,
    pub has_latency: bool,
}

impl Weight {
    /// Sets one sample's period, and the latency that follows from it.
    #[inline]
    pub fn set_period(&mut self, period: u64) {
        self.period = period;
        self.latency_millis = if self.has_latency { latency_millis(period, self.level) } else { 0.0 };
    }
}

pub(crate) struct Row<'a> {
    pub parts: Rc<Parts<'a>>,
    pub sample: SampleRow<'a>,
    pub weight: Weight,
    /// In totals, the sums of the squared periods and latencies.
    pub squares: Option<[f64; 2]>,
    pub code: Option<Rc<ResolvedAddress<'a>>>,
    pub data: Option<Rc<ResolvedAddress<'a>>>,
    pub tail: Option<Box<SampleTail<'a>>>,
}

impl<'a> Row<'a> {
    pub fn event(&self) -> &'a EventInfo {
        &self.parts.profile.machine.events[self.sample.event]
    }

    pub fn mapped(&self) -> Option<MappedAddress<'a>> {
        self.code.as_ref()?.mapped
    }
}

pub(crate) struct Reader<'a> {
    scan: &'a Scan<'a>,
    pub parts: Parts<'a>,
}

impl<'a> Reader<'a> {
    pub fn new(scan: &'a Scan<'a>) -> Result<(Reader<'a>, Resolver<'a>)> {
        let (profile, index, facets) = (scan.profile, scan.index()?, scan.facets);
        if facets.has(Facets::SYMBOLS | Facets::STACK_NAMES | Facets::FRAME_SYMBOLS) && scan.is_first_partition() {
            let (is_in_time, is_allowed) = (scan.filters.integer_test("time"), allowed_events(scan));
            preload_symbols(index, &scan.blocks(|block| block.samples > 0)?, |row| {
                is_in_time(row.time) && is_allowed[row.event]
            });
        }
        if facets.has(Facets::STACK_INLINES) && scan.is_first_partition() {
            preload_debug_info(index);
        }
        let steps = if facets.has(Facets::OF_STEPS) { scan.steps()? } else { None };
        let stacks = facets.has(Facets::STACK).then(|| scan.stacks()).transpose()?;
        let detail = if facets.has(Facets::STACK_INLINES) { Detail::Source } else { Detail::Symbols };
        let frames = facets.has(Facets::STACK_NAMES).then(|| profile.stack_frames(detail)).transpose()?;
        if frames.is_some() {
            scan.check_stacks()?;
        }
        let branch_stacks = facets.has(Facets::BRANCH_STACK).then(|| scan.branch_stacks()).transpose()?;
        scan.warn(frames.iter().flat_map(|frames| frames.diagnostics.iter().cloned()));
        scan.warn(stacks.and_then(|stacks| malformed_diagnostic(stacks.malformed)));
        scan.warn(branch_stacks.and_then(|stacks| malformed_diagnostic(stacks.malformed)));
        let parts = Parts { profile, index, stacks, frames, branch_stacks, steps };
        let mut resolver = Resolver {
            scan,
            parts: Rc::new(parts),
            code: AddressCache::new(index, facets.has(Facets::SYMBOLS), facets.has(Facets::SOURCE)),
            data: AddressCache::new(index, true, false),
            malformed: 0,
        };
        let has_many_rows = facets.has(Facets::RECORD | Facets::STACK) || !scan.projects(super::SAMPLE_COUNT);
        if has_many_rows
            && facets.has(Facets::ADDRESS)
            && !facets.has(Facets::OFFSET | Facets::UNNAMED_OFFSET | Facets::SOURCE)
        {
            resolver.code.ignore_offsets();
        }
        Ok((Reader { scan, parts }, resolver))
    }

    /// Visits the samples that pass the scan's filters. Each comes with the samples right after it that also pass, and
    /// that have the same event, task, CPU, mode and parallelism step.
    #[inline]
    pub fn read(
        &self,
        mut visit: impl FnMut(&SampleRow<'a>, Weight, AlikeSamples<'_, 'a>) -> Result<()>,
    ) -> Result<()> {
        let Parts { profile, index, .. } = self.parts;
        let is_allowed = allowed_events(self.scan);
        // With group reads, no event can be skipped: one event's record yields rows for others.
        let wanted = (0..is_allowed.len()).filter(|&event| is_allowed[event] || !index.increases.is_empty());
        let wanted = wanted.fold(0u64, |bits, event| bits | 1 << (event % 64));
        let is_in_time = self.scan.filters.integer_test("time");
        let end_time = self.scan.filters.range("time").map_or(u64::MAX, |times| (*times.end()).max(0) as u64 + 1);
        let process = profile.settings.options.parallelism_of;
        let is_by_lanes =
            self.parts.steps.is_some() && profile.rule_choice().rule(index) == Some(ParallelismRule::Lanes);
        let [allows_level, allows_runnable] = ["parallelism", "runnable"].map(|it| self.scan.filters.integer_test(it));
        let mut is_step_allowed = allows_level(None) && allows_runnable(None);
        let mut samples = SampleReader::new(index);
        let (mut streak, mut step_span) = (u64::MAX, Span::ALWAYS);
        let mut weight = Weight { count: 1, period: 0, latency_millis: 0.0, step: 0, level: 0, has_latency: false };
        let visit_block = |block: &Block| {
            samples.read(
                block,
                #[inline(always)]
                |sample, alike_samples| {
                    if !is_in_time(sample.time) {
                        return Ok(());
                    }
                    if sample.streak != streak || !step_span.contains(sample.moment) {
                        if !is_allowed[sample.event] {
                            return Ok(());
                        }
                        streak = sample.streak;
                        if let Some(steps) = self.parts.steps {
                            let step = steps.find(sample.moment, weight.step as usize);
                            (weight.step, weight.level, step_span) = (step as u32, steps.level(step), steps.span(step));
                            is_step_allowed = allows_level(Some(weight.level.into()).filter(|&level| level > 0))
                                && allows_runnable(steps.runnable(step).map(|threads| threads.max(1).into()));
                            let is_idle = is_by_lanes && sample.task.tid == Some(0);
                            weight.has_latency = !is_idle && process.is_none_or(|pid| sample.task.pid == Some(pid));
                        }
                    }
                    let alike_samples = alike_samples.before(end_time.min(step_span.end_time(sample.moment)));
                    if !is_step_allowed {
                        alike_samples.take(|_, _| {});
                        return Ok(());
                    }
                    weight.set_period(sample.period);
                    visit(sample, weight, alike_samples)
                },
            )
        };
        self.scan.for_each_block(|block| block.events & wanted != 0, visit_block)
    }
}

/// For each event, whether the scan returns its samples.
fn allowed_events(scan: &Scan) -> Vec<bool> {
    let events = scan.profile.machine.events.iter().zip(&scan.profile.event_roles);
    events
        .map(|(event, role)| *role != EventRole::Bookkeeping && scan.filters.allows_text("event", &event.name))
        .collect()
}

/// perf's `floor(period * 1000 / level)`, without its overflow.
#[inline]
fn latency_millis(period: u64, level: u32) -> f64 {
    const EXACT_IN_A_DOUBLE: u64 = 1 << 53;
    match period.checked_mul(1000) {
        // A floating-point division gives the same quotient here, and is several times faster.
        Some(millis @ ..EXACT_IN_A_DOUBLE) => (millis as i64 as f64 / f64::from(level)) as i64 as f64,
        Some(millis) => (millis / u64::from(level)) as f64,
        None => period as f64 * 1000.0 / f64::from(level),
    }
}

pub(crate) fn malformed_diagnostic(count: u64) -> Option<Diagnostic> {
    let message = "some samples have fields that extend past the end of their record, and those fields are NULL; the file may be damaged, so copy or record it again";
    (count > 0).then(|| Diagnostic::warning("malformed_samples", count, message.into()))
}

/// Turns samples into rows, by resolving the addresses that the projection needs.
pub(crate) struct Resolver<'a> {
    scan: &'a Scan<'a>,
    parts: Rc<Parts<'a>>,
    pub(super) code: AddressCache<'a>,
    data: AddressCache<'a>,
    malformed: u64,
}

impl<'a> Resolver<'a> {
    #[inline]
    pub fn row(&mut self, sample: &SampleRow<'a>, weight: Weight) -> Row<'a> {
        let facets = self.scan.facets;
        let ip = sample.ip.filter(|_| facets.has(Facets::ADDRESS));
        let code = ip.map(|ip| self.code.get(sample.task.address_space(sample.mode), ip, sample.time));
        let data = sample.sample.addr().filter(|_| facets.has(Facets::DATA_ADDRESS)).map(|addr| {
            let mode = MappedAddress::mode_of(self.parts.index, &sample.task, addr);
            self.data.get(sample.task.address_space(mode), addr, sample.time)
        });
        let tail = if facets.has(Facets::TAIL) { sample.sample.tail().map(Box::new) } else { None };
        self.malformed += u64::from(facets.has(Facets::TAIL) && tail.is_none());
        Row { parts: self.parts.clone(), sample: *sample, weight, squares: None, code, data, tail }
    }

    /// Warns of whatever could not be resolved.
    pub fn finish(self) {
        self.scan.warn(self.code.diagnostics().chain(malformed_diagnostic(self.malformed)));
        let (hits, misses) = self.code.hits_and_misses();
        self.scan.count("address_cache_hits", hits);
        self.scan.count("address_cache_misses", misses);
    }
}
