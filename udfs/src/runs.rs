//! What comparisons need: naming several profiles at once, and refusing with advice.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, exec_err};
use datafusion::logical_expr::Volatility;
use glob::Pattern;
use parking_lot::Mutex;

use crate::scalar::{Declaration, LastParsed, Scalar, TEXT};

pub(crate) fn functions() -> Vec<Scalar> {
    let is_named = Declaration::new(
        "_is_named(profile, names)",
        &[TEXT, TEXT],
        DataType::Boolean,
        "Whether names includes the profile. It is a name, a folder, a glob, or several of those separated by commas.",
        "SELECT count(*) FROM samples WHERE _is_named(profile, 'old/*')",
    );
    let mut refuse = Declaration::new(
        "_refuse(message)",
        &[TEXT],
        DataType::Boolean,
        "True for NULL. Any other message ends the query as an error in its input.",
        "SELECT _refuse(NULL)",
    );
    // Otherwise the optimizer would run it while planning.
    refuse.signature.volatility = Volatility::Volatile;
    vec![Scalar { declaration: is_named, run: are_named }, Scalar { declaration: refuse, run: fail_on_message }]
}

fn are_named(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let (mut last_names, mut verdicts) = (LastParsed::new(), Vec::new());
    for pair in arguments[0].as_string_view().iter().zip(arguments[1].as_string_view()) {
        verdicts.push(match pair {
            (Some(profile), Some(names)) => Some(last_names.get(names, |text| Ok(Names::of(text)))?.include(profile)),
            _ => None,
        });
    }
    Ok(Arc::new(BooleanArray::from(verdicts)))
}

/// The second argument of `_is_named`.
struct Names {
    text: String,
    /// Profiles and folders, without a last slash.
    paths: HashSet<String>,
    globs: Vec<Pattern>,
}

impl Names {
    /// A side of a diff lists thousands of profiles, and each profile comes in a batch of its own, so the lists that were
    /// last asked for are kept.
    fn of(text: &str) -> Arc<Names> {
        const KEPT: usize = 8;
        static RECENT: Mutex<VecDeque<Arc<Names>>> = Mutex::new(VecDeque::new());
        let mut recent = RECENT.lock();
        let known = recent.iter().position(|names| names.text == text).and_then(|place| recent.remove(place));
        let names = known.unwrap_or_else(|| Arc::new(Names::parse(text)));
        recent.push_front(names.clone());
        recent.truncate(KEPT);
        names
    }

    fn parse(text: &str) -> Names {
        // The whole text counts too, since a name may hold a comma.
        let names = || text.split(',').map(str::trim).chain([text]).filter(|name| !name.is_empty());
        Names {
            text: text.into(),
            paths: names().map(|name| name.trim_end_matches('/').into()).collect(),
            globs: names().filter(|name| name.contains(['*', '?', '['])).flat_map(Pattern::new).collect(),
        }
    }

    fn include(&self, profile: &str) -> bool {
        let folders = profile.match_indices('/').map(|(end, _)| &profile[..end]);
        folders.chain([profile]).any(|path| self.paths.contains(path))
            || self.globs.iter().any(|it| it.matches(profile))
    }
}

fn fail_on_message(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    match arguments[0].as_string_view().iter().flatten().next() {
        Some(message) => exec_err!("{message}"),
        None => Ok(Arc::new(BooleanArray::from(vec![true; arguments[0].len()]))),
    }
}
