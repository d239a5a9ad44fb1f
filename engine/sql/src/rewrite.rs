//! DataFusion's traversals of plans and expressions, compiled once.
//!
//! Those of `TreeNode` are generic over their closure, and each use compiles a match over every kind of node again.

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{Expr, LogicalPlan};

pub type Rule<'a, T> = &'a mut dyn FnMut(T) -> Result<Transformed<T>>;

/// In a plan, `rewrite_up` and `rewrite_down` also enter subqueries.
pub trait Rewrite: Sized {
    fn rewrite_up(self, rule: Rule<Self>) -> Result<Transformed<Self>>;
    fn rewrite_down(self, rule: Rule<Self>) -> Result<Transformed<Self>>;
    fn rewrite_children(self, rule: Rule<Self>) -> Result<Transformed<Self>>;
}

pub trait RewritePlan: Sized {
    fn rewrite_down_up(self, down: Rule<Self>, up: Rule<Self>) -> Result<Transformed<Self>>;
    /// Applies `rule` to each whole expression of this one node.
    fn rewrite_exprs(self, rule: Rule<Expr>) -> Result<Transformed<Self>>;
}

impl Rewrite for Expr {
    fn rewrite_up(self, rule: Rule<Self>) -> Result<Transformed<Self>> {
        self.transform_up(rule)
    }

    fn rewrite_down(self, rule: Rule<Self>) -> Result<Transformed<Self>> {
        self.transform_down(rule)
    }

    fn rewrite_children(self, rule: Rule<Self>) -> Result<Transformed<Self>> {
        self.map_children(rule)
    }
}

impl Rewrite for LogicalPlan {
    fn rewrite_up(self, rule: Rule<Self>) -> Result<Transformed<Self>> {
        self.transform_up_with_subqueries(rule)
    }

    fn rewrite_down(self, rule: Rule<Self>) -> Result<Transformed<Self>> {
        self.transform_down_with_subqueries(rule)
    }

    fn rewrite_children(self, rule: Rule<Self>) -> Result<Transformed<Self>> {
        self.map_children(rule)
    }
}

impl RewritePlan for LogicalPlan {
    fn rewrite_down_up(self, down: Rule<Self>, up: Rule<Self>) -> Result<Transformed<Self>> {
        self.transform_down_up_with_subqueries(down, up)
    }

    fn rewrite_exprs(self, rule: Rule<Expr>) -> Result<Transformed<Self>> {
        self.map_expressions(rule)
    }
}
