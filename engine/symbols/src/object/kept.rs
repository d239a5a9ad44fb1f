//! An object whose answers the profile has kept.
//!
//! The kept answers stand in for the object's files. The files are tried only where those answers were partial, as for
//! a stripped library, because the user may have supplied better files since.

use std::sync::{Arc, OnceLock};

use super::Object;
use crate::kept::{KeptLines, KeptListings, KeptNames, KeptObject, damaged, format, rules};
use crate::margin::Margin;
use crate::names::{Names, Table};
use crate::problem::{Problem, ProblemKind};
use crate::source::{SourceFrame, SourceLine};
use crate::table::SymbolId;
use crate::unwind::Rule;

pub(crate) struct Kept {
    stored: Arc<KeptObject>,
    /// The same object, as its files describe it.
    pub live: Arc<Object>,
    /// Whether a file that `live` finds is sure to be the one that ran.
    is_live_trusted: bool,
    names: OnceLock<Names>,
    has_better_live_names: OnceLock<bool>,
    lines: OnceLock<Option<KeptLines>>,
    rules: OnceLock<Vec<format::Rule>>,
    code: OnceLock<Vec<format::FunctionCode>>,
    listings: OnceLock<Option<KeptListings>>,
}

impl Kept {
    pub fn new(stored: Arc<KeptObject>, live: Arc<Object>, is_live_trusted: bool) -> Self {
        let (names, has_better_live_names, lines, rules, code, listings) = Default::default();
        Kept { stored, live, is_live_trusted, names, has_better_live_names, lines, rules, code, listings }
    }

    /// The object's files, for what was not kept. `None` if they might be of another build.
    pub fn trusted_live(&self) -> Option<&Object> {
        self.is_live_trusted.then_some(&*self.live)
    }

    pub fn listings(&self) -> Option<&KeptListings> {
        self.listings.get_or_init(|| KeptListings::of(&self.stored)).as_ref()
    }

    pub fn is_loaded(&self) -> bool {
        self.names.get().is_some()
    }

    fn own_names(&self) -> &Names {
        self.names.get_or_init(|| match KeptNames::of(&self.stored) {
            Some((names, problem)) => Names::unshifted(Table::Kept(Box::new(names)), problem),
            None => Names::none(damaged()),
        })
    }

    /// Whether the files do better than an answer that was kept with `problem`.
    fn is_outdone(&self, problem: &Option<Problem>, live_problem: fn(&Object) -> Option<Problem>) -> bool {
        let Some(Problem { kind, .. }) = problem.as_ref().filter(|_| self.is_live_trusted) else { return false };
        live_problem(&self.live).is_none_or(|now| now.kind == ProblemKind::Stripped && *kind == ProblemKind::Missing)
    }

    pub fn names(&self) -> &Names {
        let own = self.own_names();
        let is_outdone = self.has_better_live_names.get_or_init(|| self.is_outdone(&own.problem, Object::problem));
        if *is_outdone { self.live.names() } else { own }
    }

    /// `None` if the files are to be asked.
    pub fn lines(&self) -> Option<&KeptLines> {
        let load =
            || KeptLines::of(&self.stored).filter(|lines| !self.is_outdone(&lines.problem, Object::line_problem));
        self.lines.get_or_init(load).as_ref()
    }

    fn own_symbol(&self, offset: u64, time: Option<u64>) -> Option<SymbolId> {
        self.own_names().symbol_around(offset, time, &mut { Margin::ANY })
    }

    pub fn line_at(&self, offset: u64, time: Option<u64>) -> Option<SourceLine> {
        match self.lines() {
            Some(lines) => lines.line_at(offset, self.own_symbol(offset, time)),
            None => self.live.line_at(offset, time),
        }
    }

    pub fn frames_at(&self, offset: u64, time: Option<u64>) -> Vec<SourceFrame> {
        match self.lines() {
            Some(lines) => lines.frames_at(offset, self.own_symbol(offset, time)),
            None => self.live.frames_at(offset, time),
        }
    }

    pub fn rule(&self, offset: u64, is_return: bool) -> Option<Rule> {
        let load = || format::expand::<format::Unwinding>(&self.stored.unwinding).unwrap_or_default().rules;
        let all = self.rules.get_or_init(load);
        rules::restore(&all[all.binary_search_by_key(&(offset, is_return), |it| (it.offset, it.is_return)).ok()?])
    }

    pub fn code(&self, symbol: SymbolId) -> Option<Vec<u8>> {
        let all =
            self.code.get_or_init(|| format::expand::<format::Code>(&self.stored.code).unwrap_or_default().functions);
        Some(all[all.binary_search_by_key(&symbol.0, |function| function.symbol).ok()?].bytes.clone())
    }
}
