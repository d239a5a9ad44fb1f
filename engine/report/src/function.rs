//! The table function `report()`. Its arguments are parsed as the command's flags, so the two cannot drift apart.

use anyhow::{Result, anyhow, bail};
use clap::{Args, Command, FromArgMatches};
use datafusion::arrow::array::Array;
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::common::ScalarValue;
use futures::future::BoxFuture;
use perfql_engine::sql::{Header, NamedArguments};
use perfql_engine::usage::did_you_mean;
use perfql_engine::{QueryWriter, Session};

use crate::inquiry::Inquiry;
use crate::options::ReportOptions;
use crate::report::Report;

const HEADER: &str = "\
-- The rows of perfql report --format csv: event, the fields, and then the sort keys. An argument is a long flag of that
-- command, with _ for -. With several profiles open, input names one, or pooled adds them up.
--
--   SELECT * FROM report(sort => 'comm,dso', children => false, parallelism => '1-4')
";

pub struct ReportFunction;

impl QueryWriter for ReportFunction {
    fn write<'a>(&'a self, session: &'a Session, mut arguments: NamedArguments) -> BoxFuture<'a, Result<String>> {
        Box::pin(async move {
            let input =
                arguments.iter().position(|(name, _)| name == "input").map(|at| arguments.remove(at).1.to_string());
            let (options, inquiry) = (options(&arguments)?, Inquiry::new(session));
            Report::new(&inquiry, input.as_deref(), &options).await?.sql().await
        })
    }

    fn header(&self) -> Header {
        Header::parse(HEADER)
    }
}

fn options(arguments: &NamedArguments) -> Result<ReportOptions> {
    let command = Command::new("report").no_binary_name(true).disable_help_flag(true);
    let command = ReportOptions::augment_args(command);
    let flag = |long: &str| command.get_arguments().find(|flag| flag.get_long() == Some(long));
    let mut words = Vec::new();
    for (position, (name, value)) in arguments.iter().enumerate() {
        let long = name.replace('_', "-");
        let Some(known) = flag(&long) else {
            let names: Vec<String> =
                command.get_arguments().filter_map(|flag| Some(flag.get_long()?.replace('-', "_"))).collect();
            bail!(
                "there is no argument {name}{}",
                did_you_mean(name, names.iter().map(String::as_str).chain(["input"]))
            );
        };
        if arguments[..position].iter().any(|(earlier, _)| earlier == name) {
            bail!("{name} is given twice");
        }
        let text = text(value)?;
        if known.get_action().takes_values() {
            words.push(format!("--{long}={text}"));
            continue;
        }
        let opposite = long.strip_prefix("no-").map_or_else(|| format!("no-{long}"), String::from);
        match text.to_lowercase().as_str() {
            "true" => words.push(format!("--{long}")),
            "false" => {
                words.extend(flag(&opposite).filter(|_| !long.starts_with("no-")).map(|_| format!("--{opposite}")))
            }
            _ => bail!("{name} is true or false, not '{text}'"),
        }
    }
    let matches = command.try_get_matches_from(words).map_err(|error| {
        let message = error.to_string();
        anyhow!("{}", message.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ").trim())
    })?;
    Ok(ReportOptions::from_arg_matches(&matches)?)
}

/// Formats a value as a command-line argument, with commas between a list's items.
fn text(value: &ScalarValue) -> Result<String> {
    let ScalarValue::List(list) = value else { return Ok(value.to_string()) };
    let items = list.value(0);
    Ok((0..items.len()).map(|item| array_value_to_string(&items, item)).collect::<Result<Vec<_>, _>>()?.join(","))
}
