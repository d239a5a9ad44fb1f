//! Evaluates an expression once for each distinct value of the one column that it reads.
//!
//! A million samples have a few thousand symbols, so `regexp_replace(symbol, ...)` need not run a million times.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, RecordBatch, UInt32Array, new_empty_array};
use datafusion::arrow::compute::{interleave, take};
use datafusion::arrow::datatypes::{DataType, FieldRef, Schema, SchemaRef};
use datafusion::catalog::Session;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, ExprSchema, Result};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{
    BinaryExpr, ColumnarValue, Expr, ExprSchemable, LogicalPlan, Operator, ReturnFieldArgs, ScalarFunctionArgs,
    ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupOrdering;
use indexmap::IndexSet;
use itertools::Itertools;
use parking_lot::Mutex;
use perfql_sql::rewrite::{Rewrite, RewritePlan};
use rustc_hash::FxBuildHasher;

use super::profile_table;
use crate::scan::{Facets, ProfileTable, has_subquery};

/// A cache that passes this starts afresh.
const MOST_CACHED_BYTES: usize = 64 << 20;

/// Columns of text that have few distinct values.
const NAME_COLUMNS: [&str; 11] =
    ["symbol", "signature", "name", "comm", "command", "process", "dso", "dso_path", "srcfile", "srcline", "srcpath"];

/// Turns the values that a call gets into those that its expression reads.
pub(super) type Decode = Arc<dyn Fn(&ArrayRef) -> Result<ArrayRef> + Send + Sync>;

/// The column that `expr` reads, if that alone decides its value.
pub(super) fn only_column(expr: &Expr) -> Option<&Column> {
    let is_no_scalar = |part: &Expr| {
        Ok(matches!(part, Expr::AggregateFunction(_) | Expr::WindowFunction(_) | Expr::GroupingSet(_) | Expr::Alias(_)))
    };
    let column = expr.column_refs().into_iter().exactly_one().ok()?;
    let is_plain = !expr.is_volatile() && !has_subquery(expr) && !expr.exists(is_no_scalar).ok()?;
    (is_plain && !matches!(expr, Expr::Column(_))).then_some(column)
}

/// A call that gives the value of `expr`, which reads only `column`. `schema` has that column as `expr` expects it.
pub(super) fn cached(
    expr: &Expr,
    column: &Column,
    schema: &DFSchema,
    decode: Option<Decode>,
    state: &dyn Session,
) -> Result<Expr> {
    let field = schema.field_from_column(column)?.clone();
    let alone = DFSchema::new_with_metadata(vec![(column.relation.clone(), field)], Default::default())?;
    let function = OncePerValue {
        name: format!("once_per_value[{}]", expr.schema_name()),
        signature: Signature::any(1, Volatility::Immutable),
        result: expr.to_field(&alone)?.1,
        expr: state.create_physical_expr(expr.clone(), &alone)?,
        schema: alone.inner().clone(),
        decode,
        caches: Mutex::default(),
    };
    Ok(ScalarUDF::from(function).call(vec![Expr::Column(column.clone())]))
}

/// Caches the costly expressions over a name, where a plan has a row for each sample or frame.
pub(super) fn cache_by_name(plan: LogicalPlan, state: &dyn Session) -> Result<LogicalPlan> {
    let is_costly = |part: &Expr| {
        use Operator::{RegexIMatch, RegexMatch, RegexNotIMatch, RegexNotMatch};
        Ok(match part {
            Expr::ScalarFunction(_) | Expr::SimilarTo(_) => true,
            Expr::Like(like) => like.case_insensitive,
            Expr::BinaryExpr(BinaryExpr { op, .. }) => {
                matches!(op, RegexMatch | RegexIMatch | RegexNotMatch | RegexNotIMatch)
            }
            _ => false,
        })
    };
    let rewritten = plan.rewrite_up(&mut |node| {
        let (LogicalPlan::Filter(_) | LogicalPlan::Projection(_) | LogicalPlan::Aggregate(_)) = node else {
            return Ok(Transformed::no(node));
        };
        if !has_row_per_sample(node.inputs()[0])? {
            return Ok(Transformed::no(node));
        }
        let (schema, names) = (node.inputs()[0].schema().clone(), NamePreserver::new(&node));
        let is_name = |column: &&Column| {
            NAME_COLUMNS.contains(&&*column.name)
                && schema.field_from_column(column).is_ok_and(|field| *field.data_type() == DataType::Utf8View)
        };
        let mut cache = |part: Expr| match only_column(&part).filter(is_name) {
            Some(column) if part.exists(is_costly)? && !part.get_type(&schema)?.is_nested() => {
                Ok(Transformed::new(cached(&part, column, &schema, None, state)?, true, TreeNodeRecursion::Jump))
            }
            _ => Ok(Transformed::no(part)),
        };
        node.rewrite_exprs(&mut |expr| {
            if matches!(expr, Expr::GroupingSet(_)) {
                return Ok(Transformed::no(expr));
            }
            let name = names.save(&expr);
            Ok(expr.rewrite_down(&mut cache)?.update_data(|expr| name.restore(expr)))
        })
    });
    Ok(rewritten?.data)
}

fn has_row_per_sample(plan: &LogicalPlan) -> Result<bool> {
    let mut has = false;
    plan.apply(|node| {
        if let LogicalPlan::TableScan(scan) = node
            && let Some(ProfileTable { table, .. }) = profile_table(scan)
        {
            has |= match table.name() {
                "sample_totals" => scan.projection.as_ref().is_some_and(|it| table.facets(it).has(Facets::RECORD)),
                name => ["samples", "keyed_samples", "frames"].contains(&name),
            };
        }
        Ok(if matches!(node, LogicalPlan::Aggregate(_)) {
            TreeNodeRecursion::Jump
        } else {
            TreeNodeRecursion::Continue
        })
    })?;
    Ok(has)
}

struct OncePerValue {
    name: String,
    signature: Signature,
    result: FieldRef,
    expr: Arc<dyn PhysicalExpr>,
    schema: SchemaRef,
    decode: Option<Decode>,
    /// A call takes one out while it works, so that partitions never wait for one another.
    caches: Mutex<Vec<Cache>>,
}

struct Cache {
    numbers: Box<dyn GroupValues>,
    /// By a value's number: an index into `results`, and a row there.
    places: Vec<(u32, u32)>,
    results: Vec<ArrayRef>,
    result_bytes: usize,
}

impl OncePerValue {
    fn evaluate(&self, values: ArrayRef) -> Result<ArrayRef> {
        let values = self.decode.as_ref().map_or(Ok(values.clone()), |decode| decode(&values))?;
        let rows = RecordBatch::try_new(self.schema.clone(), vec![values])?;
        self.expr.evaluate(&rows)?.into_array(rows.num_rows())
    }

    fn look_up(&self, cache: &mut Cache, values: &ArrayRef) -> Result<ArrayRef> {
        let (mut numbers, mut new_rows) = (Vec::new(), Vec::new());
        cache.numbers.intern(std::slice::from_ref(values), &mut numbers)?;
        const NEW: (u32, u32) = (u32::MAX, 0);
        cache.places.resize(cache.numbers.len(), NEW);
        for (row, &number) in (0..).zip(&numbers) {
            if cache.places[number] == NEW {
                cache.places[number] = (cache.results.len() as u32, new_rows.len() as u32);
                new_rows.push(row);
            }
        }
        if !new_rows.is_empty() {
            let results = self.evaluate(take(values, &UInt32Array::from(new_rows), None)?)?;
            cache.result_bytes += results.get_array_memory_size();
            cache.results.push(results);
        }
        // `interleave` spends time on each array that it is given, so it gets only those that are needed.
        let mut needed = IndexSet::with_hasher(FxBuildHasher);
        let places = numbers.iter().map(|&number| cache.places[number]);
        let places = places.map(|(array, row)| (needed.insert_full(array).0, row as usize)).collect_vec();
        Ok(interleave(&needed.iter().map(|&array| cache.results[array as usize].as_ref()).collect_vec(), &places)?)
    }
}

impl ScalarUDFImpl for OncePerValue {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.result.data_type().clone())
    }

    fn return_field_from_args(&self, _: ReturnFieldArgs) -> Result<FieldRef> {
        Ok(self.result.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let values = call.args[0].to_array(call.number_rows)?;
        if values.is_empty() {
            return Ok(new_empty_array(self.result.data_type()).into());
        }
        let known = self.caches.lock().pop();
        let mut cache = match known {
            Some(cache) => cache,
            None => {
                let field = call.arg_fields[0].as_ref().clone().with_nullable(true);
                let numbers = new_group_values(Arc::new(Schema::new(vec![field])), &GroupOrdering::None)?;
                Cache { numbers, places: Vec::new(), results: Vec::new(), result_bytes: 0 }
            }
        };
        let results = self.look_up(&mut cache, &values)?;
        if cache.numbers.size() + cache.result_bytes < MOST_CACHED_BYTES {
            self.caches.lock().push(cache);
        }
        Ok(results.into())
    }
}

impl fmt::Debug for OncePerValue {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.name)
    }
}

impl PartialEq for OncePerValue {
    fn eq(&self, other: &Self) -> bool {
        *self.expr == *other.expr && self.decode.is_some() == other.decode.is_some()
    }
}

impl Eq for OncePerValue {}

impl Hash for OncePerValue {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.expr.hash(state);
    }
}
