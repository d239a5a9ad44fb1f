//! From terms and modifiers to the bits of an attr.

use perfql_perfdata::attr::{flag, kind};

use super::syntax::{Term, parse_terms};
use super::{Encoded, Problem, Rate, generic};
use crate::pmu::{Format, Pmu, WORDS};

const SETTINGS: [&str; 3] = ["name", "period", "freq"];

impl Encoded {
    /// Applies the terms that the user typed. Without a PMU, only settings and whole words are valid.
    pub(super) fn apply_terms(&mut self, pmu: Option<&Pmu>, terms: &[Term]) -> Result<(), Problem> {
        for term in terms {
            if self.apply_setting(term)? {
                continue;
            }
            match (format_of(pmu, term.name), pmu) {
                (Some(format), _) if term.value.is_none() && format.width() == 1 => self.set(format, term.name, 1)?,
                (Some(format), _) => self.set(format, term.name, term.number()?)?,
                (None, Some(pmu)) if term.value.is_none() && self.apply_event(pmu, term.name, terms)? => {}
                (None, _) => return Err(unknown_term(pmu, term)),
            }
        }
        Ok(())
    }

    fn apply_setting(&mut self, term: &Term) -> Result<bool, Problem> {
        match term.name {
            "name" => self.name = term.value.ok_or(Problem::NoValue("name".into()))?.trim_matches('\'').into(),
            "period" | "freq" => {
                let value = term.number()?.try_into().map_err(|_| Problem::Syntax("period and freq start at 1"))?;
                self.rate = Some(if term.name == "freq" { Rate::Frequency(value) } else { Rate::Period(value) });
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Applies the event `name`, if the PMU has it. The PMU's own events take precedence over generic ones, as in perf.
    fn apply_event(&mut self, pmu: &Pmu, name: &str, typed: &[Term]) -> Result<bool, Problem> {
        if let Some((terms, file)) = pmu.find_event(name).and_then(|file| Some((pmu.event_terms(&file)?, file))) {
            for term in parse_terms(&terms)? {
                if self.apply_setting(&term)? {
                    continue;
                }
                let format = format_of(Some(pmu), term.name).ok_or_else(|| unknown_term(Some(pmu), &term))?;
                match term.value {
                    Some("?") if typed.iter().any(|typed| typed.name == term.name) => {}
                    Some("?") => return Err(Problem::NoValue(term.name.into())),
                    Some(_) => self.set(format, term.name, term.number()?)?,
                    None => self.set(format, term.name, 1)?,
                }
            }
            self.unit = pmu.event_unit(&file);
            self.scale = pmu.event_scale(&file).filter(|&scale| scale != 1.0);
        } else if let Some((kind, config)) = generic::find(name).filter(|&(kind, _)| is_counted_by(kind, pmu)) {
            (self.attr.kind, self.attr.config) = (kind, config);
        } else if let Some(code) = generic::raw_code(name) {
            self.attr.config |= code;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn set(&mut self, format: Format, term: &str, value: u64) -> Result<(), Problem> {
        let bits = format.scatter(value).ok_or(Problem::TooWide { term: term.into(), max: format.max_value() })?;
        *format.word_of(&mut self.attr) |= bits;
        Ok(())
    }

    pub(super) fn apply_modifiers(&mut self, modifiers: &str) {
        let levels = [('u', flag::EXCLUDE_USER), ('k', flag::EXCLUDE_KERNEL), ('h', flag::EXCLUDE_HV)];
        let places = [('G', flag::EXCLUDE_GUEST), ('H', flag::EXCLUDE_HOST)];
        // Naming any of `ukh`, or of `GH`, excludes the rest of that set.
        for set in [&levels[..], &places[..]] {
            if set.iter().any(|&(letter, _)| modifiers.contains(letter)) {
                let others = set.iter().filter(|&&(letter, _)| !modifiers.contains(letter));
                self.attr.flags |= others.map(|(_, excluded)| excluded).sum::<u64>();
            }
        }
        for (letter, bit) in [('I', flag::EXCLUDE_IDLE), ('D', flag::PINNED)] {
            self.attr.flags |= if modifiers.contains(letter) { bit } else { 0 };
        }
        self.attr.flags |= (modifiers.matches('p').count() as u64) << flag::PRECISE_IP.0;
        self.has_levels = modifiers.contains(['u', 'k', 'h']);
        self.wants_max_precision = modifiers.contains('P');
    }
}

fn is_counted_by(generic_kind: u32, pmu: &Pmu) -> bool {
    if generic_kind == kind::SOFTWARE { pmu.kind == kind::SOFTWARE } else { pmu.is_core() }
}

fn format_of(pmu: Option<&Pmu>, term: &str) -> Option<Format> {
    Format::whole_word(term).or_else(|| pmu?.format(term))
}

fn unknown_term(pmu: Option<&Pmu>, term: &Term) -> Problem {
    let always = WORDS.iter().chain(&SETTINGS).map(|name| name.to_string());
    match pmu {
        Some(pmu) => {
            let events = if term.value.is_none() { pmu.event_names() } else { Vec::new() };
            Problem::unknown(format!("{} term", pmu.name), term.name, always.chain(pmu.format_names()).chain(events))
        }
        None => Problem::unknown("term", term.name, always),
    }
}
