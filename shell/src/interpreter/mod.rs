//! Runs SQL, saved queries and dot commands, from the command line, stdin or the prompt.

pub mod commands;
pub mod lexer;
pub mod welcome;

use std::collections::BTreeSet;
use std::io;
use std::ops::ControlFlow;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use lexer::{Piece, pieces};
use perfql_engine::sql::{self, Parameters, Statement};
use perfql_engine::usage::did_you_mean;

use crate::app::App;
use crate::messages;
use crate::options::Script;
use crate::output::{Output, OutputOptions};
use crate::saved::SavedQuery;

pub struct Interpreter {
    pub app: App,
    pub settings: Vec<(String, String)>,
    pub timer: bool,
    pub output_options: OutputOptions,
    /// Opened by the first result, and committed when the input has run to its end.
    output: Option<Output>,
    /// Whether earlier input has written to the file that `output_options` names.
    pub file_is_begun: bool,
    /// Text to prefill at the next prompt, such as the browser's SQL.
    pub next_input: Option<String>,
    used_parameters: BTreeSet<String>,
}

impl Interpreter {
    pub fn new(app: App, output_options: OutputOptions, settings: Vec<(String, String)>) -> Self {
        let used_parameters = BTreeSet::new();
        Self {
            app,
            settings,
            timer: false,
            output_options,
            output: None,
            file_is_begun: false,
            next_input: None,
            used_parameters,
        }
    }

    /// Runs `-f` and `-c`, or stdin if there is neither.
    pub async fn run_script(&mut self, script: &Script) -> Result<()> {
        let stdin = ["-".to_owned()];
        let mut flow = ControlFlow::Continue(());
        for file in if script.is_empty() { &stdin[..] } else { &script.files } {
            if file == "-" {
                let text = sql::read_sql(io::stdin()).context("cannot read stdin")?;
                if text.trim().is_empty() {
                    messages::note("no SQL came on stdin; give it with -c or -f, or run perfql on a terminal");
                }
                flow = self.run_input(&text, Some("stdin")).await?;
            } else {
                self.run_saved(&self.app.library.find(file)?, &[]).await?;
            }
        }
        for command in &script.commands {
            if flow.is_continue() {
                flow = self.run_input(command, None).await?;
            }
        }
        self.warn_of_unused(&script.settings);
        self.commit()
    }

    /// Runs SQL with dot commands between its statements. Returns `Break` at `.quit`.
    pub async fn run_input(&mut self, text: &str, file: Option<&str>) -> Result<ControlFlow<()>> {
        let whole = SavedQuery::unnamed(text);
        for piece in pieces(text) {
            match piece {
                Piece::Command(".quit" | ".exit" | ".q") => return Ok(ControlFlow::Break(())),
                Piece::Command(line) => self.run_command(line).await?,
                Piece::Sql { text, lines_before } => {
                    let statements = sql::parse_part(text, file, lines_before as u64)?;
                    self.run_statements(&statements, &whole.parameters(&self.settings)?).await?;
                }
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// Runs a saved query, with `settings` for this run only.
    pub async fn run_saved(&mut self, saved: &SavedQuery, settings: &[(String, String)]) -> Result<()> {
        self.output_options.guard.protect(&saved.file);
        let statements = saved.statements()?;
        ensure!(!statements.is_empty(), "{} holds no SQL", saved.file);
        let parameters = saved.parameters(&[&self.settings, settings].concat())?;
        let rows = self.run_statements(&statements, &parameters).await?;
        self.warn_of_unused(settings);
        self.app.explain_if_empty(saved, rows);
        Ok(())
    }

    async fn run_statements(&mut self, statements: &[Statement], parameters: &Parameters) -> Result<usize> {
        self.output()?.expect(statements.iter().filter(|statement| statement.gives_rows()).count())?;
        let mut rows = 0;
        for statement in statements {
            self.used_parameters.extend(statement.parameter_names().iter().cloned());
            let start = Instant::now();
            rows += match statement.copy_to()? {
                Some(copy) => self.app.copy(copy, parameters, &self.output_options).await?,
                None => self.app.run(statement, parameters, self.output.as_mut().expect("just opened")).await?,
            };
            if self.timer {
                messages::note(format!("took {:.1} ms", start.elapsed().as_secs_f64() * 1e3));
            }
        }
        Ok(rows)
    }

    /// Warns of unused parameters, since a misspelled name would silently leave the default in force.
    fn warn_of_unused(&self, settings: &[(String, String)]) {
        let defined = self.app.library.definitions().flat_map(Statement::parameter_names);
        let used: Vec<&str> = self.used_parameters.iter().chain(defined).map(String::as_str).collect();
        for (name, _) in settings.iter().filter(|(name, _)| !used.contains(&name.as_str())) {
            messages::warning(format!("the SQL has no ${name}{}", did_you_mean(name, used.iter().copied())));
        }
    }

    pub fn output(&mut self) -> Result<&mut Output> {
        if self.output.is_none() {
            let output = self.output.insert(Output::open(&self.output_options)?);
            if self.file_is_begun {
                output.continue_file();
            }
        }
        Ok(self.output.as_mut().expect("just opened"))
    }

    /// Commits the output written since the last call.
    pub fn commit(&mut self) -> Result<()> {
        let Some(output) = self.output.take() else { return Ok(()) };
        self.file_is_begun |= self.output_options.path.is_some() && output.has_results();
        output.commit()
    }

    /// Resets the state of the last input, and discards file output that was not committed.
    pub fn reset(&mut self) {
        self.output = None;
        self.used_parameters.clear();
        self.app.forget_warnings();
    }
}
