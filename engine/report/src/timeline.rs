//! The queries behind a timeline: how many threads ran when, and what ran alone.

use anyhow::Result;
use perfql_render::timeline::{NAMED_FUNCTIONS, Slice, Timeline};
use perfql_render::{numbers, printable, texts};

use crate::inquiry::Inquiry;

/// Of each profile's event with the most samples, since events cannot be added up.
const SERIAL_FUNCTIONS: &str = "\
WITH functions AS (
  SELECT event_name, coalesce(symbol, dso) AS name, sum(period) AS period,
         sum(count(*)) OVER (PARTITION BY event_name) AS event_samples
  FROM samples WHERE parallelism = 1 AND latency > 0 GROUP BY 1, 2
)
SELECT name, ratio(period, sum(period) OVER (PARTITION BY event_name)) AS share FROM functions
QUALIFY rank() OVER (ORDER BY event_samples DESC, event_name) = 1 ORDER BY share DESC, name";

/// The rows that a timeline is drawn from.
pub fn sql(slices: usize) -> String {
    format!("SELECT * FROM timeline({slices}) ORDER BY profile, slice")
}

/// For a session with one profile. It has no slices if the profile has no switch records.
pub async fn query(inquiry: &Inquiry, slices: usize, title: &str) -> Result<Timeline> {
    let safe = |name: Option<String>| name.map(|name| printable(&name).into_owned());
    let rows = inquiry.rows(&sql(slices)).await?;
    let (elapsed, duration, running, serial) =
        (numbers(&rows, 2)?, numbers(&rows, 3)?, numbers(&rows, 4)?, numbers(&rows, 5)?);
    let slice = |(row, symbol): (usize, _)| {
        let [elapsed, duration, running, serial] =
            [&elapsed, &duration, &running, &serial].map(|column| column[row].unwrap_or(0.0));
        Slice { elapsed, duration, running, serial, symbol: safe(symbol) }
    };
    let mut timeline = Timeline {
        title: printable(title).into(),
        slices: texts(&rows, 6)?.into_iter().enumerate().map(slice).collect(),
        functions: Vec::new(),
    };

    let rows = inquiry.rows(SERIAL_FUNCTIONS).await?;
    let serial = timeline.serial();
    let shares = texts(&rows, 0)?.into_iter().zip(numbers(&rows, 1)?);
    timeline.functions =
        shares.filter_map(|(name, share)| Some((safe(name)?, share? * serial))).take(NAMED_FUNCTIONS).collect();
    Ok(timeline)
}
