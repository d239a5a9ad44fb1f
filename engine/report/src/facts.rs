//! What has to be known about a profile before a report's query can be written.

use anyhow::{Result, bail};
use perfql_perfdata::attr::flag;

use crate::inquiry::Inquiry;
use crate::sql::literal;

pub struct Facts {
    pub profile: String,
    pub has_switches: bool,
    /// As perf requires for its default column Latency: tracepoints do not stand in for them there.
    pub has_switch_records: bool,
    pub has_stacks: bool,
    pub has_branches: bool,
    pub has_cpus: bool,
    pub has_counters: bool,
    pub cpus: Option<u32>,
    /// In the header's order, without the bookkeeping events.
    pub events: Vec<EventFacts>,
}

pub struct EventFacts {
    pub name: String,
    /// Empty unless it is a tracepoint.
    pub fields: Vec<String>,
}

impl Facts {
    /// Reads the header alone.
    pub async fn of(inquiry: &Inquiry, profile: &str) -> Result<Facts> {
        let named = format!("profile = {}", literal(profile));
        let header = format!(
            "SELECT has_switches, has_stacks, has_branches, has_cpus, has_counters, cpus_available FROM profiles WHERE {named}"
        );
        let events = format!("SELECT event, field_names, role, flags FROM events WHERE {named} ORDER BY position");
        Facts::read(inquiry, profile, &header, &events).await
    }

    /// Of all the open profiles as one, whose events go by `event_name`. A column is there only if all can fill it.
    pub async fn pooled(inquiry: &Inquiry) -> Result<Facts> {
        let header = "SELECT bool_and(has_switches), bool_or(has_stacks), bool_and(has_branches), bool_and(has_cpus),
            bool_and(has_counters), max(cpus_available) FROM profiles HAVING count(*) > 0";
        let events = "SELECT event_name, max(field_names), max(role), bit_or(flags) FROM events
            GROUP BY 1 ORDER BY min(position), 1";
        let facts = Facts::read(inquiry, "a profile of the pool", header, events).await?;
        Ok(Facts { has_switch_records: facts.has_switch_records && facts.has_switches, ..facts })
    }

    async fn read(inquiry: &Inquiry, profile: &str, header: &str, events: &str) -> Result<Facts> {
        let (mut header, mut events) = futures::try_join!(inquiry.text_rows(header), inquiry.text_rows(events))?;
        let Some([switches, stacks, branches, cpus, counters, cpu_count]) = header.pop() else {
            bail!("{profile} cannot be read")
        };
        let is_true = |flag: Option<String>| flag.as_deref() == Some("true");
        let asks_for_switches = |flags: &str| flags.parse::<u64>().is_ok_and(|flags| flags & flag::CONTEXT_SWITCH != 0);
        let has_switch_records =
            events.iter().any(|[.., flags]: &[Option<String>; 4]| flags.as_deref().is_some_and(asks_for_switches));
        events.retain(|[_, _, role, _]| role.as_deref() != Some("bookkeeping"));
        let event = |[name, fields, ..]: [Option<String>; 4]| EventFacts {
            name: name.unwrap_or_default(),
            fields: fields.iter().flat_map(|names| names.split(',')).map(String::from).collect(),
        };
        Ok(Facts {
            profile: profile.into(),
            has_switches: is_true(switches),
            has_switch_records,
            has_stacks: is_true(stacks),
            has_branches: is_true(branches),
            has_cpus: is_true(cpus),
            has_counters: is_true(counters),
            cpus: cpu_count.and_then(|count| count.parse().ok()),
            events: events.into_iter().map(event).collect(),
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

    /// `what` is the flag or key that needs them.
    pub fn require_switches(&self, what: &str) -> Result<()> {
        if !self.has_switches {
            bail!("{what} needs context switches, and {} has none; record it with --switch-events", self.profile);
        }
        Ok(())
    }

    /// The times of the first and last sample: the header's, as in perf, or else the records'.
    pub async fn sample_times(&self, inquiry: &Inquiry) -> Result<(u64, u64)> {
        for table in ["profiles", "runs"] {
            let query = format!(
                "SELECT first_sample_time, last_sample_time FROM {table} WHERE profile = {}",
                literal(&self.profile)
            );
            if let Some([Some(first), Some(last)]) = inquiry.text_rows(&query).await?.pop() {
                return Ok((first.parse()?, last.parse()?));
            }
        }
        bail!("--time needs samples with times, and {} has none; record it with -T", self.profile)
    }
}
