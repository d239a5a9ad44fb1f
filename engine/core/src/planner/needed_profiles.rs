//! Works out from a query's filters which profile names it may read, before sources are listed.

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{BinaryExpr, Expr, Like, LogicalPlan, Operator, TableType};

use super::profile_table;

/// The filters of each scan of profiles in a query.
pub(crate) struct NeededProfiles(Vec<Vec<Expr>>);

impl NeededProfiles {
    pub fn of(plan: &LogicalPlan, state: &SessionState) -> NeededProfiles {
        let mut scans = Vec::new();
        // Optimize to push filters down to the scans. Any error is reported later, when the query is planned.
        let walked = state.optimize(plan).and_then(|plan| {
            plan.apply_with_subqueries(|node| {
                match node {
                    LogicalPlan::TableScan(scan) if profile_table(scan).is_some() => scans.push(scan.filters.clone()),
                    LogicalPlan::TableScan(scan) if scan.source.table_type() == TableType::View => {
                        scans.extend(scan.source.get_logical_plan().map(|_| Vec::new()));
                    }
                    LogicalPlan::Statement(_) => scans.push(Vec::new()),
                    _ => {}
                }
                Ok(TreeNodeRecursion::Continue)
            })
        });
        NeededProfiles(if walked.is_ok() { scans } else { vec![Vec::new()] })
    }

    /// False only if the query reads no profile whose name starts with `prefix`.
    pub fn may_start_with(&self, prefix: &str) -> bool {
        self.0.iter().any(|filters| filters.iter().all(|filter| may_pass(filter, prefix)))
    }
}

fn may_pass(filter: &Expr, prefix: &str) -> bool {
    fn text(expr: &Expr) -> Option<&str> {
        expr.as_literal()?.try_as_str()?
    }
    let is_profile = |expr: &Expr| expr.try_as_col().is_some_and(|column| column.name == "profile");
    let may_be = |name: &Expr| text(name).is_none_or(|name| name.starts_with(prefix));
    match filter {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => match op {
            Operator::And => may_pass(left, prefix) && may_pass(right, prefix),
            Operator::Or => may_pass(left, prefix) || may_pass(right, prefix),
            Operator::Eq if is_profile(left) => may_be(right),
            _ => true,
        },
        Expr::InList(test) if is_profile(&test.expr) && !test.negated => test.list.iter().any(may_be),
        Expr::Like(Like { expr, pattern, negated, escape_char: None, case_insensitive: false }) if is_profile(expr) => {
            let Some(pattern) = text(pattern) else { return true };
            let (head, rest) = pattern.split_at(pattern.find(['%', '_', '\\']).unwrap_or(pattern.len()));
            match negated {
                false => head.starts_with(prefix) || prefix.starts_with(head),
                true => !(rest == "%" && prefix.starts_with(head)),
            }
        }
        _ => true,
    }
}
