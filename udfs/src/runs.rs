//! What comparisons need: naming several profiles at once, and refusing with advice.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, exec_err};
use datafusion::logical_expr::Volatility;
use glob::Pattern;

use crate::scalar::{Declaration, Scalar, TEXT};

pub(crate) fn functions() -> Vec<Scalar> {
    let in_profiles = Declaration::new(
        "in_profiles(profile, names)",
        &[TEXT, TEXT],
        DataType::Boolean,
        "Whether names includes the profile. It is a name, a folder, a glob, or several of those with commas between.",
        "SELECT count(*) FROM samples WHERE in_profiles(profile, 'old/*')",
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
    vec![Scalar { declaration: in_profiles, run: are_named }, Scalar { declaration: refuse, run: fail_on_message }]
}

fn are_named(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let pairs = arguments[0].as_string_view().iter().zip(arguments[1].as_string_view());
    Ok(Arc::new(pairs.map(|(profile, names)| Some(is_named(profile?, names?))).collect::<BooleanArray>()))
}

fn is_named(profile: &str, names: &str) -> bool {
    let names_it = |name: &str| {
        let below = profile.strip_prefix(name.trim_end_matches('/')).filter(|_| !name.is_empty());
        below.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
            || Pattern::new(name).is_ok_and(|pattern| pattern.matches(profile))
    };
    names_it(names) || names.split(',').map(str::trim).any(names_it)
}

fn fail_on_message(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    match arguments[0].as_string_view().iter().flatten().next() {
        Some(message) => exec_err!("{message}"),
        None => Ok(Arc::new(BooleanArray::from(vec![true; arguments[0].len()]))),
    }
}
