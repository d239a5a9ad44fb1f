//! Encodes an event, as `-e` takes it, into the attrs that the host's PMUs need.
//!
//! Software events and tracepoints load no PMU. Hardware, cache and raw events load the core PMUs,
//! and `pmu/.../` loads the one that it names. Only families and unknown names cost a full scan.

mod encode;
mod error;
mod generic;
pub mod syntax;
mod tracefs;

use std::num::NonZeroU64;

pub use error::{EventError, Problem};
use perfql_perfdata::attr::kind;
use perfql_perfdata::{Attr, CpuList};
use syntax::{EventSpec, Term};
pub(crate) use tracefs::Tracefs;
pub use tracefs::Tracepoint;

use crate::pmu::{Pmu, PmuTree, Scan, name};

/// How often an event takes a sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rate {
    /// Samples per second.
    Frequency(NonZeroU64),
    /// Occurrences of the event per sample.
    Period(NonZeroU64),
}

/// An event on one PMU.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Encoded {
    /// The event's name in a recording.
    pub name: String,
    /// The type, the config words and what the modifiers set.
    pub attr: Attr,
    /// The CPUs that can count the event. `None` means all.
    pub cpus: Option<CpuList>,
    /// The rate from a `period` or `freq` term.
    pub rate: Option<Rate>,
    pub unit: Option<String>,
    pub scale: Option<f64>,
    pub tracepoint: Option<Tracepoint>,
    pub is_uncore: bool,
    /// Whether a privilege level modifier (`u`, `k` or `h`) was given.
    pub has_levels: bool,
    /// Whether `P` was given.
    pub wants_max_precision: bool,
}

/// Encodes a comma-separated list. One item can give several events: one for each core PMU of a
/// hybrid machine, each instance of a family, or each tracepoint that a glob matches.
pub fn encode(tree: &PmuTree, list: &str) -> Result<Vec<Encoded>, EventError> {
    let mut events = Vec::new();
    for text in syntax::split_list(list) {
        let encoded = syntax::parse_event(text).and_then(|spec| Resolver { tree, text, spec }.resolve());
        events
            .extend(encoded.map_err(|problem| EventError { event: text.into(), problem: root_cause(tree, problem) })?);
    }
    Ok(events)
}

/// Reports the bad sysfs file instead, if that is why a name seems unknown.
fn root_cause(tree: &PmuTree, problem: Problem) -> Problem {
    let Problem::Unknown { name, .. } = &problem else { return problem };
    let mut faults = tree.take_faults().into_iter();
    let fault = faults.find(|fault| fault.path.iter().rev().take(2).any(|part| part == name.as_str()));
    fault.map_or(problem, Problem::BadFile)
}

struct Resolver<'a> {
    tree: &'a PmuTree,
    text: &'a str,
    spec: EventSpec<'a>,
}

impl Resolver<'_> {
    fn resolve(&self) -> Result<Vec<Encoded>, Problem> {
        let head = self.spec.head;
        let generic = generic::find(head).or(generic::raw_code(head).map(|code| (kind::RAW, code)));
        let mut events = match (head.split_once(':'), generic) {
            (Some((system, name)), _) => self.tracepoints(system, name)?,
            (None, Some((kind::SOFTWARE, config))) => vec![self.without_pmu(kind::SOFTWARE, config, self.text)?],
            (None, Some((kind, config))) => match &self.tree.scan(&Scan::Core)[..] {
                [] => vec![self.without_pmu(kind, config, self.text)?],
                cores => self.event_on(cores, cores.len() > 1)?,
            },
            (None, None) => self.described_in_sysfs()?,
        };
        events.iter_mut().for_each(|event| event.apply_modifiers(self.spec.modifiers));
        Ok(events)
    }

    fn terms(&self) -> &[Term<'_>] {
        self.spec.terms.as_deref().unwrap_or_default()
    }

    fn without_pmu(&self, kind: u32, config: u64, name: &str) -> Result<Encoded, Problem> {
        let attr = Attr { kind, config, ..Attr::default() };
        let mut event = Encoded { name: name.into(), attr, ..Encoded::default() };
        event.apply_terms(None, self.terms())?;
        Ok(event)
    }

    fn tracepoints(&self, system: &str, name: &str) -> Result<Vec<Encoded>, Problem> {
        if generic::find(system).is_some() {
            syntax::check_modifiers(name)?;
        }
        let suffix = &self.text[self.spec.head.len()..];
        let selected = Tracefs::find(self.tree.sysfs()).select(system, name)?;
        let encode = |(tracepoint, id): (Tracepoint, u64)| {
            let name = format!("{}:{}{suffix}", tracepoint.system, tracepoint.name);
            Ok(Encoded { tracepoint: Some(tracepoint), ..self.without_pmu(kind::TRACEPOINT, id, &name)? })
        };
        selected.into_iter().map(encode).collect()
    }

    /// Resolves a head that names a PMU, a family of PMUs, or an event that some PMUs list in sysfs.
    fn described_in_sysfs(&self) -> Result<Vec<Encoded>, Problem> {
        let (head, may_be_pmu) = (self.spec.head, self.spec.terms.is_some());
        if let Some(pmu) = may_be_pmu.then(|| self.tree.named(head)).flatten() {
            return Ok(vec![self.on_pmu(&pmu, self.terms(), false)?]);
        }
        let with_event =
            |pmus: &[_]| Vec::from_iter(pmus.iter().filter(|pmu: &&Pmu| pmu.find_event(head).is_some()).cloned());
        let cores = self.tree.scan(&Scan::Core);
        if let owners @ [_, ..] = &with_event(&cores)[..] {
            return self.event_on(owners, cores.len() > 1);
        }
        let all = self.tree.scan(&Scan::Full);
        if may_be_pmu {
            let pattern = glob::Pattern::new(head).unwrap_or_default();
            let is_selected = |pmu: &&Pmu| {
                name::selects(&pattern, &pmu.name) || pmu.alias().is_some_and(|alias| name::selects(&pattern, &alias))
            };
            if let family @ [_, ..] = &Vec::from_iter(all.iter().filter(is_selected))[..] {
                return family.iter().map(|pmu| self.on_pmu(pmu, self.terms(), true)).collect();
            }
        }
        match &with_event(&all)[..] {
            [] if may_be_pmu => Err(Problem::unknown("PMU", head, all.into_iter().map(|pmu| pmu.name))),
            [] => Err(Problem::unknown("event", head, generic::names().chain(all.iter().flat_map(Pmu::event_names)))),
            owners => self.event_on(owners, owners.len() > 1),
        }
    }

    /// Encodes the event that the head names on each of `pmus`.
    fn event_on(&self, pmus: &[Pmu], names_pmu: bool) -> Result<Vec<Encoded>, Problem> {
        let terms = [&[Term { name: self.spec.head, value: None }], self.terms()].concat();
        pmus.iter().map(|pmu| self.on_pmu(pmu, &terms, names_pmu)).collect()
    }

    fn on_pmu(&self, pmu: &Pmu, terms: &[Term], names_pmu: bool) -> Result<Encoded, Problem> {
        let spell = |term: &Term| term.value.map_or(term.name.into(), |value| format!("{}={value}", term.name));
        let full_name =
            format!("{}/{}/{}", pmu.name, Vec::from_iter(terms.iter().map(spell)).join(","), self.spec.modifiers);
        let mut event = Encoded {
            name: if names_pmu { full_name } else { self.text.into() },
            attr: Attr { kind: pmu.kind, ..Attr::default() },
            cpus: pmu.cpus(),
            is_uncore: pmu.is_uncore(),
            ..Encoded::default()
        };
        event.apply_terms(Some(pmu), terms)?;
        // On a hybrid CPU, config's top half must hold the PMU's type, or the kernel counts on one kind of core only.
        if matches!(event.attr.kind, kind::HARDWARE | kind::CACHE) && self.tree.scan(&Scan::Core).len() > 1 {
            event.attr.config |= u64::from(pmu.kind) << 32;
        }
        Ok(event)
    }
}
