//! When all other sides of a UNION turn out empty, DataFusion takes the columns of the last by name, not by position.
//! DataFusion gives a side the union's names only if that side ends in a projection, so this adds one.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::{LogicalPlan, Projection};

use crate::rewrite::Rewrite;

pub(super) fn repair(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Union(union) = &node else { return Ok(Transformed::no(node)) };
    let fields = union.schema.fields().clone();
    node.rewrite_children(&mut |side| {
        let has_the_names = side.schema().fields().iter().zip(&fields).all(|(own, all)| own.name() == all.name());
        if has_the_names || matches!(side, LogicalPlan::Projection(_)) {
            return Ok(Transformed::no(side));
        }
        let schema = side.schema().clone();
        Ok(Transformed::yes(LogicalPlan::Projection(Projection::new_from_schema(Arc::new(side), schema))))
    })
}
