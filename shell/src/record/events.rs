//! `-e` and `--filter`. A filter applies to the `-e` before it, which clap's derive macros cannot express.

use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches, Command};

#[derive(Clone, Debug, Default)]
pub(super) struct Events {
    pub lists: Vec<String>,
    /// Each filter, with the index in `lists` of the `-e` that it follows.
    pub filters: Vec<(usize, String)>,
}

impl clap::Args for Events {
    fn augment_args(command: Command) -> Command {
        let repeated =
            |name: &'static str, value| Arg::new(name).long(name).value_name(value).action(ArgAction::Append);
        command
            .arg(repeated("event", "EVENT").short('e').help(
                "Events to sample: names, raw codes (r1a8), tracepoints or pmu/term=value/ [default: cycles, or cpu-clock without a hardware PMU]",
            ))
            .arg(repeated("filter", "CONDITION").help("Record the tracepoints of the preceding -e only if this holds, such as 'count > 4096'"))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for Events {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let values = |name| matches.get_many::<String>(name).into_iter().flatten().cloned();
        let indices = |name| matches.indices_of(name).into_iter().flatten();
        let filters = indices("filter").zip(values("filter")).map(|(index, filter)| {
            let list = indices("event").take_while(|event| *event < index).count().checked_sub(1);
            let misplaced =
                || clap::Error::raw(ErrorKind::ArgumentConflict, "--filter follows the -e of its tracepoint");
            Ok((list.ok_or_else(misplaced)?, filter))
        });
        Ok(Events { lists: values("event").collect(), filters: filters.collect::<Result<_, clap::Error>>()? })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|events| *self = events)
    }
}
