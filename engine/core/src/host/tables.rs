//! The `host.*` tables. Each column reads its own sysfs files, so one that is not projected costs nothing.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray, Float64Array, Int64Array, StringViewArray, UInt64Array};
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use perfql_host::Pmu;
use perfql_host::pmu::name::family;

#[derive(Debug)]
pub(super) struct HostTable {
    pub name: &'static str,
    pub description: &'static str,
    /// Lists one PMU's rows by name.
    pub items: fn(&Pmu) -> Vec<String>,
    pub columns: &'static [Column],
}

#[derive(Debug)]
pub(super) struct Column {
    pub name: &'static str,
    pub description: &'static str,
    value: Value,
}

/// Computes a cell from a PMU and the row's name.
#[derive(Debug)]
enum Value {
    Text(fn(&Pmu, &str) -> Option<String>),
    Integer(fn(&Pmu, &str) -> Option<u32>),
    Bits(fn(&Pmu, &str) -> Option<u64>),
    Real(fn(&Pmu, &str) -> Option<f64>),
    Flag(fn(&Pmu, &str) -> bool),
}

use Value::{Bits, Flag, Integer, Real, Text};

const fn column(name: &'static str, description: &'static str, value: Value) -> Column {
    Column { name, description, value }
}

impl Column {
    pub fn data_type(&self) -> DataType {
        self.array(&[]).data_type().clone()
    }

    pub fn array(&self, rows: &[(&Pmu, String)]) -> ArrayRef {
        let rows = rows.iter();
        match self.value {
            Text(get) => Arc::new(StringViewArray::from_iter(rows.map(|(pmu, item)| get(pmu, item)))),
            Integer(get) => Arc::new(Int64Array::from_iter(rows.map(|(pmu, item)| get(pmu, item).map(i64::from)))),
            Bits(get) => Arc::new(UInt64Array::from_iter(rows.map(|(pmu, item)| get(pmu, item)))),
            Real(get) => Arc::new(Float64Array::from_iter(rows.map(|(pmu, item)| get(pmu, item)))),
            Flag(get) => Arc::new(BooleanArray::from_iter(rows.map(|(pmu, item)| Some(get(pmu, item))))),
        }
    }
}

impl HostTable {
    pub fn schema(&self) -> Schema {
        Schema::new(Vec::from_iter(self.columns.iter().map(|column| Field::new(column.name, column.data_type(), true))))
    }
}

pub(super) const PMU: Column =
    column("pmu", "The PMU's name. A filter on it loads no other PMU.", Text(|pmu, _| Some(pmu.name.clone())));
pub(super) const IS_CORE: Column = column(
    "is_core",
    "Whether the PMU belongs to a kind of CPU core. A filter on it loads no other PMU.",
    Flag(|pmu, _| pmu.is_core()),
);

const fn item_name(description: &'static str) -> Column {
    column("name", description, Text(|_, name| Some(name.into())))
}

pub(super) static TABLES: [HostTable; 4] = [
    HostTable {
        name: "pmus",
        description: "One row for each PMU of this machine, read from sysfs when queried.",
        items: |_| vec![String::new()],
        columns: &[
            PMU,
            column("type", "Its perf_event_attr type, valid until reboot.", Integer(|pmu, _| Some(pmu.kind))),
            IS_CORE,
            column("is_uncore", "Whether it counts for a package or cluster.", Flag(|pmu, _| pmu.is_uncore())),
            column(
                "cpus",
                "The CPUs to open it on, if it is tied to any.",
                Text(|pmu, _| Some(pmu.cpus()?.to_string())),
            ),
            column("family", "Its name without the instance's number.", Text(|pmu, _| Some(family(&pmu.name).into()))),
            column("alias", "A second name, if it has one.", Text(|pmu, _| pmu.alias())),
            column("identifier", "The hardware's revision, if the driver gives it.", Text(|pmu, _| pmu.identifier())),
        ],
    },
    HostTable {
        name: "pmu_caps",
        description: "One row for each capability of each PMU of this machine.",
        items: |pmu| pmu.cap_names(),
        columns: &[
            PMU,
            item_name("Such as branches, max_precise or pmu_name."),
            column("value", "Text, as the driver gives it.", Text(|pmu, name| pmu.cap(name))),
            IS_CORE,
        ],
    },
    HostTable {
        name: "pmu_formats",
        description: "One row for each term that pmu/term=value/ takes on this machine.",
        items: |pmu| pmu.format_names(),
        columns: &[
            PMU,
            item_name("The term, such as umask."),
            column(
                "format",
                "Where its bits go, such as config:8-15.",
                Text(|pmu, term| Some(pmu.format(term)?.to_string())),
            ),
            column("word", "config, or config1 to config4.", Text(|pmu, term| Some(pmu.format(term)?.word().into()))),
            column("mask", "Its bits in that word.", Bits(|pmu, term| Some(pmu.format(term)?.mask()))),
            column("width", "How many bits it has.", Integer(|pmu, term| Some(pmu.format(term)?.width()))),
            IS_CORE,
        ],
    },
    HostTable {
        name: "pmu_events",
        description: "One row for each event that a PMU of this machine names.",
        items: |pmu| pmu.event_names(),
        columns: &[
            PMU,
            item_name("The event, as pmu/name/ takes it."),
            column(
                "terms",
                "What it stands for, such as event=0x3c,umask=0x1.",
                Text(|pmu, name| pmu.event_terms(name)),
            ),
            column("scale", "The factor that turns a count into the unit.", Real(|pmu, name| pmu.event_scale(name))),
            column("unit", "Such as MiB or Joules.", Text(|pmu, name| pmu.event_unit(name))),
            column(
                "per_package",
                "Whether it counts once a package.",
                Flag(|pmu, name| pmu.event_is_per_package(name)),
            ),
            column("is_snapshot", "Whether it is a level, not a total.", Flag(|pmu, name| pmu.event_is_snapshot(name))),
            IS_CORE,
        ],
    },
];
