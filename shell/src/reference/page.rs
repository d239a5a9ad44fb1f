//! The whole reference as one page of Markdown.

use std::fmt::Write;

use anyhow::Result;
use datafusion::execution::SessionStateDefaults;
use perfql_engine::describe::{self, Kind};

use crate::app::App;
use crate::saved::Header;

const PREFACE: &str = "\
# SQL reference

<!-- Made from the definitions. To remake it: cargo run -- reference -o docs/reference.md -->

[Tables](#tables) · [Views](#views) · [Table functions](#table-functions) · [Functions](#functions) · [Reports](#reports)

A profile table holds the rows of all open profiles. Times are nanoseconds, and an unknown value is NULL. In the shell,
`.help NAME` shows an entry of this page, and `.source NAME` the SQL of a view, table function or report.
";

const FUNCTIONS_PREFACE: &str = "
## Functions

These are perfql's own. DataFusion's functions for text, numbers, dates, lists, maps, aggregates and windows work too,
and `.help NAME` describes them.
";

pub(super) async fn markdown(app: &App) -> Result<String> {
    let mut page = String::from(PREFACE);
    let relations = describe::relations(&app.session)?;
    for (kind, heading) in [(Kind::Table, "Tables"), (Kind::View, "Views"), (Kind::TableFunction, "Table functions")] {
        writeln!(page, "\n## {heading}")?;
        for relation in relations.iter().filter(|relation| relation.kind == kind) {
            writeln!(page, "\n### {}", relation.name)?;
            if kind == Kind::TableFunction {
                writeln!(page, "\n`{}`", relation.signature)?;
            }
            write_header(&mut page, &relation.header)?;
            write_table(&mut page, ["Column", "Type", "Meaning"], relation.columns(&app.session).await?)?;
        }
    }

    page += FUNCTIONS_PREFACE;
    let datafusions = datafusion_functions();
    for (name, documentation) in describe::functions(&app.session) {
        // An alias has the documentation of the function that it stands for.
        let documented = documentation.as_ref().and_then(|it| it.syntax_example.split('(').next());
        if datafusions.contains(&name) || documented.is_some_and(|it| datafusions.iter().any(|own| own == it)) {
            continue;
        }
        writeln!(page, "\n### {name}")?;
        let Some(documentation) = documentation else { continue };
        writeln!(page, "\n`{}`\n\n{}", documentation.syntax_example, documentation.description)?;
        write_table(&mut page, ["Argument", "Meaning"], documentation.arguments.into_iter().flatten().map(Into::into))?;
        match documentation.sql_example {
            Some(example) if example.starts_with("```") => writeln!(page, "\n{example}")?,
            Some(example) => writeln!(page, "\n```sql\n{example}\n```")?,
            None => {}
        }
    }

    writeln!(
        page,
        "\n## Reports\n\nRun one with `perfql PROFILE -f NAME --set PARAMETER=VALUE`, with `.run NAME` in the shell, or in SQL as\n`SELECT * FROM reports.NAME(PARAMETER => VALUE)`."
    )?;
    for (name, report) in app.library.reports() {
        writeln!(page, "\n### {name}")?;
        write_header(&mut page, &report.header)?;
        write_table(&mut page, ["Column", "Meaning"], report.header.columns.into_iter().map(Into::into))?;
    }
    Ok(page)
}

fn datafusion_functions() -> Vec<String> {
    let mut names = Vec::new();
    let mut add = |name: &str, aliases: &[String]| names.extend(aliases.iter().cloned().chain([name.to_owned()]));
    SessionStateDefaults::default_scalar_functions()
        .iter()
        .for_each(|function| add(function.name(), function.aliases()));
    SessionStateDefaults::default_aggregate_functions()
        .iter()
        .for_each(|function| add(function.name(), function.aliases()));
    SessionStateDefaults::default_window_functions()
        .iter()
        .for_each(|function| add(function.name(), function.aliases()));
    names
}

fn write_header(page: &mut String, header: &Header) -> Result<()> {
    for paragraph in [&header.description, &header.details].into_iter().filter(|text| !text.is_empty()) {
        // Indented lines are drawings or examples. Markdown needs four spaces to treat them as a code block.
        let lines = paragraph
            .lines()
            .map(|line| if line.starts_with("  ") { format!("  {line}\n") } else { format!("{line}\n") });
        write!(page, "\n{}", lines.collect::<String>())?;
    }
    let parameters = header.parameters.iter().map(|parameter| [parameter.usage(), parameter.meaning.clone()]);
    write_table(page, ["Parameter", "Meaning"], parameters)
}

fn write_table<const N: usize>(
    page: &mut String,
    names: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Result<()> {
    for (index, mut row) in rows.into_iter().enumerate() {
        if index == 0 {
            writeln!(page, "\n| {} |\n{}|", names.join(" | "), "|---".repeat(N))?;
        }
        row[0] = format!("`{}`", row[0]);
        writeln!(page, "| {} |", row.map(|cell| cell.replace('|', "\\|")).join(" | "))?;
    }
    Ok(())
}
