//! `diagnostics`: every reason to trust a profile less, and what would help.

use std::collections::BTreeMap;
use std::convert::Infallible;

use datafusion::common::Result;
use perfql_perfdata::attr::{field, kind};
use perfql_symbols::ProblemKind;

use super::samples::malformed_diagnostic;
use crate::error::Error;
use crate::profile::Profile;
use crate::scan::{Columns, Reach, Scan, Sink, Table};
use perfql_profile::index::{Index, ObjectEntry, ObjectId};
use perfql_profile::resolve::{AddressCache, SampleReader, unresolved_diagnostic};
use perfql_profile::{Diagnostic, Severity};

pub(super) struct Diagnostics;

impl Table for Diagnostics {
    const NAME: &'static str = "diagnostics";
    const DESCRIPTION: &'static str =
        "One row for each kind of trouble, and for each object with samples that have no name. It reads every sample.";
    const REACH: Reach = Reach::Index;

    type Row<'a> = Diagnostic;

    fn columns<'a>(columns: &mut Columns<'a, Diagnostic>) {
        columns
            .add("severity", "warning if some answers are partial, else info.", |row| {
                if row.severity == Severity::Warning { "warning" } else { "info" }
            })
            .add("kind", "A stable name, such as truncated, lost or missing_binary.", |row| row.kind)
            .add("count", "How many records or samples it concerns, or 1.", |row| row.count)
            .text("message", "What is wrong, and what would fix it.", |row| Some(&row.message))
            .text("dso", "The object that it is about, if any.", |row| row.dso.as_deref());
    }

    fn rows<'a>(scan: &'a Scan<'a>, out: &mut Sink<'a, '_, Diagnostic>) -> Result<()> {
        let (profile, index) = (scan.profile, scan.index()?);
        out.extend(profile.header_diagnostics().chain(index.diagnostics.iter().cloned()))?;
        // Downgrade `no_switches` to info: most profiles have none, and only queries that need them are affected.
        out.extend(profile.rule_choice().diagnostic(index).map(|diagnostic| match diagnostic.kind {
            "no_switches" => Diagnostic { severity: Severity::Info, ..diagnostic },
            _ => diagnostic,
        }))?;
        out.extend(profile.schedule()?.diagnostics.iter().cloned())?;
        out.extend(missing_formats(profile))?;
        out.extend(profile.breakage().map_err(Error::File)?)?;
        out.extend(sample_diagnostics(index))
    }
}

fn missing_formats(profile: &Profile) -> impl Iterator<Item = Diagnostic> {
    let header = profile.header();
    let tracepoints =
        header.events.iter().filter(|event| event.attr.kind == kind::TRACEPOINT && event.attr.samples(field::RAW));
    tracepoints
        .filter(|event| header.tracing.as_ref().and_then(|tracing| tracing.format(event.attr.config)).is_none())
        .map(|event| {
            let message = format!(
                "the recording has no format for {}, so its fields are NULL; let the recorder finish",
                event.name
            );
            Diagnostic::warning("missing_format", 1, message)
        })
}

/// The diagnostic for unnamed samples in an object whose symbols did load, so that no other file would help.
fn outside_symbols(object: &ObjectEntry) -> Diagnostic {
    let message = match &object.name {
        name if object.is_jit() => format!("the runtime's map or jitdump for {name} lists no code at their addresses"),
        name => format!("no symbol of {name} covers their addresses; group them by dso_offset"),
    };
    Diagnostic { dso: Some(object.name.clone()), ..Diagnostic::info("no_symbol", 1, message) }
}

fn sample_diagnostics(index: &Index) -> Vec<Diagnostic> {
    let (mut samples, mut addresses) = (SampleReader::new(index), AddressCache::new(index, true, true));
    let mut unresolved: BTreeMap<Option<ObjectId>, u64> = BTreeMap::new();
    let mut malformed = 0;
    for block in &index.blocks {
        let Ok(()) = samples.read::<Infallible>(block, |sample, _| {
            malformed += u64::from(sample.sample.tail().is_none());
            let resolved = sample.ip.map(|ip| addresses.get(sample.task.address_space(sample.mode), ip, sample.time));
            if let Some(resolved) = resolved.filter(|resolved| resolved.name().is_none()) {
                *unresolved.entry(resolved.mapped.map(|mapped| mapped.object.id)).or_default() += 1;
            }
            Ok(())
        });
    }
    let explain = |(object, count): (Option<ObjectId>, u64)| {
        let Some(object) = object else {
            let message = format!(
                "{count} samples lie in no known mapping; if they matter, record with a larger buffer (-m), or as root for the kernel's"
            );
            return Diagnostic::info("unmapped", count, message);
        };
        let diagnostic =
            unresolved_diagnostic(index, object, false).unwrap_or_else(|| outside_symbols(index.objects.get(object)));
        Diagnostic { count, message: format!("{count} samples have no name: {}", diagnostic.message), ..diagnostic }
    };
    // Missing line tables are normal, so report only corrupt ones.
    let is_unnamed = |diagnostic: &Diagnostic| {
        unresolved.keys().flatten().any(|&id| diagnostic.dso.as_ref() == Some(&index.objects.get(id).name))
    };
    let corrupt_lines: Vec<_> =
        addresses.diagnostics().filter(|it| it.kind == ProblemKind::Corrupt.as_str() && !is_unnamed(it)).collect();
    let total: u64 = unresolved.values().sum();
    let weigh = |diagnostic: Diagnostic| match 2 * total > index.sample_count() as u64 && 10 * diagnostic.count >= total
    {
        true => Diagnostic { severity: Severity::Warning, ..diagnostic },
        false => diagnostic,
    };
    unresolved.into_iter().map(explain).map(weigh).chain(corrupt_lines).chain(malformed_diagnostic(malformed)).collect()
}
