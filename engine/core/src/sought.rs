//! Warns when a query names a function that no profile contains, which would otherwise just match no rows.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan};

use crate::frame_columns::FrameColumns;
use crate::profile::{KEPT_OPEN, ProfileHandle};
use crate::warning::Warning;
use perfql_sql::usage::did_you_mean;

/// The SQL functions whose last argument is the name of a profiled function.
const SEEKERS: [&str; 4] = ["under", "caller", "callee", "_function_name"];

#[derive(Default)]
pub(crate) struct Sought {
    names: BTreeSet<String>,
    profiles: Vec<Arc<ProfileHandle>>,
}

fn constant_text(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Cast(cast) => constant_text(&cast.expr),
        Expr::Literal(value, _) => value.try_as_str()?,
        _ => None,
    }
}

pub(crate) fn names_in(frames: &FrameColumns) -> impl Iterator<Item = &str> {
    frames.all().filter_map(|frame| frame.name())
}

impl Sought {
    pub fn of(plan: &LogicalPlan, profiles: impl FnOnce() -> Vec<Arc<ProfileHandle>>) -> Result<Sought> {
        let mut names = BTreeSet::new();
        let mut note = |expr: &Expr| {
            if let Expr::ScalarFunction(call) = expr
                && SEEKERS.contains(&call.name())
                && let Some(name) = call.args.last().and_then(constant_text)
            {
                // Code without symbols is labelled by address or object, so it is not among the names.
                let is_unnamed = name.contains("0x") || name.starts_with("unnamed code");
                names.extend((!name.is_empty() && !is_unnamed).then(|| name.to_owned()));
            }
            Ok(TreeNodeRecursion::Continue)
        };
        plan.apply_with_subqueries(|node| node.apply_expressions(|expr| expr.apply(&mut note)))?;
        Ok(Sought { profiles: if names.is_empty() { Vec::new() } else { profiles() }, names })
    }

    /// Warns of unknown names. It checks only frames that are already symbolized, so it does no I/O.
    pub fn warnings(&self) -> Vec<Warning> {
        let open = Vec::from_iter(self.profiles.iter().filter_map(|handle| handle.if_open()));
        let frames = Vec::from_iter(open.iter().filter_map(|profile| profile.named_frames()));
        // Do not warn if a profile has been evicted from the cache: it may have had the name.
        if frames.is_empty() || open.len() < self.profiles.len() && self.profiles.len() > KEPT_OPEN {
            return Vec::new();
        }
        let known = || frames.iter().flat_map(|frames| names_in(frames));
        let missing = self.names.iter().filter(|name| !known().any(|known| known == *name));
        Vec::from_iter(missing.map(|name| {
            let without_parameters = name.split('(').next().unwrap_or(name);
            let near = did_you_mean(without_parameters, BTreeSet::from_iter(known()));
            Warning {
                kind: "unknown_function".into(),
                profile: None,
                message: format!("no stack has a function named {name}{near}"),
            }
        }))
    }
}
