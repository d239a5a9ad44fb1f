//! Facts from a profile's header that are needed to write a report's query.

use anyhow::{Result, bail};
use perfql_perfdata::attr::flag;
use perfql_render::printable;

use crate::inquiry::Inquiry;
use crate::sql::query;
use crate::values::{Row, rows_of};

pub struct Facts {
    pub profile: String,
    pub has_switches: bool,
    /// Whether it has PERF_RECORD_SWITCH records. perf shows Latency by default only with these, not with tracepoints.
    pub has_switch_records: bool,
    pub has_stacks: bool,
    pub has_branches: bool,
    pub has_cpus: bool,
    pub has_counters: bool,
    pub has_threads: bool,
    pub has_objects: bool,
    /// `None` for perf.data.
    pub other_format: Option<String>,
    pub tag_keys: Vec<String>,
    pub cpus: Option<u32>,
    /// The events in header order, without bookkeeping events.
    pub events: Vec<EventFacts>,
}

pub struct EventFacts {
    pub name: String,
    /// A tracepoint's field names. Empty for other events.
    pub fields: Vec<String>,
    /// The name without PMU and modifiers.
    pub event_name: String,
    pub role: String,
    /// Whether its period is in nanoseconds.
    pub is_clock: bool,
    pub unit: Option<String>,
    /// How many profiles' snapshots it stands for, or else 1.
    pub snapshots: i64,
    pub has_stacks: bool,
    pub frequency: Option<i64>,
}

impl Facts {
    /// Reads the facts of one profile. Only its header is read.
    pub async fn of(inquiry: &Inquiry, profile: &str) -> Result<Facts> {
        Facts::read(inquiry, Some(profile)).await
    }

    /// Reads the facts of all open profiles as one pool, in which events are named by `event_name`.
    pub async fn pooled(inquiry: &Inquiry) -> Result<Facts> {
        let facts = Facts::read(inquiry, None).await?;
        Ok(Facts { has_switch_records: facts.has_switch_records && facts.has_switches, ..facts })
    }

    async fn read(inquiry: &Inquiry, profile: Option<&str>) -> Result<Facts> {
        let [header, events] =
            ["_header_facts", "_event_facts"].map(|function| query(function, &[("profile", &profile)]));
        let (header, events) = futures::try_join!(inquiry.rows(&header), inquiry.rows(&events))?;
        let header = rows_of(&header).next();
        let profile = profile.or_else(|| header?.text("only_profile")).unwrap_or("a profile of the pool");
        let Some(header) = header else { bail!("{profile} cannot be read") };
        let event = |row: Row| {
            let text = |column| row.text(column).unwrap_or_default().to_owned();
            EventFacts {
                name: text("name"),
                fields: row.text("field_names").iter().flat_map(|names| names.split(',')).map(String::from).collect(),
                event_name: text("event_name"),
                role: text("role"),
                is_clock: row.text("unit") == Some("ns"),
                unit: row.text("unit").map(String::from),
                snapshots: row.integer("profiles").filter(|_| row.text("role") == Some("snapshot")).unwrap_or(1),
                has_stacks: row.is("has_stacks"),
                frequency: row.integer("sample_freq"),
            }
        };
        Ok(Facts {
            profile: profile.into(),
            has_switches: header.is("has_switches"),
            has_switch_records: rows_of(&events)
                .any(|row| row.address("flags").unwrap_or(0) & flag::CONTEXT_SWITCH != 0),
            has_stacks: header.is("has_stacks"),
            has_branches: header.is("has_branches"),
            has_cpus: header.is("has_cpus"),
            has_counters: header.is("has_counters"),
            has_threads: header.is("has_threads"),
            has_objects: header.is("has_objects"),
            other_format: header.text("other_format").map(String::from),
            tag_keys: header.text("tag_keys").unwrap_or_default().lines().map(String::from).collect(),
            cpus: header.integer("cpus").map(|count| count as u32),
            events: rows_of(&events).map(event).filter(|event| event.role != "bookkeeping").collect(),
        })
    }

    pub fn require_samples(&self) -> Result<()> {
        if self.has_counters {
            bail!(
                "{} is from perf stat record, and has counts but no samples; query them with SELECT * FROM counters",
                self.profile
            );
        }
        Ok(())
    }

    /// Fails if the profile has no context switches. `what` names the flag or key that needs them.
    pub fn require_switches(&self, what: &str) -> Result<()> {
        if !self.has_switches {
            bail!("{what} needs context switches, and {} has none; {}", self.profile, self.remedy("--switch-events"));
        }
        Ok(())
    }

    /// The times of the first and last sample, from the header as in perf, or else from the records.
    pub async fn sample_times(&self, inquiry: &Inquiry) -> Result<(u64, u64)> {
        for table in ["profiles", "runs"] {
            let times = inquiry.rows(&query("_sample_span", &[("profile", &self.profile), ("source", &table)])).await?;
            let span = |row: Row| row.integer("first_sample_time").zip(row.integer("last_sample_time"));
            if let Some((first, last)) = rows_of(&times).find_map(span) {
                return Ok((first as u64, last as u64));
            }
        }
        bail!("--time needs samples with times, and {} has none; {}", self.profile, self.remedy("-T"))
    }

    /// An event's unit, to follow a sum of its periods. perf prints none, so perf.data gets none.
    pub fn unit_after(&self, event: &str) -> String {
        let event = self.events.iter().find(|known| known.name == event).filter(|_| self.other_format.is_some());
        event.and_then(|event| event.unit.as_ref()).map(|unit| format!(" {}", printable(unit))).unwrap_or_default()
    }

    /// The key of `samples.tags` that a sort key names, as `KEY` or `tag:KEY`.
    pub fn tag_named<'k>(&self, typed: &'k str) -> Option<&'k str> {
        [Some(typed), typed.strip_prefix("tag:")]
            .into_iter()
            .flatten()
            .find(|key| self.tag_keys.iter().any(|known| known == key))
    }

    pub fn remedy(&self, flag: &str) -> String {
        remedy(self.other_format.as_deref(), flag)
    }
}

/// How to get what a profile lacks, which `flag` of `perfql record` gives.
pub fn remedy(other_format: Option<&str>, flag: &str) -> String {
    match other_format {
        Some(format) => format!("it is a {format} profile, so record the program with `perfql record`"),
        None => format!("record it with {flag}"),
    }
}
