//! `source_lines`: the text of the source files that samples fall in.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use datafusion::common::Result;
use itertools::Itertools;
use perfql_profile::Diagnostic;

use crate::error::Error;
use crate::scan::{Columns, Reach, Rows, Scan, Sink, Table};

const LARGEST_FILE: u64 = 64 << 20;

pub(super) struct SourceLines;

pub(super) struct Row {
    path: Arc<str>,
    number: usize,
    text: String,
}

impl Table for SourceLines {
    const NAME: &'static str = "source_lines";
    const DESCRIPTION: &'static str = "One row for each line of each source file that has samples, or that calls inlined code with samples. Filter on srcpath to read less.";
    const REACH: Reach = Reach::Index;
    const ROWS: Rows = Rows::OnePer(1 << 10);
    const FILTERED: &'static [&'static str] = &["srcpath"];

    type Row<'a> = Row;

    fn columns<'a>(columns: &mut Columns<'a, Row>) {
        columns
            .text("srcpath", "As in samples, wherever the file was found.", |row| Some(&row.path))
            .add("line", "From 1, as line_number in samples.", |row| row.number)
            .text("text", "Without its line end.", |row| Some(&row.text));
    }

    fn rows<'a>(scan: &'a Scan<'a>, out: &mut Sink<'a, '_, Row>) -> Result<()> {
        let (index, sampled) = (scan.index()?, scan.profile.sampled_code().map_err(Error::File)?);
        let places = sampled.by_object(index).flat_map(|(_, places)| places);
        let paths =
            places.flat_map(|code| code.source_frames().into_iter().filter_map(move |it| Some((it.line?.path, code))));
        let wanted =
            paths.filter(|(path, _)| scan.filters.allows_text("srcpath", path)).unique_by(|(path, _)| path.clone());
        for (path, code) in wanted.take(scan.filters.text_count("srcpath").unwrap_or(usize::MAX)) {
            let built = code
                .object()
                .modified()
                .or_else(|| scan.profile.file().paths().next()?.metadata().ok()?.modified().ok());
            let text = read(scan, &path, built).unwrap_or_else(|message| {
                scan.warn([Diagnostic::warning("missing_source", 1, message)]);
                String::new()
            });
            let lines = text.lines().zip(1..);
            out.extend(lines.map(|(text, number)| Row { path: path.clone(), number, text: text.into() }))?;
        }
        Ok(())
    }
}

/// Reads a source file, and warns if it was modified after the code was `built`.
fn read(scan: &Scan, recorded: &str, built: Option<SystemTime>) -> Result<String, String> {
    let access = &scan.profile.settings.options.source;
    let path = access.find(Path::new(recorded), &scan.profile.settings.options.symbols).ok_or_else(|| match &access
        .folder
    {
        None if !access.reads_recorded_paths => {
            "no source is read here unless its folder is given, with --source-dir".into()
        }
        _ => format!("the source {recorded} is not found; give --source-dir a folder that holds it"),
    })?;
    scan.note_input(&path);
    let read = || {
        let (file, mut bytes) = (File::open(&path)?, Vec::new());
        let modified = file.metadata()?.modified()?;
        file.take(LARGEST_FILE + 1).read_to_end(&mut bytes).map(|_| (bytes, modified))
    };
    let (bytes, modified) = read().map_err(|error| format!("cannot read the source {}: {error}", path.display()))?;
    if bytes.len() as u64 > LARGEST_FILE {
        return Err(format!("the source {} is left out, as it is over {} MiB", path.display(), LARGEST_FILE >> 20));
    }
    if built.is_some_and(|built| modified > built) {
        let message = format!(
            "{} is newer than the binary, so its lines may have moved; give --source-dir the source as it was built",
            path.display()
        );
        scan.warn([Diagnostic::warning("newer_source", 1, message)]);
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}
