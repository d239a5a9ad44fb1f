//! `_wall_shares`: a run's wall-clock time, divided among threads, states and stacks.

use datafusion::common::Result;
use perfql_profile::index::{Index, ThreadState};
use perfql_profile::resolve::Frame;
use perfql_profile::schedule::{Basis, Cause, Doubt, Share, Spinning, State};

use super::paths::warn_of_end;
use super::stack_columns::{NamedStack, StackNames, add_site, add_stack};
use super::waits::no_wakeups;
use super::windows::{OF_TIME, add_of_time, windows_of};
use super::{COMM, PID, TID, UTID};
use crate::profile::WallGrain;
use crate::scan::{Columns, Facets, Reach, Scan, Sink, Table};

pub(super) struct WallShares;

pub(super) struct Row<'a> {
    index: &'a Index,
    share: Share,
    wall: u64,
    stack: Option<NamedStack<'a>>,
    rival_stack: Option<NamedStack<'a>>,
    spinning: Option<&'a Spinning>,
}

impl<'a> Row<'a> {
    fn thread(&self) -> Option<&'a ThreadState> {
        Some(self.index.threads.state(self.share.thread.get()?))
    }

    fn rival(&self) -> Option<&'a ThreadState> {
        Some(self.index.threads.state(self.share.rival.get()?))
    }

    fn rival_function(&self) -> Option<Frame<'a>> {
        self.rival_stack?.first_function(self.rival_stack?.path())
    }

    /// The function to charge. `None` if the stack was sampled before the wait, as that function may have returned.
    fn function(&self) -> Option<Frame<'a>> {
        let stack = self.stack.filter(|_| self.share.is_exact)?;
        if self.share.state == State::Running {
            return stack.first_function(stack.path());
        }
        stack.first_function(stack.program()).or_else(|| stack.first_function(stack.site().kernel()))
    }
}

impl Table for WallShares {
    const NAME: &'static str = "_wall_shares";
    const DESCRIPTION: &'static str = "The rows of wall_time, without what threads and processes say.";
    const REACH: Reach = Reach::Records;
    const FILTERED: &'static [&'static str] = &[OF_TIME, "grain"];

    type Row<'a> = Row<'a>;

    fn columns<'a>(columns: &mut Columns<'a, Row<'a>>) {
        const SAME: &str = "As in wall_time.";
        columns
            .add("state", SAME, |row| row.share.state.name())
            .add("utid", UTID, |row| Some(row.thread()?.utid))
            .add("pid", PID, |row| Some(row.index.threads.all()[row.thread()?.utid as usize].pid))
            .add("tid", TID, |row| Some(row.index.threads.all()[row.thread()?.utid as usize].tid))
            .add("comm", COMM, |row| row.index.threads.name(row.thread()?))
            .add("wall", SAME, |row| row.wall)
            .add("basis", SAME, |row| Basis::of(row.index).name())
            .add("cause", SAME, |row| row.share.cause.map(Cause::name))
            .add("is_exact", SAME, |row| row.share.is_exact)
            .add("wait_kind", SAME, |row| row.share.kind.name())
            .add("rival_utid", SAME, |row| Some(row.rival()?.utid))
            .add("rival_comm", SAME, |row| row.index.threads.name(row.rival()?))
            .needing(Facets::STACK)
            .add("rival_stack_id", SAME, |row| Some(row.rival_stack?.id()))
            .add("stack_id", SAME, |row| Some(row.stack?.id()))
            .needing(Facets::STACK | Facets::SYMBOLS)
            .add("doubt", SAME, |row| row.share.doubt(row.spinning?).map(Doubt::name))
            .add("rival_symbol", SAME, |row| row.rival_function()?.name())
            .needing(Facets::STACK | Facets::SYMBOLS | Facets::RUNTIME)
            .add("dso", SAME, |row| Some(row.function()?.object?.name.as_str()))
            .add("symbol", SAME, |row| row.function()?.name());
        add_stack(columns, SAME, |row| row.stack);
        add_site(columns, |row| row.stack);
        add_of_time(columns);
        let grain = columns.scan.and_then(|scan| scan.filters.text("grain")).unwrap_or("thread");
        let description = "An argument. With 'stack', one thread stands for all of its name in its process. With 'function', one stack also stands for all that run in its function.";
        columns.add("grain", description, move |_| grain);
    }

    fn rows<'a>(scan: &'a Scan<'a>, out: &mut Sink<'a, '_, Row<'a>>) -> Result<()> {
        let (index, _, stacks) = (scan.index()?, scan.schedule()?, StackNames::of(scan)?);
        if Basis::of(index) == Basis::CriticalPath {
            warn_of_end(scan)?;
        }
        // A query that selects `basis` already sees this, and needs no warning.
        scan.warn(
            no_wakeups(index, "wall_time follows latency and not the critical path")
                .filter(|_| !scan.projects("basis")),
        );
        let grain = match scan.filters.text("grain") {
            Some("stack") => WallGrain::Stack,
            Some("function") => WallGrain::Function,
            _ => WallGrain::Thread,
        };
        let shares = scan.profile.wall_shares(windows_of(scan)?, grain)?;
        let spinning = scan.projects("doubt").then(|| scan.profile.spinning()).transpose()?;
        out.extend(scan.share(shares.count()).map(|number| shares.get(number)).map(|(share, wall)| {
            let [stack, rival_stack] = [share.stack, share.rival_stack].map(|number| Some(stacks?.get(number.get()?)));
            Row { index, share, wall, stack, rival_stack, spinning }
        }))
    }
}
