//! `features` and `build_ids`: the header's features as they were written.

use std::collections::{BTreeMap, BTreeSet};

use datafusion::common::Result;
use itertools::Itertools;
use perfql_perfdata::features::{BuildId, Feature, Value};

use crate::scan::{Columns, Reach, Scan, Sink, Table};

pub(super) struct FeatureValues;

impl Table for FeatureValues {
    const NAME: &'static str = "features";
    const DESCRIPTION: &'static str = "One row for each value of each header feature. An unknown feature gives its size, and an empty one a row of NULLs.";
    const REACH: Reach = Reach::Header;

    type Row<'a> = (Feature, Option<Value>);

    fn columns<'a>(columns: &mut Columns<'a, Self::Row<'a>>) {
        columns
            .add("feature", "Such as HOSTNAME, or FEATURE_129 for an unknown one.", |(feature, _)| feature.to_string())
            .add("item", "For a feature that is a list, the place in it, from 0.", |(_, value)| value.as_ref()?.item)
            .text("key", "Which value this is. NULL if the feature or item has only one.", |(_, value)| {
                value.as_ref()?.key.as_deref()
            })
            .text("value", "The value, as text.", |(_, value)| Some(&value.as_ref()?.text));
    }

    fn rows<'a>(scan: &'a Scan<'a>, out: &mut Sink<'a, '_, Self::Row<'a>>) -> Result<()> {
        let header = scan.profile.header();
        let sizes: BTreeMap<Feature, usize> = header.feature_sizes.iter().copied().collect();
        // Always include BUILD_ID: in pipe mode, build ids are records and have no feature section.
        for feature in BTreeSet::from_iter(sizes.keys().copied().chain([Feature::BUILD_ID])) {
            match header.features.values(feature) {
                Some(values) if values.is_empty() => out.push((feature, None))?,
                Some(values) => out.extend(values.into_iter().map(|value| (feature, Some(value))))?,
                None if feature.name().is_none() => {
                    let size = Value { item: None, key: Some("size".into()), text: sizes[&feature].to_string() };
                    out.push((feature, Some(size)))?;
                }
                None => {}
            }
        }
        Ok(())
    }
}

pub(super) struct BuildIds;

impl Table for BuildIds {
    const NAME: &'static str = "build_ids";
    const DESCRIPTION: &'static str =
        "One row for each build id in the header. Recent perf keeps them with the maps instead: see mappings.";
    const REACH: Reach = Reach::Header;

    type Row<'a> = &'a BuildId;

    fn columns<'a>(columns: &mut Columns<'a, &'a BuildId>) {
        columns
            .add("dso_path", "The binary's path when it was recorded.", |entry| entry.path.display().to_string())
            .add("build_id", "In hex.", |entry| hex::encode(&entry.id))
            .add("mode", "user, kernel, guest_user or guest_kernel.", |entry| entry.mode.name())
            .add("guest_pid", "The process of the guest machine that it belongs to, if any.", |entry| {
                Some(entry.pid).filter(|&pid| pid != -1)
            });
    }

    fn rows<'a>(scan: &'a Scan<'a>, out: &mut Sink<'a, '_, &'a BuildId>) -> Result<()> {
        // Old perf repeats the vdso, which would multiply the rows of a join.
        let entries = scan.profile.features().build_ids.iter().flat_map(|ids| &ids.0);
        out.extend(entries.unique_by(|&entry| (&entry.path, &entry.id, entry.pid)))
    }
}
