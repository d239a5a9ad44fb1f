//! The browser's state, and the background queries that fill it.

use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use futures::FutureExt;
use futures::future::{LocalBoxFuture, MaybeDone, maybe_done};
use perfql_report::annotate::{Annotation, CompiledFunction, LineKind, Look};
use perfql_report::browse::{Code, Measure, Question, Sums};
use perfql_report::{Inquiry, Message, Subject};
use tokio::sync::OnceCell;
use tokio::task::unconstrained;

use super::flame::Flame;
use super::functions::Functions;
use super::scroll::Scroll;
use super::strip::{Picking, SLICES, Strip};
use super::zoom::Zoom;

/// The command-line flags that set up the first screen.
#[derive(Default)]
pub struct Start {
    pub no_children: bool,
    pub symbol_filter: Option<String>,
}

pub struct Listing {
    pub annotation: Annotation,
    pub scroll: Scroll,
    /// The text that was last searched for.
    pub sought: String,
}

impl Listing {
    /// Moves to the next line that contains the search text, wrapping around. Returns whether there was a match.
    pub fn go_to_match(&mut self) -> bool {
        let (lines, sought) = (&self.annotation.lines, self.sought.to_lowercase());
        let mut onward = (self.scroll.cursor + 1..lines.len()).chain(0..=self.scroll.cursor);
        let found = onward.find(|&at| lines[at].text.to_lowercase().contains(&sought));
        found.inspect(|&at| self.scroll.center_on(at)).is_some()
    }

    pub fn go_to_hottest(&mut self) {
        let instructions = self
            .annotation
            .lines
            .iter()
            .enumerate()
            .filter(|(_, line)| matches!(line.kind, LineKind::Instruction { .. }));
        self.scroll
            .center_on(instructions.rev().max_by(|a, b| a.1.percent.total_cmp(&b.1.percent)).map_or(0, |(at, _)| at));
    }
}

/// A modal dialog, which receives key presses instead of the view.
pub enum Dialog {
    Help,
    Messages,
    /// Filters the functions or, over an annotation, searches it.
    Filter(String),
    Times(Picking),
}

enum Outcome {
    Sums(Question, Sums),
    Listing(Annotation),
}

type Work<'a> = LocalBoxFuture<'a, Result<Outcome>>;

struct Job<'a> {
    work: Work<'a>,
    start: Instant,
}

type Activity = ((i64, i64), Vec<f64>);

pub struct Browser<'a> {
    inquiry: &'a Inquiry,
    pub subject: &'a Subject,
    code: &'a OnceCell<Arc<Code>>,
    pub events: Vec<String>,
    /// The event, measure and time range that `sums` was computed for.
    pub question: Question,
    pub sums: Option<Sums>,
    pub zooms: Vec<Zoom>,
    /// The stack of open annotations. The screen shows the last one, or else `flame`, or else `functions`.
    pub listings: Vec<Listing>,
    pub flame: Option<Flame>,
    pub functions: Functions,
    pub strip: Strip,
    pub dialog: Option<Dialog>,
    /// A message shown in the status line until the next key press.
    pub notice: Option<String>,
    pub messages: Vec<Message>,
    job: Option<Job<'a>>,
    /// The latency sums, prefetched so that the `w` key responds at once.
    prepared: Option<(Question, MaybeDone<Work<'a>>)>,
    activity: Option<LocalBoxFuture<'a, Result<Activity>>>,
    /// How long the job has run, in tenths of a second.
    pub waited: Option<u128>,
}

impl<'a> Browser<'a> {
    pub fn new(
        inquiry: &'a Inquiry,
        subject: &'a Subject,
        code: &'a OnceCell<Arc<Code>>,
        events: Vec<String>,
        start: &Start,
    ) -> Self {
        let question = Question { event: events[0].clone(), measure: Measure::Cpu, times: None };
        let mut browser = Browser {
            inquiry,
            subject,
            code,
            events,
            question: question.clone(),
            sums: None,
            zooms: Vec::from_iter(start.symbol_filter.clone().map(Zoom::Name)),
            listings: Vec::new(),
            flame: None,
            functions: Functions::new(!start.no_children),
            strip: Strip::default(),
            dialog: None,
            notice: None,
            messages: Vec::new(),
            job: None,
            prepared: None,
            activity: None,
            waited: None,
        };
        browser.ask(question);
        browser
    }

    fn start(&mut self, work: impl Future<Output = Result<Outcome>> + 'a) {
        // The browser never yields to tokio, so opt out of its coop budget, which would run out and stall `work`.
        self.job = Some(Job { work: unconstrained(work).boxed_local(), start: Instant::now() });
    }

    pub fn ask(&mut self, question: Question) {
        match self.prepared.take().filter(|(prepared, _)| *prepared == question) {
            Some((_, MaybeDone::Done(outcome))) => self.start(std::future::ready(outcome)),
            Some((_, MaybeDone::Future(work))) => self.start(work),
            _ => self.start(self.answer(question)),
        }
    }

    fn answer(&self, question: Question) -> Work<'a> {
        let Browser { inquiry, subject, code, .. } = *self;
        let work = async move {
            let code = async {
                code.get_or_try_init(async || Code::fetch(inquiry, subject).await.map(Arc::new)).await.cloned()
            };
            let sums = question.sums(inquiry, subject, code).await?;
            Ok(Outcome::Sums(question, sums))
        };
        unconstrained(work).boxed_local()
    }

    pub fn annotate(&mut self, name: String, dso: Option<String>) {
        let (inquiry, subject, event) = (self.inquiry, self.subject, self.question.event.clone());
        self.start(async move {
            let function = CompiledFunction::find(inquiry, subject, &event, Some(&name), dso.as_deref()).await?;
            let name = name.rsplit_once("@0x").map_or(name.as_str(), |(name, _)| name);
            anyhow::ensure!(function.symbol == name || function.signature == name, "{name} is in no sample");
            Ok(Outcome::Listing(Annotation::new(inquiry, subject, function, Look::default()).await?))
        });
    }

    pub fn is_busy(&self) -> bool {
        self.job.is_some() || self.activity.is_some() || matches!(self.prepared, Some((_, MaybeDone::Future(_))))
    }

    /// Cancels the current job, and returns whether there was one.
    pub fn cancel(&mut self) -> bool {
        self.job.take().is_some()
    }

    /// Polls the background work, and returns whether to redraw. Fails only if the first query fails.
    pub fn advance(&mut self) -> Result<bool> {
        self.prepared.as_mut().and_then(|(_, work)| work.now_or_never());
        let activity = self.activity.as_mut().and_then(|work| work.now_or_never());
        let outcome = self.job.as_mut().and_then(|job| (&mut job.work).now_or_never());
        let has_changed = activity.is_some() || outcome.is_some();
        if let Some(activity) = activity {
            // Samples without timestamps give an empty strip. The `T` key explains that, so ignore the error.
            (self.activity, (self.strip.span, self.strip.periods)) = (None, activity.unwrap_or_default());
        }
        if let Some(outcome) = outcome {
            self.job = None;
            self.take_messages();
            match outcome {
                Ok(Outcome::Sums(question, sums)) => self.show(question, sums),
                Ok(Outcome::Listing(annotation)) => {
                    self.listings.push(Listing { annotation, scroll: Scroll::default(), sought: String::new() })
                }
                Err(error) if self.sums.is_none() => return Err(error),
                Err(error) => self.notice = Some(format!("{error:#}")),
            }
        }
        let waited = self.job.as_ref().map(|job| job.start.elapsed().as_millis() / 100);
        Ok(std::mem::replace(&mut self.waited, waited) != waited || has_changed)
    }

    fn take_messages(&mut self) {
        for message in self.inquiry.take_messages() {
            if !self.messages.contains(&message) {
                let (Message::Warning(text) | Message::Note(text)) = &message;
                self.notice = Some(text.clone());
                self.messages.push(message);
            }
        }
    }

    fn show(&mut self, question: Question, sums: Sums) {
        if self.sums.is_none() || question.event != self.question.event {
            let (inquiry, subject, question) = (self.inquiry, self.subject, question.clone());
            self.activity =
                Some(unconstrained(async move { question.activity(inquiry, subject, SLICES).await }).boxed_local());
        }
        if question.times != self.question.times {
            self.zooms.retain(|zoom| *zoom != Zoom::Times);
            self.zooms.extend(question.times.map(|_| Zoom::Times));
        }
        if question.measure == Measure::Cpu && question.measures(self.subject).contains(&Measure::Latency) {
            let next = Question { measure: Measure::Latency, ..question.clone() };
            self.prepared = Some((next.clone(), maybe_done(self.answer(next))));
        }
        (self.question, self.sums) = (question, Some(sums));
        self.refill(self.flame.is_some());
    }

    /// Rebuilds the view after the sums or zooms have changed.
    pub fn refill(&mut self, as_flame: bool) {
        let Some(sums) = &self.sums else { return };
        self.functions.fill(sums, &self.zooms);
        self.show_flame(as_flame);
    }

    pub fn show_flame(&mut self, is_wanted: bool) {
        self.flame = self.sums.as_ref().filter(|_| is_wanted).map(|sums| {
            let comm =
                self.zooms.iter().find_map(|zoom| if let Zoom::Command(comm) = zoom { Some(comm) } else { None });
            Flame::new(sums.stacks_of(comm.map(String::as_str)))
        });
    }

    /// The zooms that apply to the view. A flame graph keeps whole stacks, so only command and time zooms apply to it.
    pub fn zooms_in_force(&self) -> impl Iterator<Item = &Zoom> {
        self.zooms.iter().filter(|zoom| self.flame.is_none() || matches!(zoom, Zoom::Command(_) | Zoom::Times))
    }

    /// The query behind the view.
    pub fn sql(&self) -> String {
        let tests = Vec::from_iter(self.zooms_in_force().filter_map(Zoom::sql));
        match self.listings.last() {
            Some(listing) => listing.annotation.function.sql(self.subject) + ";",
            None if self.flame.is_some() => self.question.stacks_sql(self.subject, &tests),
            None => self.question.functions_sql(self.subject, &tests, self.functions.has_children),
        }
    }
}
