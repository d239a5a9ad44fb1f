//! `profiles`: what each recording's header says about the run.

use datafusion::arrow::array::{ArrayBuilder, ArrayRef, MapBuilder, StringBuilder};
use datafusion::common::Result;
use perfql_perfdata::Form;
use perfql_perfdata::attr::field;
use perfql_perfdata::features::Feature;

use super::processes::SAFE_CMDLINE;
use crate::profile::{Profile, path_text};
use crate::scan::{Columns, Reach, Scan, Sink, Table};
use perfql_profile::index::{Role, Roles, known_time};

pub(super) struct Profiles;

impl Table for Profiles {
    const NAME: &'static str = "profiles";
    const DESCRIPTION: &'static str = "One row for each open profile, from its header alone.";
    const REACH: Reach = Reach::Header;

    type Row<'a> = &'a Profile;

    fn columns<'a>(columns: &mut Columns<'a, &'a Profile>) {
        let text = |text: &'a Option<String>| text.as_deref().filter(|text| !text.is_empty());
        columns
            .add("path", "As it was given.", |profile| path_text(&profile.path))
            .add("hostname", "The recorded machine's name.", move |profile| text(&profile.features().hostname))
            .add("os_release", "The kernel's release.", move |profile| text(&profile.features().os_release))
            .add("arch", "The machine's architecture.", move |profile| text(&profile.features().arch))
            .add("perf_version", "The recorder's version.", move |profile| text(&profile.features().version))
            .add("cpu_desc", "The processor's name.", move |profile| text(&profile.features().cpu_desc))
            .add("cpus_available", "The limit of parallelism.", |profile| {
                Some(profile.features().cpu_counts.as_ref()?.available)
            })
            .add("cpus_online", "How many CPUs were online.", |profile| {
                Some(profile.features().cpu_counts.as_ref()?.online)
            })
            .add("cmdline", "The recorder's command line.", |profile| {
                Some(profile.features().cmdline.as_ref()?.join(" "))
            })
            .add("safe_cmdline", SAFE_CMDLINE, |profile| match profile.header() {
                header if header.kept_arguments().is_some() => Some(header.features.cmdline.as_ref()?.join(" ")),
                header => Some(header.redacted_cmdline()?.join(" ")),
            })
            .add("form", "file, pipe or directory.", |profile| match profile.header().form {
                Form::Pipe => "pipe",
                Form::File if profile.features().dir_format.is_some() => "directory",
                Form::File => "file",
            })
            .add("first_sample_time", "As the header gives it, if it does.", |profile| {
                known_time(Some(profile.features().sample_time.as_ref()?.first))
            })
            .add("last_sample_time", "As the header gives it, if it does.", |profile| {
                known_time(Some(profile.features().sample_time.as_ref()?.last))
            })
            .add(
                "has_switches",
                "Whether parallelism and latency are known: from switch records, or from sched:sched_switch.",
                |profile| profile.has_switches(),
            )
            .add("has_stacks", "Whether call stacks were recorded.", |profile| {
                profile.header().events.iter().any(|event| event.attr.has_stacks())
            })
            .add("has_branches", "Whether recent branches were recorded.", |profile| {
                profile.header().events.iter().any(|event| event.attr.has_branches())
            })
            .add("has_cpus", "Whether samples say which CPU they ran on.", |profile| {
                profile.header().events.iter().any(|event| event.attr.samples(field::CPU))
            })
            .add("has_wakeups", "Whether wake-ups were recorded, so that the critical path is known.", |profile| {
                Roles::of(profile.header()).has(Role::Wakeup)
            })
            .add(
                "has_counters",
                "Whether perf stat record wrote it, so that it has counters and no samples.",
                |profile| profile.header().feature_sizes.iter().any(|(feature, _)| *feature == Feature::STAT),
            )
            .array(
                "labels",
                "From the key=value folders of its path, and from perfql record --label. See label().",
                label_maps(&[]).data_type().clone(),
                label_maps,
            );
    }

    fn rows<'a>(scan: &'a Scan<'a>, out: &mut Sink<'a, '_, &'a Profile>) -> Result<()> {
        out.push(scan.profile)
    }
}

fn label_maps(profiles: &[&Profile]) -> ArrayRef {
    let mut maps = MapBuilder::new(None, StringBuilder::new(), StringBuilder::new());
    for profile in profiles {
        maps.keys().extend(profile.summary.labels.keys().map(Some));
        maps.values().extend(profile.summary.labels.values().map(Some));
        maps.append(true).expect("as many values as keys");
    }
    ArrayBuilder::finish(&mut maps)
}
