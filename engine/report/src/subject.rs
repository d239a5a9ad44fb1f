//! The input of single-profile commands such as `annotate` and `script`: one profile's samples, after the filters.

use anyhow::{Result, bail};
use itertools::Itertools;
use perfql_engine::usage::did_you_mean;
use perfql_udfs::times::TimeRange;

use crate::facts::Facts;
use crate::filters::Filters;
use crate::inquiry::Inquiry;
use crate::mode::Mode;
use crate::selection::{Selection, Source};
use crate::sql::{Argument, literal, query};

/// The open profile that is named, or else the only one.
pub fn chosen<'a>(open: &'a [String], named: Option<&'a str>) -> Result<&'a str> {
    match (named, open) {
        (Some(named), _) if open.iter().any(|name| name == named) => Ok(named),
        (Some(named), _) => {
            bail!("no open profile is named {named}{}", did_you_mean(named, open.iter().map(String::as_str)))
        }
        (None, [only]) => Ok(only),
        (None, []) => bail!("no profile is open"),
        (None, [first, ..]) => {
            bail!(
                "a report is of one profile, and {} are open; name one, as in input => {}, or add them up with pooled => true",
                open.len(),
                literal(first)
            )
        }
    }
}

pub struct Subject {
    pub(crate) facts: Facts,
    pub(crate) samples: Source,
    /// The samples whose callers get rows in a report. `--symbol-filter` tests those rows, and not the samples.
    pub(crate) stacks: Source,
    /// Whether the browser folds away the frames of runtimes.
    pub own_frames: bool,
    pub(crate) is_filtered: bool,
    pub(crate) is_filtered_beyond_time: bool,
    /// The ranges of `--time`, resolved to absolute times.
    pub(crate) time_ranges: Option<Vec<TimeRange>>,
}

impl Subject {
    /// `profile` may be left out if only one is open.
    pub async fn new(inquiry: &Inquiry, profile: Option<&str>, filters: &Filters) -> Result<Subject> {
        let open = inquiry.session().profile_names();
        let profile = chosen(&open, profile)?;
        inquiry.session().read_ahead(profile, true);
        let facts = Facts::of(inquiry, profile).await?;
        facts.require_samples()?;
        let selection = Selection::new(inquiry, filters, std::slice::from_ref(&facts)).await?;
        let of_profile = (open.len() > 1).then(|| format!("profile = {}", literal(profile)));
        let [samples, stacks] =
            [selection.samples(Mode::Normal), selection.stacks()].map(|it| it.narrowed(of_profile.clone()));
        let time_ranges = match &filters.time {
            Some(ranges) => Some(ranges.resolve(facts.sample_times(inquiry).await?)),
            None => None,
        };
        let is_filtered = !selection.is_everything();
        let is_filtered_beyond_time = is_filtered && !Filters { time: None, ..filters.clone() }.is_empty();
        Ok(Subject { facts, samples, stacks, own_frames: false, is_filtered, is_filtered_beyond_time, time_ranges })
    }

    pub fn profile(&self) -> &str {
        &self.facts.profile
    }

    /// The query for a function of `queries/functions` that takes the profile's name first.
    pub(crate) fn query(&self, function: &str, arguments: &[(&str, &dyn Argument)]) -> String {
        query(function, &[&[("profile", &self.facts.profile as _)], arguments].concat())
    }

    pub(crate) fn samples_of(&self, event: &str) -> Source {
        self.samples.narrowed([format!("event = {}", literal(event))])
    }

    /// The events that have samples: the one that measures time first, and the scheduler's last. Never empty.
    pub async fn events(&self, inquiry: &Inquiry) -> Result<Vec<String>> {
        let events = inquiry.texts(&self.samples.around(&query("_sampled_events", &[])), "event").await?;
        if events.is_empty() {
            bail!("{} has no samples{}", self.profile(), if self.is_filtered { " that pass the filters" } else { "" });
        }
        Ok(events)
    }

    /// Like [`Self::event`], but returns the shared `event_name` if several events split the time, as on hybrid CPUs.
    pub async fn event_or_name(&self, inquiry: &Inquiry, wanted: Option<&str>) -> Result<String> {
        let timed = self.facts.events.iter().filter(|event| event.role == "time");
        if let Some(name) = timed.map(|event| &event.event_name).duplicates().next()
            && wanted.is_none_or(|wanted| wanted == name)
        {
            let sampled = self.samples.around(&query("_sampled_events", &[("by_name", &true)]));
            if inquiry.texts(&sampled, "event").await?.contains(name) {
                return Ok(name.clone());
            }
        }
        self.event(inquiry, wanted).await
    }

    /// Finds the event `wanted`, with or without its modifiers. The default is the first of [`Subject::events`].
    pub async fn event(&self, inquiry: &Inquiry, wanted: Option<&str>) -> Result<String> {
        let events = self.events(inquiry).await?;
        let Some(wanted) = wanted else {
            if events.len() > 1 {
                inquiry.note(format!("this shows {}; --event chooses among {}", events[0], events.join(", ")));
            }
            return Ok(events[0].clone());
        };
        let is_modified = |event: &&String| event.strip_prefix(wanted).is_some_and(|rest| rest.starts_with([':', '/']));
        match events.iter().find(|event| *event == wanted).or_else(|| events.iter().find(is_modified)) {
            Some(event) => Ok(event.clone()),
            None => bail!("{} has no samples of {wanted}, only of {}", self.profile(), events.join(", ")),
        }
    }
}
