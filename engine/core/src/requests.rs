//! `_request_path()`: the critical path of one request, for each row of a user's table.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{DataType, Float64Type, Int64Type, TimeUnit};
use datafusion::arrow::error::ArrowError;
use datafusion::common::{Result, exec_datafusion_err, exec_err};
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility};
use itertools::izip;
use perfql_profile::schedule::{Cause, Segment, State};
use rustc_hash::FxHashMap;

use crate::cell::{list_array, list_of};
use crate::error::Error;
use crate::profile::{Profile, ProfileSet};
use crate::scan::Columns;

const NAME: &str = "_request_path";
/// Nanoseconds per second, millisecond, microsecond and nanosecond.
const UNITS: [i128; 4] = [1_000_000_000, 1_000_000, 1_000, 1];

pub(crate) fn request_path_function(profiles: &Arc<ProfileSet>) -> ScalarUDF {
    ScalarUDF::from(RequestPath { profiles: profiles.clone(), signature: Signature::any(4, Volatility::Stable) })
}

/// A segment of the critical path or, for a running segment, the part of it nearest to one sample.
struct Piece {
    segment: Segment,
    stack_id: Option<i64>,
}

fn piece_columns() -> Columns<'static, Piece> {
    let mut columns = Columns::<Piece>::new();
    columns
        .add("time", "", |piece| piece.segment.times.start)
        .add("duration", "", |piece| piece.segment.times.end - piece.segment.times.start)
        .add("utid", "", |piece| piece.segment.utid)
        .add("state", "", |piece| piece.segment.state.name())
        .add("cause", "", |piece| piece.segment.cause.map(Cause::name))
        .add("stack_id", "", |piece| piece.stack_id);
    columns
}

/// A checked cast. Arrow's own `cast` turns a value that does not fit into NULL.
fn cast(column: &ArrayRef, to: &DataType) -> Result<ArrayRef, ArrowError> {
    cast_with_options(column, to, &CastOptions { safe: false, ..CastOptions::default() })
}

/// A timestamp from the user's request log.
#[derive(Clone, Copy)]
enum Logged {
    /// Nanoseconds since 1970.
    Date(i64),
    /// In billionths of an unknown unit, since 1970 or on the recording's clock.
    Number(i128),
}

impl Logged {
    fn all(column: &ArrayRef) -> Result<Vec<Option<Logged>>> {
        let integers = |column: ArrayRef, time: fn(i64) -> Logged| {
            column.as_primitive::<Int64Type>().iter().map(|it| it.map(time)).collect()
        };
        if column.data_type().is_integer() {
            return Ok(integers(cast(column, &DataType::Int64)?, |number| {
                Logged::Number(i128::from(number) * UNITS[0])
            }));
        }
        if column.data_type().is_numeric() {
            let numbers = cast(column, &DataType::Float64)?;
            return Ok(numbers
                .as_primitive::<Float64Type>()
                .iter()
                .map(|it| Some(Logged::Number((it? * 1e9) as i128)))
                .collect());
        }
        let dates = cast(column, &DataType::Timestamp(TimeUnit::Nanosecond, Some("+00:00".into())));
        let dates = dates.map_err(|cause| {
            exec_datafusion_err!(
                "a request's start and end are numbers, or times such as 2026-03-01T12:00:00.25+01:00: {cause}"
            )
        })?;
        Ok(integers(cast(&dates, &DataType::Int64)?, Logged::Date))
    }

    /// Converts to the recording's clock. Units differ a thousandfold, so the reading closest to `near` is right.
    fn on_clock(self, profile: &Profile, near: u64) -> Result<u64> {
        let epoch = profile.features().clock_data.as_ref().map(|it| i128::from(it.clock) - i128::from(it.wall));
        let time = match (self, epoch) {
            (Logged::Date(date), Some(epoch)) => i128::from(date) + epoch,
            (Logged::Date(_), None) => {
                return exec_err!(
                    "{} has no time of day; record with perfql record or perf record -k mono, or give times as samples.time has them",
                    profile.name
                );
            }
            (Logged::Number(number), _) => {
                let nanoseconds = UNITS.map(|unit| number / (UNITS[0] / unit));
                let readings = nanoseconds.into_iter().flat_map(|time| [time, time.saturating_add(epoch.unwrap_or(0))]);
                readings.min_by_key(|time| time.abs_diff(near.into())).unwrap_or_default()
            }
        };
        Ok(time.clamp(0, i64::MAX.into()) as u64)
    }
}

/// A profile with its threads indexed by tid, for tracing many requests.
struct Tracer {
    profile: Arc<Profile>,
    utids_by_tid: FxHashMap<i64, Vec<u32>>,
}

impl Tracer {
    fn new(profile: Arc<Profile>) -> Result<Tracer> {
        let mut utids_by_tid = FxHashMap::<i64, Vec<u32>>::default();
        for (utid, thread) in (0..).zip(profile.index().map_err(Error::File)?.threads.all()) {
            utids_by_tid.entry(thread.tid.into()).or_default().push(utid);
        }
        Ok(Tracer { profile, utids_by_tid })
    }

    /// Appends a request's critical path to `pieces`. Adds nothing if the thread was not recorded in that range.
    fn trace(&self, tid: i64, start: Logged, end: Logged, pieces: &mut Vec<Piece>) -> Result<()> {
        let profile = &*self.profile;
        let (schedule, timelines, stacks) = (
            profile.schedule()?,
            profile.timelines(false).map_err(Error::File)?,
            profile.stacks().map_err(Error::File)?,
        );
        let (start, end) =
            (start.on_clock(profile, schedule.times.start)?, end.on_clock(profile, schedule.times.start)?);
        let in_life = |utid: &u32| {
            let life = &schedule.lives[*utid as usize].times;
            Some((*utid, start.max(life.start)..end.min(life.end))).filter(|(_, span)| !span.is_empty())
        };
        let Some((utid, span)) = self.utids_by_tid.get(&tid).and_then(|all| all.iter().rev().find_map(in_life)) else {
            return Ok(());
        };
        let mut segments = Vec::new();
        schedule.walk(utid, span, |segment| segments.push(segment));
        for segment in segments.into_iter().rev() {
            let mut add = |times: Range<u64>, stack: Option<u32>| {
                pieces.push(Piece { segment: segment.cut_to(times), stack_id: stack.map(|it| stacks.id(it)) });
            };
            match segment.utid.filter(|_| segment.state == State::Running) {
                Some(utid) => timelines
                    .pieces(schedule, utid, segment.times.clone())
                    .for_each(|(times, stack)| add(times, stack.get())),
                None => add(
                    segment.times.clone(),
                    segment.sample.filter(|_| segment.is_exact).and_then(|it| stacks.of_sample(it as usize)),
                ),
            }
        }
        Ok(())
    }
}

struct RequestPath {
    profiles: Arc<ProfileSet>,
    signature: Signature,
}

impl ScalarUDFImpl for RequestPath {
    fn name(&self) -> &str {
        NAME
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(list_of(piece_columns().into_struct().0))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let arguments = ColumnarValue::values_to_arrays(&call.args)?;
        let names = cast(&arguments[0], &DataType::Utf8View)?;
        let tids = cast(&arguments[1], &DataType::Int64)
            .map_err(|cause| exec_datafusion_err!("a request's tid is a thread's number: {cause}"))?;
        let (mut tracers, mut paths) = (FxHashMap::default(), Vec::new());
        for request in izip!(
            names.as_string_view(),
            tids.as_primitive::<Int64Type>(),
            Logged::all(&arguments[2])?,
            Logged::all(&arguments[3])?
        ) {
            let mut pieces = Vec::new();
            if let (Some(name), Some(tid), Some(start), Some(end)) = request
                && let Some(handle) = self.profiles.named(name)
            {
                if !tracers.contains_key(name) {
                    tracers.insert(name, Tracer::new(handle.get().map_err(Error::File)?)?);
                }
                tracers[name].trace(tid, start, end, &mut pieces)?;
            }
            paths.push(std::cell::Cell::new(pieces));
        }
        let push = |path: &std::cell::Cell<Vec<Piece>>, all: &mut Vec<Piece>| {
            all.extend(path.take());
            true
        };
        Ok(ColumnarValue::Array(list_array(&paths, push, |all| piece_columns().into_struct().1(&all))))
    }
}

impl PartialEq for RequestPath {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.profiles, &other.profiles)
    }
}

impl Eq for RequestPath {}

impl Hash for RequestPath {
    fn hash<H: Hasher>(&self, state: &mut H) {
        NAME.hash(state);
    }
}

impl fmt::Debug for RequestPath {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(NAME)
    }
}
