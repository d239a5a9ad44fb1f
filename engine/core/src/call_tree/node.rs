//! The SQL syntax and the logical plan node of the call tree operator.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::common::{DFSchema, DFSchemaRef, Result, plan_err};
use datafusion::logical_expr::planner::{PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning};
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNodeCore};
use datafusion::sql::sqlparser::ast::{self, FunctionArg, FunctionArgExpr, TableFactor};

use super::shape::Shape;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct MergeStacks {
    /// The NODES, WEIGHTS and optional SETTINGS queries.
    pub inputs: Vec<LogicalPlan>,
    pub(super) shape: Shape,
    schema: DFSchemaRef,
}

// Hash and order leave out the inputs, or this crate would compile both for every plan, expression and SQL statement.
impl Hash for MergeStacks {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.shape.hash(state);
    }
}

impl PartialOrd for MergeStacks {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        self.shape.partial_cmp(&other.shape).filter(|order| order.is_ne() || self == other)
    }
}

impl From<MergeStacks> for LogicalPlan {
    fn from(node: MergeStacks) -> LogicalPlan {
        LogicalPlan::Extension(Extension { node: Arc::new(node) })
    }
}

impl UserDefinedLogicalNodeCore for MergeStacks {
    fn name(&self) -> &str {
        "MergeStacks"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        self.inputs.iter().collect()
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("MergeStacks")
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, inputs: Vec<LogicalPlan>) -> Result<Self> {
        Ok(MergeStacks { inputs, shape: self.shape.clone(), schema: self.schema.clone() })
    }

    /// Without this override, DataFusion would do no projection pushdown anywhere below this node.
    fn necessary_children_exprs(&self, _: &[usize]) -> Option<Vec<Vec<usize>>> {
        Some(self.inputs.iter().map(|input| (0..input.schema().fields().len()).collect()).collect())
    }
}

#[derive(Debug)]
pub(crate) struct MergeStacksSyntax;

impl RelationPlanner for MergeStacksSyntax {
    fn plan_relation(&self, table: TableFactor, context: &mut dyn RelationPlannerContext) -> Result<RelationPlanning> {
        let TableFactor::Table { name, args: Some(arguments), alias, .. } = &table else {
            return Ok(RelationPlanning::Original(Box::new(table)));
        };
        let gives_nodes = match (name.to_string().as_str(), arguments.args.len()) {
            ("_fold_stacks", 3) => false,
            ("_merge_stacks", 3) => true,
            _ => return Ok(RelationPlanning::Original(Box::new(table))),
        };
        let plan_of = |argument: &FunctionArg| match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(ast::Expr::Subquery(subquery))) => context
                .plan(TableFactor::Derived { lateral: false, subquery: subquery.clone(), alias: None, sample: None }),
            _ => plan_err!("{name} takes queries in brackets"),
        };
        let inputs = arguments.args.iter().map(plan_of).collect::<Result<Vec<_>>>()?;
        let shape = Shape::of(inputs[1].schema().as_arrow(), gives_nodes)?;
        let schema = Arc::new(DFSchema::try_from(shape.schema())?);
        let plan = MergeStacks { inputs, shape, schema }.into();
        Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(plan, alias.clone()))))
    }
}
