//! One worker's share of a scan, in serializable form.

use std::ffi::OsString;
use std::path::{self, PathBuf};

use datafusion::common::Result;
use serde::{Deserialize, Serialize};

use crate::options::SessionOptions;
use crate::profile::{ObjectVersion, Skips};
use crate::scan::{AnyTable, Filters, RuntimeRules, ScanPlan};

#[derive(Serialize, Deserialize)]
pub(super) struct Job {
    /// The same for all of the job's tasks.
    pub id: u128,
    #[serde(with = "SentPlan")]
    pub plan: ScanPlan,
    pub reading: Reading,
    /// The directory that relative profile paths are resolved against.
    pub base: OsString,
    pub profiles: Vec<JobProfile>,
    pub partitions: usize,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "ScanPlan")]
struct SentPlan {
    #[serde(with = "table_by_name")]
    table: &'static AnyTable,
    projection: Vec<usize>,
    filters: Filters,
    runtime_rules: Option<RuntimeRules>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct JobProfile {
    pub name: String,
    pub path: OsString,
    pub object: Option<ObjectVersion>,
    pub skips: Skips,
}

/// The options that affect a scan's results. Each worker keeps its own build-id cache and debuginfod settings.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Reading {
    pub parallelism_rule: String,
    pub parallelism_of: Option<i32>,
    pub symfs: Option<PathBuf>,
    pub kallsyms: Option<PathBuf>,
    pub vmlinux: Option<PathBuf>,
}

impl Reading {
    pub fn of(options: &SessionOptions) -> Result<Reading> {
        let absolute = |path: &Option<PathBuf>| path.as_ref().map(path::absolute).transpose();
        Ok(Reading {
            parallelism_rule: options.parallelism_rule.to_string(),
            parallelism_of: options.parallelism_of,
            symfs: absolute(&options.symbols.symfs)?,
            kallsyms: absolute(&options.symbols.kallsyms)?,
            vmlinux: absolute(&options.symbols.vmlinux)?,
        })
    }
}

/// Serializes a table as its name.
mod table_by_name {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    use crate::scan::AnyTable;
    use crate::tables;

    pub fn serialize<S: Serializer>(table: &AnyTable, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(table.name())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<&'static AnyTable, D::Error> {
        let name = String::deserialize(input)?;
        let mut known =
            tables::all().iter().chain([&tables::KEYED_SAMPLES, &tables::SAMPLE_TOTALS, &tables::FRAME_TOTALS]);
        known.find(|table| table.name() == name).ok_or_else(|| D::Error::custom(format!("no table is named {name}")))
    }
}
