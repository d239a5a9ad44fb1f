//! Carries `samples.stack` and `call_stack` through a plan as an integer, and makes the list as late as it can.
//!
//! ```text
//! Sort       n DESC, stack; 10 rows             Projection   stack_of(key) AS stack
//!   Aggregate  stack; count(*)            ->      Sort       n DESC, stack_rank(key); 10 rows
//!     samples    stack                              Aggregate  key; count(*)
//!                                                     keyed_samples  _stack_key
//! ```
//!
//! A key is a hash of the names, so two keys are equal where the lists are, also across profiles. Any other expression
//! over a stack alone is evaluated once for each distinct key. A column keeps its name, and is known to be a key by its
//! type, which has changed.

mod lists;

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::catalog::Session;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, DFSchemaRef, Result};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    BinaryExpr, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Operator, Projection, SortExpr, TableScan,
};
use itertools::Itertools;
use lists::StackLists;
use perfql_sql::rewrite::{Rewrite, RewritePlan};

use super::once_per_value::{cached, only_column};
use super::profile_table;
use crate::profile::KEPT_OPEN;
use crate::tables::{KEYED_SAMPLES, STACK_KEYS};

pub(super) fn carry_as_keys(plan: LogicalPlan, state: &dyn Session, has_workers: bool) -> Result<LogicalPlan> {
    let (mut profiles, mut columns) = (None, Vec::new());
    plan.apply_with_subqueries(|node| {
        if let LogicalPlan::TableScan(scan) = node
            && let Some(samples) = profile_table(scan).filter(|it| it.table.name() == "samples")
        {
            profiles = Some(samples.profiles());
            columns.extend(
                (0..STACK_KEYS.len())
                    .filter(|&at| scan.projected_schema.has_column_with_unqualified_name(STACK_KEYS[at].0)),
            );
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    let Some(profiles) = profiles.filter(|_| !columns.is_empty()) else { return Ok(plan) };
    // Making a list needs the profile open, and in this process.
    let can_make_lists = !has_workers && profiles.len() <= KEPT_OPEN;
    let lists = Arc::new(StackLists::new(profiles, columns.into_iter().unique().map(|at| STACK_KEYS[at].1)));
    let mut rewriter =
        Rewriter { state, lists, keys: Vec::new(), schema: DFSchema::empty(), gains: false, makes_lists: false };
    let input_schemas = std::cell::RefCell::new(Vec::new());
    let keyed = plan.clone().rewrite_down_up(
        &mut |node| {
            input_schemas
                .borrow_mut()
                .push(node.inputs().into_iter().map(|input| input.schema().clone()).collect_vec());
            Ok(Transformed::no(node))
        },
        &mut |node| rewriter.node(node, input_schemas.borrow_mut().pop().unwrap_or_default()),
    )?;
    let keyed = rewriter.with_lists(keyed.data, plan.schema())?;
    Ok(if rewriter.gains && (can_make_lists || !rewriter.makes_lists) { keyed } else { plan })
}

/// The columns of `plan` whose type is no longer that in `before`.
fn keys_of(plan: &LogicalPlan, before: &DFSchema) -> Vec<Column> {
    let fields = plan.schema().iter().zip(before.fields());
    let changed =
        fields.filter(|((_, now), before)| *now.data_type() == DataType::Int64 && before.data_type().is_nested());
    changed.map(|(now, _)| Column::from(now)).collect()
}

fn keyed_scan(scan: &TableScan) -> Result<Option<LogicalPlan>> {
    let key_of = |name: &str| STACK_KEYS.iter().find(|(list, ..)| *list == name).map(|(.., key)| *key);
    let names = scan.projected_schema.fields().iter().map(|field| field.name().as_str()).collect_vec();
    let Some(samples) =
        profile_table(scan).filter(|it| it.table.name() == "samples" && names.iter().any(|it| key_of(it).is_some()))
    else {
        return Ok(None);
    };
    let read = names.iter().map(|name| key_of(name).unwrap_or(name)).collect_vec();
    let projection = read.iter().map(|name| KEYED_SAMPLES.schema().index_of(name)).try_collect()?;
    let (table, source) = (&scan.table_name, provider_as_source(Arc::new(samples.with_table(&KEYED_SAMPLES))));
    let keyed = LogicalPlanBuilder::scan_with_filters_fetch(
        table.clone(),
        source,
        Some(projection),
        scan.filters.clone(),
        scan.fetch,
    )?;
    let renamed =
        read.iter().zip(&names).map(|(read, name)| match Expr::Column(Column::new(Some(table.clone()), *read)) {
            column if read == name => column,
            column => column.alias_qualified(Some(table.clone()), *name),
        });
    Ok(Some(LogicalPlan::Projection(Projection::try_new(renamed.collect(), Arc::new(keyed.build()?))?)))
}

struct Rewriter<'a> {
    state: &'a dyn Session,
    lists: Arc<StackLists>,
    /// Of the current node's inputs: the keys, and the schema from before there were any.
    keys: Vec<Column>,
    schema: DFSchema,
    /// Whether anything is compared, grouped or cached by key.
    gains: bool,
    makes_lists: bool,
}

impl Rewriter<'_> {
    fn node(&mut self, mut node: LogicalPlan, before: Vec<DFSchemaRef>) -> Result<Transformed<LogicalPlan>> {
        if let LogicalPlan::TableScan(scan) = &node {
            return Ok(keyed_scan(scan)?.map_or(Transformed::no(node), Transformed::yes));
        }
        self.keys = node.inputs().into_iter().zip(&before).flat_map(|(input, before)| keys_of(input, before)).collect();
        if self.keys.is_empty() {
            return Ok(Transformed::no(node));
        }
        self.schema = DFSchema::empty();
        before.iter().for_each(|schema| self.schema.merge(schema));
        let is_unambiguous =
            merge_schema(&node.inputs()).fields().len() == before.iter().map(|it| it.fields().len()).sum::<usize>();
        let names = NamePreserver::new(&node);
        let each = |exprs: &mut [Expr], this: &mut Self, rewrite: fn(&mut Self, Expr) -> Result<Expr>| -> Result<()> {
            for expr in exprs {
                *expr = names.save(expr).restore(rewrite(this, expr.clone())?);
            }
            Ok(())
        };
        match &mut node {
            LogicalPlan::Projection(projection) => each(&mut projection.expr, self, Self::passed_on)?,
            LogicalPlan::Filter(filter) => filter.predicate = self.value(filter.predicate.clone())?,
            LogicalPlan::Aggregate(aggregate)
                if !aggregate.group_expr.iter().any(|it| matches!(it, Expr::GroupingSet(_))) =>
            {
                each(&mut aggregate.group_expr, self, Self::compared)?;
                each(&mut aggregate.aggr_expr, self, Self::call)?;
            }
            LogicalPlan::Window(window) => each(&mut window.window_expr, self, Self::call)?,
            LogicalPlan::Sort(sort) => self.order(&mut sort.expr)?,
            LogicalPlan::Join(join) if is_unambiguous => {
                for (left, right) in &mut join.on {
                    let rewrite = if self.is_key(left) && self.is_key(right) { Self::compared } else { Self::value };
                    (*left, *right) = (rewrite(self, left.clone())?, rewrite(self, right.clone())?);
                }
                join.filter = join.filter.take().map(|filter| self.value(filter)).transpose()?;
            }
            LogicalPlan::SubqueryAlias(_) | LogicalPlan::Limit(_) => {}
            _ => {
                let mut before = before.iter();
                return node.rewrite_children(&mut |input| match before.next() {
                    Some(before) => self.with_lists(input, before).map(Transformed::yes),
                    None => Ok(Transformed::no(input)),
                });
            }
        }
        node.recompute_schema().map(Transformed::yes)
    }

    /// Turns the keys that `plan` gives back into lists.
    fn with_lists(&mut self, plan: LogicalPlan, before: &DFSchema) -> Result<LogicalPlan> {
        let keys = keys_of(&plan, before);
        if keys.is_empty() {
            return Ok(plan);
        }
        self.makes_lists = true;
        let restored = |column: Column| match keys.contains(&column) {
            true => self.lists.list_of(column.clone().into()).alias_qualified(column.relation, column.name),
            false => column.into(),
        };
        let columns = plan.schema().columns().into_iter().map(restored).collect();
        Ok(LogicalPlan::Projection(Projection::try_new(columns, Arc::new(plan))?))
    }

    fn is_key(&self, expr: &Expr) -> bool {
        match expr {
            Expr::Alias(alias) => self.is_key(&alias.expr),
            Expr::Column(column) => {
                self.keys.iter().any(|key| key.name == column.name && (column.relation.is_none() || key == column))
            }
            _ => false,
        }
    }

    /// An expression whose value is only handed on, so that a key will do.
    fn passed_on(&mut self, expr: Expr) -> Result<Expr> {
        if self.is_key(&expr) { Ok(expr) } else { self.value(expr) }
    }

    /// An expression whose value is only tested for equality.
    fn compared(&mut self, expr: Expr) -> Result<Expr> {
        self.gains |= self.is_key(&expr);
        self.passed_on(expr)
    }

    fn order(&mut self, order: &mut [SortExpr]) -> Result<()> {
        for SortExpr { expr, .. } in order {
            // A sort copies every column, so it gains even if it is not by a stack.
            self.gains = true;
            *expr = match self.lists.rank_of(expr.clone()).filter(|_| self.is_key(expr)) {
                Some(rank) => {
                    self.makes_lists = true;
                    rank
                }
                None => self.value(expr.clone())?,
            };
        }
        Ok(())
    }

    /// A call of an aggregate or window function. Some only count their argument or pick one of its values.
    fn call(&mut self, expr: Expr) -> Result<Expr> {
        let mut expr = expr.unalias_nested().data;
        let (name, arguments, filter, partition_by, order_by) = match &mut expr {
            Expr::AggregateFunction(call) => (
                call.func.name(),
                &mut call.params.args,
                &mut call.params.filter,
                &mut [][..],
                &mut call.params.order_by,
            ),
            Expr::WindowFunction(call) => {
                let call = &mut **call;
                let params = &mut call.params;
                (
                    call.fun.name(),
                    &mut params.args,
                    &mut params.filter,
                    &mut params.partition_by[..],
                    &mut params.order_by,
                )
            }
            _ => return self.value(expr),
        };
        let takes_key = ["count", "first_value", "last_value", "nth_value", "any_value", "lag", "lead"].contains(&name);
        let is_first_a_key = takes_key && arguments.len() <= 2;
        for (at, argument) in arguments.iter_mut().enumerate() {
            *argument = if at == 0 && is_first_a_key {
                self.compared(argument.clone())?
            } else {
                self.value(argument.clone())?
            };
        }
        for part in partition_by {
            *part = self.compared(part.clone())?;
        }
        *filter = filter.take().map(|filter| self.value(*filter).map(Box::new)).transpose()?;
        self.order(order_by)?;
        Ok(expr)
    }

    /// What stands for `array_has(stack, 'name')`.
    fn name_search(&self, expr: &Expr) -> Option<Expr> {
        let Expr::ScalarFunction(call) = expr else { return None };
        let [stack, Expr::Literal(name, _)] = &call.args[..] else { return None };
        let name = name.try_as_str()?.filter(|_| call.name() == "array_has" && self.is_key(stack))?;
        self.lists.has_name(stack.clone(), name)
    }

    /// An expression that must keep its value.
    fn value(&mut self, expr: Expr) -> Result<Expr> {
        use Operator::{Eq, IsDistinctFrom, IsNotDistinctFrom, NotEq};
        let rewritten = expr.rewrite_down(&mut |part| {
            let key = only_column(&part).filter(|column| self.is_key(&Expr::Column((*column).clone())));
            let (new, gains, makes_lists) = match (&part, key) {
                (Expr::IsNull(inner) | Expr::IsNotNull(inner), _) if self.is_key(inner) => (part, true, false),
                (
                    Expr::BinaryExpr(BinaryExpr { left, op: Eq | NotEq | IsDistinctFrom | IsNotDistinctFrom, right }),
                    _,
                ) if self.is_key(left) && self.is_key(right) => (part, true, false),
                (_, Some(_)) if let Some(search) = self.name_search(&part) => (search, true, true),
                (_, Some(_)) if part.exists(|inner| Ok(self.name_search(inner).is_some()))? => {
                    return Ok(Transformed::no(part));
                }
                (_, Some(key)) if !part.get_type(&self.schema)?.is_nested() => {
                    let lists = self.lists.clone();
                    (
                        cached(&part, key, &self.schema, Some(Arc::new(move |keys| lists.lists(keys))), self.state)?,
                        true,
                        true,
                    )
                }
                (Expr::Column(_), _) if self.is_key(&part) => (self.lists.list_of(part), false, true),
                _ => return Ok(Transformed::no(part)),
            };
            (self.gains, self.makes_lists) = (self.gains | gains, self.makes_lists | makes_lists);
            Ok(Transformed::new(new, true, TreeNodeRecursion::Jump))
        });
        Ok(rewritten?.data)
    }
}
