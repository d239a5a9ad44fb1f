//! The reference of tables, views, functions and reports, made from their definitions.

mod page;

use std::fmt::Write as _;
use std::io::Write;

use anyhow::{Result, bail};
use datafusion::logical_expr::Documentation;
use perfql_engine::describe;
use perfql_engine::usage::did_you_mean;
use perfql_render::printable_lines;

use crate::app::App;
use crate::options::Options;
use crate::output::{Destination, terminal_width};
use crate::saved::Header;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A table, view, column, function or report [default: all that perfql ships, as Markdown]
    name: Option<String>,

    /// Show the SQL of a report, view or table function, to copy and change
    #[arg(long, requires = "name")]
    sql: bool,
}

pub async fn run(args: Args, options: &Options) -> Result<()> {
    let text = match &args.name {
        Some(name) if args.sql => source(&App::open(options, &[]).await?, name)?,
        Some(name) => describe(&App::open(options, &[]).await?, name).await?,
        None => page::markdown(&App::without_library(options)?).await?,
    };
    let mut destination = Destination::open(&options.output)?;
    destination.write_all(printable_lines(&text).as_bytes())?;
    destination.commit()
}

/// Describes every table, view, column, function and report called `name`, as text for a terminal.
pub async fn describe(app: &App, name: &str) -> Result<String> {
    let lower = name.trim_end_matches("()").to_lowercase();
    let (relations, functions, reports) =
        (describe::relations(&app.session)?, describe::functions(&app.session), app.library.reports());
    let mut parts = Vec::new();
    for relation in relations.iter().filter(|relation| relation.name == lower) {
        let columns = relation.columns(&app.session).await?;
        let columns = columns.into_iter().map(|[name, data_type, meaning]| (format!("{name} {data_type}"), meaning));
        parts.push(entry(&relation.signature, &relation.header, columns.collect()));
    }
    if let Some(report) = reports.get(name.trim_start_matches("reports.")) {
        parts.push(entry(&format!(".run {}", report.name), &report.header, report.header.columns.clone()));
    }
    if let Some(documentation) = functions.get(&lower) {
        parts.push(documentation.as_ref().map_or_else(|| format!("{lower} is a function.\n"), function_entry));
    }
    let mut meanings = Vec::new();
    for relation in &relations {
        let columns = relation
            .header
            .columns
            .iter()
            .map(|(column, meaning)| (column, format!("{}.{column}", relation.name), meaning));
        let named = columns.filter(|(column, full, _)| **column == lower || *full == lower);
        meanings.extend(named.map(|(_, full, meaning)| (full, meaning.clone())));
    }
    if !meanings.is_empty() {
        parts.push(format!("Columns of this name\n{}", two_columns(&meanings)));
    }
    if parts.is_empty() {
        let columns = relations.iter().flat_map(|relation| &relation.header.columns).map(|(name, _)| name);
        let names = relations
            .iter()
            .map(|relation| &relation.name)
            .chain(functions.keys())
            .chain(reports.keys())
            .chain(columns);
        bail!("nothing is called {name}{}", did_you_mean(name, names.map(String::as_str)));
    }
    Ok(parts.join("\n"))
}

/// The SQL that defines a report, view or table function.
pub fn source(app: &App, name: &str) -> Result<String> {
    let reports = app.library.reports();
    let own = app.session.views().own(name).or(app
        .session
        .table_functions()
        .get(name)?
        .map(|function| function.statement().clone()));
    let own = own.map(|statement| format!("{}\n{};\n", statement.comment(), statement.text()).trim_start().to_owned());
    let view = perfql_queries::VIEWS.iter().find(|view| view.name == name).map(|view| view.text.into());
    let Some(text) = reports.get(name).map(|report| report.text.clone()).or(own).or(view) else {
        let names = reports.keys().map(String::as_str).chain(perfql_queries::VIEWS.iter().map(|view| view.name));
        bail!("there is no report, view or table function {name}{}", did_you_mean(name, names));
    };
    Ok(text.replace("\r\n", "\n"))
}

fn entry(title: &str, header: &Header, columns: Vec<(String, String)>) -> String {
    let mut text = format!("{title}\n{}", wrapped(&header.description, "  ", "  "));
    header.details.lines().for_each(|line| text += &format!("  {line}\n"));
    let parameters = header.parameters.iter().map(|parameter| (parameter.usage(), parameter.meaning.clone()));
    for (heading, rows) in [("Parameters", parameters.collect()), ("Columns", columns)] {
        if !rows.is_empty() {
            text += &format!("{heading}\n{}", two_columns(&rows));
        }
    }
    text
}

fn function_entry(documentation: &Documentation) -> String {
    let mut text = format!("{}\n{}", documentation.syntax_example, wrapped(&documentation.description, "  ", "  "));
    text += &two_columns(documentation.arguments.as_deref().unwrap_or_default());
    let example = documentation.sql_example.iter().flat_map(|example| example.lines());
    example.filter(|line| !line.starts_with("```")).for_each(|line| text += &format!("  {line}\n"));
    text
}

fn two_columns(rows: &[(String, String)]) -> String {
    let width = rows.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
    rows.iter().map(|(name, meaning)| wrapped(meaning, &format!("  {name:width$}  "), &" ".repeat(width + 4))).collect()
}

/// Breaks lines between words, at the terminal's width.
fn wrapped(text: &str, first_indent: &str, indent: &str) -> String {
    let width = terminal_width(std::io::stdout()).unwrap_or(100);
    let (mut lines, mut line) = (String::new(), first_indent.to_owned());
    for word in text.split_whitespace() {
        if line.len() > indent.len() && line.len() + word.len() > width {
            let _ = writeln!(lines, "{}", std::mem::replace(&mut line, indent.into()).trim_end());
        }
        line += &format!("{word} ");
    }
    lines + line.trim_end() + "\n"
}
