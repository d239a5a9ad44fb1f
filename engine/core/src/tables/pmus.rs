//! `pmus` and `pmu_caps`: the recorded machine's PMUs.

use datafusion::common::Result;
use perfql_perfdata::features::Capability;

use crate::scan::{Columns, Reach, Scan, Sink, Table};
use perfql_profile::machine::PmuInfo;

pub(super) const CORE_TYPE: &str = "performance or efficiency, on a hybrid machine whose PMU names show which.";

pub(super) struct Pmus;

impl Table for Pmus {
    const NAME: &'static str = "pmus";
    const DESCRIPTION: &'static str = "One row for each PMU of the recorded machine.";
    const REACH: Reach = Reach::Header;

    type Row<'a> = &'a PmuInfo;

    fn columns<'a>(columns: &mut Columns<'a, &'a PmuInfo>) {
        columns
            .add("pmu", "Its name.", |pmu| pmu.name.as_str())
            .add("type", "Its perf_event_attr type on that machine.", |pmu| pmu.kind)
            .add("is_core", "Whether it belongs to a kind of CPU core.", |pmu| pmu.is_core)
            .add("cpus", "A core PMU's CPUs, as a list such as 0-3,8.", |pmu| {
                pmu.cpus.as_ref().map(ToString::to_string)
            })
            .add("core_type", CORE_TYPE, |pmu| pmu.core_type);
    }

    fn rows<'a>(scan: &'a Scan<'a>, out: &mut Sink<'a, '_, &'a PmuInfo>) -> Result<()> {
        out.extend(&scan.profile.machine.pmus)
    }
}

pub(super) struct PmuCaps;

impl Table for PmuCaps {
    const NAME: &'static str = "pmu_caps";
    const DESCRIPTION: &'static str = "One row for each capability of each recorded PMU.";
    const REACH: Reach = Reach::Header;

    type Row<'a> = (&'a PmuInfo, &'a Capability);

    fn columns<'a>(columns: &mut Columns<'a, Self::Row<'a>>) {
        columns
            .add("pmu", "The PMU's name.", |(pmu, _)| pmu.name.as_str())
            .add("name", "Such as branches, max_precise or pmu_name.", |(_, cap)| cap.name.as_str())
            .add("value", "Text, as the driver gives it.", |(_, cap)| cap.value.as_str());
    }

    fn rows<'a>(scan: &'a Scan<'a>, out: &mut Sink<'a, '_, Self::Row<'a>>) -> Result<()> {
        out.extend(scan.profile.machine.pmus.iter().flat_map(|pmu| pmu.caps.iter().map(move |cap| (pmu, cap))))
    }
}
