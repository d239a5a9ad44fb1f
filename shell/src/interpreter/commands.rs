//! The dot commands.

use std::io::{self, Write};

use anyhow::{Context, Result, anyhow, bail};
use clap::ValueEnum;
use datafusion::arrow::array::RecordBatch;
use perfql_engine::usage::did_you_mean;
use perfql_render::{Format, printable, printable_lines};
use perfql_report::Subject;

use super::{Interpreter, welcome};
use crate::folders::with_home;
use crate::listings::{self, listing};
use crate::options::parse_setting;
use crate::output::{Output, OutputOptions};
use crate::reference;

pub struct Command {
    pub name: &'static str,
    arguments: &'static str,
    meaning: &'static str,
}

const fn command(name: &'static str, arguments: &'static str, meaning: &'static str) -> Command {
    Command { name, arguments, meaning }
}

pub const COMMANDS: [Command; 14] = [
    command("help", "[NAME]", "Describe a table, column, function or report"),
    command("tables", "", "List the tables, views and table functions"),
    command("schema", "[TABLE]", "List a table's columns, with types and meanings"),
    command("open", "[PROFILE...]", "Open more profiles, or describe the open ones"),
    command("browse", "[PROFILE]", "Explore an open profile with perf's keys"),
    command("run", "[REPORT [NAME=VALUE...]]", "Run a report, or list them"),
    command("read", "FILE [NAME=VALUE...]", "Run a file of SQL"),
    command("source", "NAME", "Show the SQL of a report, view or table function"),
    command("set", "[NAME [VALUE]]", "Give $NAME a value, take it away, or list all"),
    command("mode", "[FORMAT]", "Choose the output format, or list them"),
    command("output", "[FILE]", "Send results to a file, or back to the terminal"),
    command("maxrows", "N", "Cut tables after N rows; 0 shows all"),
    command("timer", "on|off", "Show how long each statement takes"),
    command("quit", "", "Leave; so does Ctrl-D"),
];

/// Maps what people type for help or to quit, such as `help` or `\q`, to the dot command.
pub fn spelled_without_dot(line: &str) -> Option<&'static str> {
    match line.trim().trim_end_matches(';').to_lowercase().as_str() {
        "help" | "?" | "\\?" => Some(".help"),
        "quit" | "exit" | "\\q" => Some(".quit"),
        _ => None,
    }
}

impl Interpreter {
    pub async fn run_command(&mut self, line: &str) -> Result<()> {
        let words = split_words(&line[1..])?;
        let words: Vec<&str> = words.iter().map(String::as_str).collect();
        match words.as_slice() {
            [] | ["help"] => say(&help())?,
            ["help", name] => match COMMANDS.iter().find(|command| name.strip_prefix('.') == Some(command.name)) {
                Some(command) => say(&command.help_line())?,
                None => say(&reference::describe(&self.app, name).await?)?,
            },
            ["tables"] => self.list(&listings::tables(&self.app.session)?)?,
            ["schema"] => self.list(&listings::columns(&self.app.session, None).await?)?,
            ["schema", table] => self.list(&listings::columns(&self.app.session, Some(table)).await?)?,
            ["open", profiles @ ..] => {
                for profile in profiles {
                    anyhow::ensure!(*profile != "-", "a pipe can be opened only on the command line");
                    self.app.session.open(&with_home(profile).to_string_lossy())?;
                }
                say(&welcome::describe_profiles(&self.app).await?.0)?;
            }
            ["browse", profile @ ..] if profile.len() < 2 => {
                let (inquiry, filters) = (self.app.inquiry(), Default::default());
                let subject =
                    self.app.wait(&inquiry, Subject::new(&inquiry, profile.first().copied(), &filters)).await?;
                self.next_input = crate::tui::show(&self.app, &inquiry, &subject, &Default::default()).await?;
            }
            ["run" | "reports"] => self.list(&listings::reports(&self.app.library)?)?,
            ["run" | "read", name, settings @ ..] => {
                let parse = |word: &&str| parse_setting(word).map_err(|advice| anyhow!("{word}: {advice}"));
                let settings = settings.iter().map(parse).collect::<Result<Vec<_>>>()?;
                self.run_saved(&self.app.library.find(&with_home(name).to_string_lossy())?, &settings).await?;
            }
            ["source", name] => say(&reference::source(&self.app, name)?)?,
            ["set"] => {
                let rows: Vec<[String; 2]> = self.settings.iter().cloned().map(Into::into).collect();
                self.list(&listing(["name", "value"], &rows)?)?;
            }
            ["set", words @ ..] => self.set(words)?,
            ["mode"] => {
                let current = self.output_options.chosen_format().unwrap_or(Format::Table);
                say(&format!("The mode is {}, of: {}\n", current.name(), format_names()))?;
            }
            ["mode", name] => {
                let format = Format::from_str(name, true).map_err(|_| anyhow!("the modes are: {}", format_names()))?;
                self.redirect(OutputOptions { format: Some(format), ..self.output_options.clone() })?;
            }
            ["output"] | ["output", "stdout"] => {
                let format = self.output_options.format.filter(|format| !format.holds_one_result());
                self.redirect(OutputOptions { path: None, format, ..self.output_options.clone() })?;
            }
            ["output", file] => {
                let format = self.output_options.format.filter(|format| *format != Format::Table);
                let options = OutputOptions { path: Some(with_home(file)), format, ..self.output_options.clone() };
                options.check_ending()?;
                Output::open(&options)?;
                self.redirect(options)?;
            }
            ["maxrows", rows] => {
                let rows = rows.parse().ok().context("write it as .maxrows N")?;
                self.redirect(OutputOptions { max_rows: Some(rows), ..self.output_options.clone() })?;
            }
            ["timer", state @ ("on" | "off")] => self.timer = *state == "on",
            [name, ..] => match COMMANDS.iter().find(|command| command.name == *name) {
                Some(command) => bail!("write it as .{name} {}", command.arguments),
                None => {
                    let near = did_you_mean(name, COMMANDS.iter().map(|command| command.name));
                    bail!("there is no command .{name}{near}\nhint: .help lists the commands")
                }
            },
        }
        Ok(())
    }

    /// Takes `NAME VALUE`, `NAME=VALUE`, `NAME = VALUE` or `NAME` alone.
    fn set(&mut self, words: &[&str]) -> Result<()> {
        let setting = match words {
            [name, "=", value @ ..] => format!("{name}={}", value.join(" ")),
            [first, ..] if first.contains('=') => words.join(" "),
            _ => format!("{}={}", words[0], words[1..].join(" ")),
        };
        let (name, value) = parse_setting(&setting).map_err(|advice| anyhow!(advice))?;
        self.settings.retain(|(set, _)| *set != name);
        if words.len() > 1 || words[0].contains('=') {
            self.settings.push((name, value));
        }
        Ok(())
    }

    fn redirect(&mut self, options: OutputOptions) -> Result<()> {
        self.commit()?;
        self.file_is_begun &= options.path == self.output_options.path;
        self.output_options = options;
        Ok(())
    }

    /// Prints a listing to stdout in full, ignoring `.maxrows` and `.output`, which are meant for query results.
    fn list(&self, rows: &RecordBatch) -> Result<()> {
        let format = self.output_options.format.filter(|format| !format.holds_one_result());
        let mut output = Output::open(&OutputOptions { format, max_rows: Some(0), ..Default::default() })?;
        output.show(rows)?;
        output.commit()
    }
}

impl Command {
    fn help_line(&self) -> String {
        format!("{:30} {}\n", format!(".{} {}", self.name, self.arguments), self.meaning)
    }
}

fn help() -> String {
    let commands: String = COMMANDS.iter().map(Command::help_line).collect();
    format!("{commands}\nSQL ends with ; and may span lines. Tab completes, Ctrl-R searches, Ctrl-C cancels.\n")
}

fn format_names() -> String {
    Format::value_variants().iter().map(|format| format.name()).collect::<Vec<_>>().join(", ")
}

fn say(text: &str) -> Result<()> {
    Ok(io::stdout().write_all(printable_lines(text).as_bytes())?)
}

/// Splits a line into words as a shell does, honoring quotes and backslashes.
fn split_words(line: &str) -> Result<Vec<String>> {
    shlex::split(line).with_context(|| format!("a quote is not closed in .{}", printable(line)))
}
