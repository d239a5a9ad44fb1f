//! The grammar of perf's `--time` and `--time-quantum`.

use std::fmt;
use std::str::FromStr;

const SECOND: u64 = 1_000_000_000;

/// Nanoseconds, both ends inclusive. Either end may be open.
pub type TimeRange = (Option<u64>, Option<u64>);

/// The value of `--time`. It prints as a text that reads back the same.
#[derive(Clone, Debug, PartialEq)]
pub enum TimeRanges {
    Absolute(Vec<TimeRange>),
    /// Fractions of the time from the first sample to the last, with the text that they were read from.
    Fractions(Vec<(f64, f64)>, String),
}

impl fmt::Display for TimeRanges {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let end = |time: Option<u64>| time.map(|time| seconds(time, 9)).unwrap_or_default();
        match self {
            TimeRanges::Fractions(_, typed) => out.write_str(typed),
            // Open ends are spelled out, because a space beside a comma does not separate two ranges.
            TimeRanges::Absolute(ranges) => {
                let last = |stop: Option<u64>| stop.or((ranges.len() > 1).then_some(i64::MAX as u64));
                let ranges =
                    ranges.iter().map(|&(start, stop)| format!("{},{}", end(start.or(Some(0))), end(last(stop))));
                out.write_str(&ranges.collect::<Vec<_>>().join(" "))
            }
        }
    }
}

impl FromStr for TimeRanges {
    type Err = String;

    fn from_str(text: &str) -> Result<TimeRanges, String> {
        let refuse = |item: &str| {
            format!(
                "'{item}' is not a range of time; write seconds like 12.5,13 or percentages like 10%/2 or 0%-10%,30%-40%"
            )
        };
        if text.contains('%') {
            let ranges = text.split(',').map(|item| fractions(item.trim()).ok_or_else(|| refuse(item)));
            return Ok(TimeRanges::Fractions(ranges.collect::<Result<_, _>>()?, text.into()));
        }
        let text = text.split(',').map(str::trim).collect::<Vec<_>>().join(",");
        let ranges: Vec<_> =
            text.split_whitespace().map(|item| absolute(item).ok_or_else(|| refuse(item))).collect::<Result<_, _>>()?;
        if ranges.is_empty() { Err(refuse(&text)) } else { Ok(TimeRanges::Absolute(ranges)) }
    }
}

fn absolute(item: &str) -> Option<TimeRange> {
    let (start, end) = item.split_once(',')?;
    let bound = |text: &str| if text.is_empty() { Some(None) } else { nanoseconds(text, SECOND).map(Some) };
    Some((bound(start)?, bound(end)?)).filter(|&(start, end)| start.zip(end).is_none_or(|(start, end)| start <= end))
}

/// Exact, which a float of seconds since boot would not be.
fn nanoseconds(text: &str, unit: u64) -> Option<u64> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let scale = 10u64.checked_pow(fraction.len() as u32).filter(|scale| unit.is_multiple_of(*scale))?;
    let digits = format!("{whole}{fraction}");
    let number: u64 = digits.bytes().all(|digit| digit.is_ascii_digit()).then(|| digits.parse().ok())??;
    number.checked_mul(unit / scale).filter(|&time| i64::try_from(time).is_ok())
}

/// With `digits` of the fraction, cut off as perf does.
pub fn seconds(nanoseconds: u64, digits: u32) -> String {
    let fraction = nanoseconds % SECOND / 10u64.pow(9 - digits);
    format!("{}.{fraction:0width$}", nanoseconds / SECOND, width = digits as usize)
}

fn fractions(item: &str) -> Option<(f64, f64)> {
    let percent = |text: &str| text.strip_suffix('%')?.parse::<f64>().ok().map(|percent| percent / 100.0);
    let (start, end) = match item.split_once('-') {
        Some((start, end)) => (percent(start)?, percent(end)?),
        None => {
            let (width, slice) = item.split_once('/').unwrap_or((item, "1"));
            let (width, slice) = (percent(width)?, f64::from(slice.parse::<u32>().ok()?));
            (width * (slice - 1.0), width * slice)
        }
    };
    (0.0 <= start && start <= end && end <= 1.0 + f64::EPSILON).then_some((start, end))
}

impl TimeRanges {
    /// The ranges for a profile, given the times of its first and last sample.
    pub fn resolve(&self, (first, last): (u64, u64)) -> Vec<TimeRange> {
        let at = |fraction: f64| first + (fraction * last.saturating_sub(first) as f64).round() as u64;
        match self {
            TimeRanges::Absolute(ranges) => ranges.clone(),
            TimeRanges::Fractions(ranges, _) => {
                // Slices that touch must not share a sample.
                let apart = |(start, end)| (Some(start), Some(if end == last || end == start { end } else { end - 1 }));
                ranges.iter().map(|&(start, end)| apart((at(start), at(end)))).collect()
            }
        }
    }
}

/// Reads `100ms`. A bare number is nanoseconds, as in perf.
pub fn parse_quantum(text: &str) -> Result<u64, String> {
    let units = [("ns", 1), ("us", 1_000), ("ms", 1_000_000), ("s", SECOND), ("", 1)];
    let quantum = units.iter().find_map(|(suffix, unit)| Some((text.trim().strip_suffix(suffix)?, *unit)));
    let quantum = quantum.and_then(|(number, unit)| nanoseconds(number.trim(), unit)).filter(|&quantum| quantum > 0);
    quantum.ok_or_else(|| "give a length of time such as 100ms, in s, ms, us or ns".into())
}
