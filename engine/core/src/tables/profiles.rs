//! `profiles`: what each recording's header says about the run.

use datafusion::arrow::array::{ArrayBuilder, ArrayRef, MapBuilder, StringBuilder};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use itertools::Itertools;
use perfql_perfdata::Form;
use perfql_perfdata::attr::field;
use perfql_perfdata::features::Feature;

use super::processes::SAFE_CMDLINE;
use crate::cell::{list_array, list_of, owned_text_array};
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
            .add("format", "perf, pprof, jfr, folded, v8, speedscope or firefox. Packing keeps it.", |profile| {
                profile.header().conversion().map_or("perf", |conversion| &conversion.format)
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
            .add("has_threads", "False if the format does not say which thread ran.", |profile| {
                profile.header().conversion().is_none() || profile.header().events[0].attr.samples(field::TID)
            })
            .add("has_objects", "False if the format does not say which binary or script the code is in.", |profile| {
                profile.header().conversion().is_none_or(|it| it.objects.iter().any(|object| !object.path.0.is_empty()))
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
            )
            .array("tag_keys", "The keys in samples.tags.", list_of(DataType::Utf8View), tag_keys);
    }

    fn rows<'a>(scan: &'a Scan<'a>, out: &mut Sink<'a, '_, &'a Profile>) -> Result<()> {
        out.push(scan.profile)
    }
}

fn tag_keys(profiles: &[&Profile]) -> ArrayRef {
    let push = |profile: &&Profile, keys: &mut Vec<String>| {
        if let Some(conversion) = profile.header().conversion() {
            let all = (0..conversion.tags.len() as u32).flat_map(|tags| conversion.tags_of(tags));
            keys.extend(all.map(|(key, _)| key).unique().sorted().map(String::from));
        }
        true
    };
    list_array(profiles, push, |keys| owned_text_array(keys.into_iter().map(Some)))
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
