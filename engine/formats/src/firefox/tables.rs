//! The parts of the processed format that are read. A table is an object of columns.

use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize)]
pub(super) struct Versioned {
    pub meta: Version,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Version {
    pub preprocessed_profile_version: Option<u32>,
}

#[derive(Deserialize)]
pub(super) struct File {
    pub meta: Meta,
    #[serde(default)]
    pub libs: Vec<Library>,
    #[serde(default)]
    pub shared: Tables,
    pub threads: Vec<Thread>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Meta {
    /// Milliseconds since 1970.
    #[serde(default)]
    pub start_time: f64,
    #[serde(default)]
    pub categories: Vec<Category>,
    pub sample_units: Option<SampleUnits>,
    pub perfql_event: Option<OwnEvent>,
}

#[derive(Deserialize)]
pub(super) struct Category {
    pub name: String,
}

#[derive(Deserialize)]
pub(super) struct SampleUnits {
    #[serde(rename = "threadCPUDelta")]
    pub cpu_delta: Option<String>,
}

/// What `perfql export` adds, since the format has no names or units of events.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct OwnEvent {
    pub name: String,
    pub unit: Option<String>,
    pub role: String,
    /// The period of a sample that weighs 1.
    pub period: f64,
    /// Whether each row is one sample.
    pub is_counted: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Library {
    #[serde(default)]
    pub path: String,
    pub code_id: Option<String>,
}

/// Each thread has its own tables, until version 56 shares the strings and 60 the rest.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Tables {
    pub string_array: Option<Vec<String>>,
    pub stack_table: Option<StackTable>,
    pub frame_table: Option<FrameTable>,
    pub func_table: Option<FunctionTable>,
    pub resource_table: Option<ResourceTable>,
    pub sources: Option<SourceTable>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Thread {
    pub name: Option<String>,
    /// A number, or text such as `4.1`.
    #[serde(default)]
    pub pid: Value,
    #[serde(default)]
    pub tid: Value,
    pub samples: SampleTable,
    // `flatten` would buffer every table, so these repeat the fields of `Tables`.
    string_array: Option<Vec<String>>,
    stack_table: Option<StackTable>,
    frame_table: Option<FrameTable>,
    func_table: Option<FunctionTable>,
    resource_table: Option<ResourceTable>,
}

impl Thread {
    pub fn take_tables(&mut self) -> Tables {
        Tables {
            string_array: self.string_array.take(),
            stack_table: self.stack_table.take(),
            frame_table: self.frame_table.take(),
            func_table: self.func_table.take(),
            resource_table: self.resource_table.take(),
            sources: None,
        }
    }
}

/// Times are milliseconds.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct SampleTable {
    pub stack: Vec<Option<u32>>,
    pub time: Option<Vec<f64>>,
    pub time_deltas: Option<Vec<f64>>,
    pub weight: Option<Vec<f64>>,
    pub weight_type: Option<String>,
    #[serde(rename = "threadCPUDelta")]
    pub cpu_delta: Option<Vec<Option<f64>>>,
}

/// A column in which null or -1 stands for none, and that may be missing.
#[derive(Default, Deserialize)]
pub(super) struct Column(Vec<Option<i64>>);

impl Column {
    pub fn get(&self, row: usize) -> Option<usize> {
        self.0.get(row).copied().flatten()?.try_into().ok()
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct StackTable {
    pub frame: Vec<usize>,
    #[serde(default)]
    pub prefix: Column,
    /// Since version 66: the distance back to the parent, or 0.
    #[serde(default)]
    pub prefix_offset: Column,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct FrameTable {
    pub func: Vec<usize>,
    #[serde(default)]
    pub address: Column,
    #[serde(default)]
    pub inline_depth: Column,
    #[serde(default)]
    pub category: Column,
    #[serde(default)]
    pub line: Column,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct FunctionTable {
    pub name: Vec<usize>,
    #[serde(default)]
    pub resource: Column,
    #[serde(default)]
    pub file_name: Column,
    /// Since version 58, in place of `file_name`.
    #[serde(default)]
    pub source: Column,
    #[serde(default)]
    pub line_number: Column,
}

#[derive(Deserialize)]
pub(super) struct ResourceTable {
    #[serde(default)]
    pub lib: Column,
}

#[derive(Deserialize)]
pub(super) struct SourceTable {
    #[serde(default)]
    pub filename: Column,
}
