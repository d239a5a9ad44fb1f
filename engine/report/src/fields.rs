//! Output fields: the numbers in a row.

use anyhow::Result;
use perfql_engine::usage::UsageError;
use perfql_udfs::mem_classes;

use crate::facts::Facts;
use crate::mode::Mode;
use crate::sql::Named;

/// The field names, in perf's order: an abbreviation means the first name that it matches.
pub const NAMES: [&str; 21] = [
    "overhead",
    "latency",
    "overhead_sys",
    "overhead_us",
    "overhead_guest_sys",
    "overhead_guest_us",
    "overhead_children",
    "latency_children",
    "sample",
    "period",
    "weight1",
    "weight2",
    "weight3",
    "ins_lat",
    "retire_lat",
    "p_stage_cyc",
    "op",
    "cache",
    "memory",
    "snoop",
    "dtlb",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    Percent,
    /// One of several percentages that split a row's weight. Text output omits a column that is all 0.
    Split,
    Count,
    Mean,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    pub name: String,
    pub header: String,
    pub style: Style,
    /// SQL for the value, in terms of `sum` and of the sums and totals that every report computes.
    pub value: String,
    /// An extra aggregate over the row's samples, if `value` needs one.
    pub sum: Option<Named>,
}

impl Field {
    pub fn needs_latency(&self) -> bool {
        self.name.starts_with("latency")
    }

    pub fn needs_children(&self) -> bool {
        self.name.ends_with("_children")
    }
}

/// The columns for one of [`NAMES`]. A memory field such as `cache` has one for each class.
pub fn named(name: &str, mode: Mode, facts: &Facts) -> Result<Vec<Field>> {
    let field = |header: &str, style, value: String| Field {
        name: name.into(),
        header: header.into(),
        style,
        value,
        sum: None,
    };
    let share =
        |header, sum: &str, total: &str| field(header, Style::Percent, format!("ratio(100.0 * {sum}, {total})"));
    let share_where = |name: String, header: &str, style, condition: &str| {
        let sum = Named::new(
            format!("{name}_period"),
            format!("coalesce(sum({}) FILTER (WHERE {condition}), 0)", mode.weight()),
        );
        Field {
            value: format!("ratio(100.0 * {}, total_period)", sum.name),
            sum: Some(sum),
            name,
            header: header.into(),
            style,
        }
    };
    let in_mode = |header, mode| share_where(name.into(), header, Style::Percent, &format!("mode = '{mode}'"));
    let mean = |header, column| Field {
        sum: Some(Named::new(format!("{column}_sum"), format!("coalesce(sum({column}), 0)"))),
        ..field(header, Style::Mean, format!("ratio({column}_sum, self_samples)"))
    };
    if name.starts_with("latency") {
        facts.require_switches(&format!("the field {name}"))?;
    }
    Ok(vec![match name {
        "overhead" => share("Overhead", "self_period", "total_period"),
        "latency" => share("Latency", "self_latency", "total_latency"),
        "overhead_children" => share("Children", "children_period", "total_period"),
        "latency_children" => share("Latency", "children_latency", "total_latency"),
        "overhead_sys" => in_mode("sys", "kernel"),
        "overhead_us" => in_mode("usr", "user"),
        "overhead_guest_sys" => in_mode("guest sys", "guest_kernel"),
        "overhead_guest_us" => in_mode("guest usr", "guest_user"),
        "sample" => field("Samples", Style::Count, "self_samples".into()),
        "period" => field("Period", Style::Count, "self_period".into()),
        _ if mode == Mode::Branch => {
            return Err(UsageError::of(format!("the field {name} does not describe a branch; add --no-branch-stack")));
        }
        "weight1" => mean("Weight1", "weight"),
        "weight2" | "ins_lat" => mean("Weight2", "weight2"),
        "weight3" | "retire_lat" | "p_stage_cyc" => mean("Weight3", "weight3"),
        _ if mode != Mode::Memory => return Err(UsageError::of(format!("the field {name} needs --mem-mode"))),
        _ => {
            let share = |class: &str| {
                let suffix = class.to_lowercase().replace('?', "x").replace(['-', '+'], "_");
                let test = format!("mem_class(data_src, '{name}') = '{class}'");
                share_where(format!("{name}_{suffix}"), &format!("{name}:{class}"), Style::Split, &test)
            };
            return Ok(mem_classes(name).into_iter().map(share).collect());
        }
    }])
}
