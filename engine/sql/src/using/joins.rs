//! Plans a FROM one join at a time, and keeps track of the columns that `USING` merges.

use datafusion::common::{Column, DFSchema, DFSchemaRef, Result, plan_err};
use datafusion::functions::core::expr_fn::coalesce;
use datafusion::logical_expr::planner::RelationPlannerContext;
use datafusion::logical_expr::{self as logical, LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, Ident, Join, JoinConstraint, JoinOperator, ObjectName, TableAlias, TableFactor,
    TableWithJoins,
};
use itertools::Itertools;
use parking_lot::Mutex;

use super::shown::{MERGED, Shown, spell_out};
use super::subqueries::OuterRow;
use crate::clauses::{alias_of, visit_exprs};
use crate::statement::normalized;

/// The prefix of a placeholder's name, which no user's table name contains.
const PRIVATE: char = '\0';

/// Finished plans that placeholder tables in the syntax tree refer to, so that nothing is planned twice.
#[derive(Clone, Copy)]
pub(crate) struct Placeholders<'a>(pub &'a Mutex<Vec<LogicalPlan>>);

impl Placeholders<'_> {
    pub fn find(self, name: &ObjectName) -> Option<LogicalPlan> {
        let number: usize = name.0.first()?.as_ident()?.value.strip_prefix(PRIVATE)?.parse().ok()?;
        self.0.lock().get(number).cloned()
    }

    fn count(self) -> usize {
        self.0.lock().len()
    }

    fn table(self, plan: LogicalPlan, alias: Option<TableAlias>) -> TableFactor {
        let name = Ident::new(format!("{PRIVATE}{}", self.count())).into();
        self.0.lock().push(plan);
        let (args, version, json_path, sample) = (None, None, None, None);
        let (with_hints, partitions, index_hints) = (Vec::new(), Vec::new(), Vec::new());
        TableFactor::Table {
            name,
            alias,
            args,
            with_hints,
            version,
            with_ordinality: false,
            partitions,
            json_path,
            sample,
            index_hints,
        }
    }
}

pub(super) fn constraint_of(operator: &mut JoinOperator) -> Option<&mut JoinConstraint> {
    use JoinOperator::*;
    match operator {
        Join(on) | Inner(on) | Left(on) | LeftOuter(on) | Right(on) | RightOuter(on) | FullOuter(on) => Some(on),
        LeftSemi(on) | LeftAnti(on) | RightSemi(on) | RightAnti(on) => Some(on),
        _ => None,
    }
}

/// Whether `table` may read the tables before it, and so cannot be planned alone.
fn is_lateral(table: &TableFactor) -> bool {
    matches!(
        table,
        TableFactor::Derived { lateral: true, .. }
            | TableFactor::Function { lateral: true, .. }
            | TableFactor::UNNEST { .. }
    )
}

fn cross_join(relation: TableFactor) -> Join {
    Join { relation, global: false, join_operator: JoinOperator::CrossJoin(JoinConstraint::None) }
}

fn all_shown(columns: impl IntoIterator<Item = Column>) -> Vec<Shown> {
    columns.into_iter().map(|column| Shown { column, is_merged: false }).collect()
}

/// The index of `name` among the columns of one side of a join.
fn key_in(side: &[Shown], name: &str, which: &str) -> Result<usize> {
    let named = side.iter().positions(|column| column.name() == name).collect_vec();
    match (named.iter().filter(|at| side[**at].is_merged).exactly_one(), named.as_slice()) {
        (Ok(&at), _) | (_, &[at]) => Ok(at),
        (_, []) => plan_err!(
            "the {which} side of USING has no column '{name}'\nhint: it has {}",
            side.iter().map(Shown::name).unique().join(", ")
        ),
        _ => plan_err!(
            "the {which} side of USING has several columns '{name}'\nhint: say which, as in ON a.{name} = b.{name}"
        ),
    }
}

struct Joined {
    plan: LogicalPlan,
    shown: Vec<Shown>,
}

pub(super) struct Joiner<'a> {
    pub placeholders: Placeholders<'a>,
    pub context: &'a mut dyn RelationPlannerContext,
}

impl Joiner<'_> {
    /// Replaces the tables with one placeholder. Returns the columns of `*`, and the schema of the whole FROM.
    pub fn plan_from(&mut self, from: &mut Vec<TableWithJoins>) -> Result<(Vec<Shown>, DFSchemaRef)> {
        let mut all = None;
        for chain in std::mem::take(from) {
            all = Some(self.chain(all, chain)?);
        }
        let Some(Joined { plan, shown }) = all else { return Ok((Vec::new(), DFSchema::empty().into())) };
        let schema = plan.schema().clone();
        from.push(TableWithJoins { relation: self.placeholders.table(plan, None), joins: Vec::new() });
        Ok((shown, schema))
    }

    /// Plans one comma-separated item of a FROM, and joins it to `earlier`, the items before it.
    fn chain(&mut self, mut earlier: Option<Joined>, chain: TableWithJoins) -> Result<Joined> {
        let first = match earlier.take_if(|_| is_lateral(&chain.relation)) {
            Some(earlier) => self.join(earlier, cross_join(chain.relation))?,
            None => self.table(chain.relation)?,
        };
        let own = chain.joins.into_iter().try_fold(first, |left, join| self.join(left, join))?;
        let Some(earlier) = earlier else { return Ok(own) };
        let plan = LogicalPlanBuilder::from(earlier.plan).cross_join(own.plan)?.build()?;
        Ok(Joined { plan, shown: [earlier.shown, own.shown].concat() })
    }

    fn table(&mut self, table: TableFactor) -> Result<Joined> {
        let table = match table {
            TableFactor::NestedJoin { table_with_joins, alias } => {
                let inner = self.chain(None, *table_with_joins)?;
                let Some(alias) = alias else { return Ok(inner) };
                let columns = inner.shown.into_iter().map(|it| logical::Expr::Column(it.column));
                self.placeholders.table(LogicalPlanBuilder::from(inner.plan).project(columns)?.build()?, Some(alias))
            }
            other => self.with_alias(other),
        };
        let plan = self.context.plan(table)?;
        Ok(Joined { shown: all_shown(plan.schema().columns()), plan })
    }

    /// Gives an unnamed subquery or table function an alias, so that two of them can be told apart.
    fn with_alias(&self, mut table: TableFactor) -> TableFactor {
        if let TableFactor::Derived { alias, .. }
        | TableFactor::UNNEST { alias, .. }
        | TableFactor::Table { alias, args: Some(_), .. } = &mut table
        {
            alias.get_or_insert_with(|| alias_of(Ident::new(self.new_name("_"))));
        }
        table
    }

    fn new_name(&self, prefix: &str) -> String {
        let name = format!("{prefix}{}", self.placeholders.count());
        // Names are numbered by the count of placeholders, so add an empty one to keep the next name unique.
        _ = LogicalPlanBuilder::empty(false).build().map(|nothing| self.placeholders.table(nothing, None));
        name
    }

    fn plan_join(&mut self, left: &LogicalPlan, join: Join) -> Result<LogicalPlan> {
        let both = TableWithJoins { relation: self.placeholders.table(left.clone(), None), joins: vec![join] };
        self.context.plan(TableFactor::NestedJoin { table_with_joins: Box::new(both), alias: None })
    }

    fn join(&mut self, left: Joined, mut join: Join) -> Result<Joined> {
        let mut row = OuterRow { shown: &left.shown, schema: left.plan.schema(), context: self.context };
        row.spell_out_in_subqueries(&mut join.join_operator);
        if is_lateral(&join.relation) {
            row.spell_out_in_subqueries(&mut join.relation);
        }
        let right = if is_lateral(&join.relation) {
            join.relation = self.with_alias(join.relation);
            let both = self.plan_join(&left.plan, cross_join(join.relation.clone()))?;
            all_shown(both.schema().columns().into_iter().skip(left.plan.schema().fields().len()))
        } else {
            let Joined { plan, shown } = self.table(join.relation)?;
            join.relation = self.placeholders.table(plan, None);
            shown
        };
        let keys = constraint_of(&mut join.join_operator)
            .map_or(Ok(Vec::new()), |on| as_condition(on, &left.shown, &right))?;
        let kind = join.join_operator.clone();
        let (mut plan, mut shown) = (self.plan_join(&left.plan, join)?, left.shown);
        let (mut computed, table) = (Vec::new(), self.new_name(MERGED));
        for &(at, right_at) in &keys {
            let (column, other) = (&mut shown[at].column, right[right_at].column.clone());
            match kind {
                JoinOperator::Right(_) | JoinOperator::RightOuter(_) => *column = other,
                JoinOperator::FullOuter(_) => {
                    let either = coalesce(vec![column.clone().into(), other.into()]);
                    *column = Column::new(Some(datafusion::common::TableReference::bare(table.clone())), &column.name);
                    computed.push(either.alias_qualified(column.relation.clone(), &column.name));
                }
                _ => {}
            }
            shown[at].is_merged = true;
        }
        if !computed.is_empty() {
            let columns = plan.schema().columns().into_iter().map(logical::Expr::Column);
            plan = LogicalPlanBuilder::from(plan).project(columns.chain(computed))?.build()?;
        }
        match kind {
            JoinOperator::LeftSemi(_) | JoinOperator::LeftAnti(_) => {}
            JoinOperator::RightSemi(_) | JoinOperator::RightAnti(_) => shown = right,
            _ => shown.extend(
                right.into_iter().enumerate().filter(|(at, _)| keys.iter().all(|key| key.1 != *at)).map(|it| it.1),
            ),
        }
        Ok(Joined { plan, shown })
    }
}

/// Rewrites `constraint` as an `ON` with qualified names. Returns each merged column's index on both sides.
fn as_condition(constraint: &mut JoinConstraint, left: &[Shown], right: &[Shown]) -> Result<Vec<(usize, usize)>> {
    let names: Vec<String> = match constraint {
        JoinConstraint::Using(names) => {
            names.iter().filter_map(|name| name.0.last()?.as_ident()).map(normalized).collect()
        }
        JoinConstraint::Natural => left
            .iter()
            .map(Shown::name)
            .filter(|name| right.iter().any(|it| it.name() == *name))
            .map(String::from)
            .collect(),
        JoinConstraint::On(condition) => {
            let both = [left, right].concat();
            _ = visit_exprs(condition, &mut |expr| spell_out(expr, &both, &|_| true));
            return Ok(Vec::new());
        }
        JoinConstraint::None => Vec::new(),
    };
    let keys: Vec<_> = names
        .iter()
        .unique()
        .map(|name| Ok((key_in(left, name, "left")?, key_in(right, name, "right")?)))
        .collect::<Result<_>>()?;
    let binary = |left, op, right| Expr::BinaryOp { left: Box::new(left), op, right: Box::new(right) };
    let equalities =
        keys.iter().map(|&(at, right_at)| binary(left[at].expr(), BinaryOperator::Eq, right[right_at].expr()));
    *constraint = equalities
        .reduce(|all, next| binary(all, BinaryOperator::And, next))
        .map_or(JoinConstraint::None, JoinConstraint::On);
    Ok(keys)
}
