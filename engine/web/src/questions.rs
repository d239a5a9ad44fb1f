//! What the page can ask, and the SQL for each.

use anyhow::{Context, Result, bail, ensure};
use perfql_engine::Session;
use perfql_report::Inquiry;
use perfql_report::sql::{Argument, call, literal, query};
use perfql_report::values::rows_of;
use serde::{Deserialize, Serialize};

/// A narrower frame has less than a pixel on a laptop. Zooming asks again.
const NARROWEST_PERCENT: f64 = 0.08;
/// By self and by total. A search finds the others.
const MOST_FUNCTIONS: usize = 2000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Topic {
    #[default]
    Profiles,
    Facts,
    Events,
    Threads,
    Summary,
    Activity,
    Tree,
    Functions,
    Gains,
    Callers,
    Callees,
    Lines,
    Lanes,
    SampledLanes,
    Path,
    Waits,
    Stalls,
    Verdicts,
    Changes,
    ComparedTree,
}

/// The fields are those of the page's view, in `types.d.ts`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Question {
    #[serde(rename = "question")]
    pub topic: Topic,
    pub of: String,
    pub old: String,
    pub new: String,
    pub weight: String,
    pub event: String,
    pub thread: String,
    /// The first nanosecond, and the one after the last.
    pub range: Option<[f64; 2]>,
    pub search: String,
    pub own: bool,
    pub inverted: bool,
    pub zoom: Vec<String>,
    pub function: String,
    pub lanes: String,
}

/// The profiles that a question is about.
pub(crate) struct Scope {
    pub session: Session,
    pub is_pooled: bool,
}

impl Scope {
    /// `side` is as `in_profiles()` takes it, or empty for all.
    pub async fn of(session: &Session, side: &str) -> Result<Scope> {
        let mut names = session.profile_names();
        if side.is_empty() {
            return Ok(Scope { session: session.clone(), is_pooled: names.len() > 1 });
        } else if names.iter().any(|name| name == side) {
            names = vec![side.into()];
        } else {
            let sql = format!("SELECT profile FROM profiles WHERE in_profiles(profile, {})", literal(side));
            let rows = Inquiry::new(session).rows(&sql).await?;
            names = rows_of(&rows).filter_map(|row| row.text("profile")).map(String::from).collect();
        }
        ensure!(!names.is_empty(), "no profile is among {side}; give a name, a folder, or labels such as version=1");
        Ok(Scope { is_pooled: names.len() > 1, session: session.among(names) })
    }
}

/// A range as `--time` takes it, in which the end is included.
pub(crate) fn time_text([start, end]: [i64; 2]) -> String {
    let seconds = |time: i64| format!("{}.{:09}", time / 1_000_000_000, time % 1_000_000_000);
    format!("{},{}", seconds(start.max(0)), seconds(end.saturating_sub(1).max(0)))
}

/// The lines of some functions, under the filters in `others`.
pub(crate) fn lines_sql(names: Vec<&str>, event: &str, others: &[(&str, &dyn Argument)]) -> String {
    query("_function_lines", &[&[("names", &names as _), ("event", &event as _)], others].concat())
}

fn given(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.is_empty())
}

impl Question {
    /// A timeline has so many `slices`.
    pub fn sql(&self, is_pooled: bool, slices: usize) -> Result<String> {
        let range = self.range.map(|range| range.map(|time| time as i64));
        let (time, pooled, own) = (range.map(time_text), is_pooled.then_some(true), self.own.then_some(true));
        let (kind, thread) = self.thread.split_once(':').unwrap_or_default();
        let id = || thread.parse::<i64>().with_context(|| format!("{thread} is no {kind}"));
        let (comms, pid, tid) = match kind {
            "" => (vec![], None, None),
            "comm" => (vec![thread], None, None),
            "pid" => (vec![], Some(id()?), None),
            "tid" => (vec![], None, Some(id()?)),
            _ => bail!("a thread is chosen by comm, pid or tid, not by {kind}"),
        };
        let filters: [(&str, &dyn Argument); 4] = [("comms", &comms), ("pid", &pid), ("tid", &tid), ("time", &time)];
        let (weight, event) = (given(&self.weight), given(&self.event));
        let tree = |shape: &[(&str, &dyn Argument)]| {
            let measure: [(&str, &dyn Argument); 2] = [("weight", &weight), ("event", &event)];
            let naming: [(&str, &dyn Argument); 3] = [("pooled", &pooled), ("own_frames", &own), ("offsets", &false)];
            call("call_tree", &[&measure[..], &filters, &naming, shape].concat())
        };
        let direction = self.inverted.then_some("callers");
        let drawn = |look: (&str, &dyn Argument)| {
            tree(&[("direction", &direction), ("under", &self.zoom), ("min_percent", &NARROWEST_PERCENT), look])
        };
        let neighbours = |direction: &str| {
            let tree = tree(&[("root", &self.function), ("direction", &direction)]);
            format!("SELECT depth, name, total FROM {tree}\nWHERE depth <= 1 LIMIT {MOST_FUNCTIONS}")
        };
        let [start, end] = [0, 1].map(|end| range.map(|range| range[end]));
        let timeline = |function| {
            query(function, &[("lanes", &self.lanes), ("slices", &slices), ("start_time", &start), ("end_time", &end)])
        };
        let sides: [(&str, &dyn Argument); 2] = [("old", &self.old), ("new", &self.new)];
        let compared = |select: String| match self.own {
            true => {
                format!(
                    "WITH compared_samples AS (SELECT *, CAST(NULL AS TEXT) AS label, true AS is_shown FROM own_samples)\n{select}"
                )
            }
            false => select,
        };
        Ok(match self.topic {
            Topic::Profiles => "SELECT * FROM _labelled_profiles()".into(),
            Topic::Facts => query("_pool_facts", &[]),
            Topic::Events => query("_pool_events", &[]),
            Topic::Threads => {
                "SELECT comm FROM samples WHERE comm IS NOT NULL GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT 1000".into()
            }
            Topic::Summary => format!("SELECT item, value FROM {}", call("reports.summary", &[("time", &time)])),
            Topic::Activity => query("_activity", &[("event", &self.event), ("slices", &(slices / 2))]),
            Topic::Tree => format!("SELECT depth, name, self, total, percent\nFROM {}", drawn(("marked", &true))),
            Topic::ComparedTree => format!(
                "SELECT depth, name, self, total, percent, stable_name(name) AS function\nFROM {}",
                drawn(("inlined", &false))
            ),
            Topic::Functions => {
                let search =
                    given(&self.search).map(|it| format!("\nWHERE contains(lower(name), lower({}))", literal(it)));
                format!(
                    "SELECT name, self, total, percent\nFROM {}{}\n\
                     QUALIFY least(row_number() OVER (ORDER BY self DESC), row_number() OVER (ORDER BY total DESC)) <= {MOST_FUNCTIONS}\n\
                     ORDER BY self DESC, total DESC, name",
                    tree(&[("direction", &"flat")]),
                    search.unwrap_or_default()
                )
            }
            Topic::Gains => format!(
                "SELECT replace(symbol, 'unnamed code in ', '') AS name, sum(at_least) AS at_least, sum(at_most) AS at_most,\n       \
                 max(doubt) AS doubt\nFROM {}\nGROUP BY 1",
                call(
                    "reports.gains",
                    &[("top", &MOST_FUNCTIONS), ("callers", &true), ("pooled", &pooled), ("time", &time)]
                )
            ),
            Topic::Callers => neighbours("callers"),
            Topic::Callees => neighbours("callees"),
            Topic::Lines => lines_sql(vec![&self.function], &self.event, &filters),
            Topic::Lanes => timeline("_state_lanes"),
            Topic::SampledLanes => timeline("_sampled_lanes"),
            Topic::Path => timeline("_lane_path"),
            Topic::Waits => timeline("_lane_waits"),
            Topic::Stalls => query("_lane_stalls", &[("lanes", &self.lanes)]),
            Topic::Verdicts => compared(query("reports.comparison", &[sides[0], sides[1], ("top", &50)])),
            Topic::Changes => compared(format!(
                "SELECT coalesce(symbol, dso) AS name, verdict, 100 * ratio(change, old_total) AS percent\nFROM {}\n\
                 WHERE verdict IS NOT NULL AND event_name = {}",
                call("profile_diff", &[sides[0], sides[1], ("latency", &false)]),
                literal(&self.event)
            )),
        })
    }
}
