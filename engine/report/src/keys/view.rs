//! Inlines a view of sort keys into one expression for each key, over the columns of the base table.
//!
//! A report cannot simply select from the view. It applies a key to callers' frames and to branches as well as to
//! samples, and it groups by a key's parts.

use anyhow::{Context, Result, anyhow, bail, ensure};
use datafusion::sql::sqlparser::ast::{
    ExcludeSelectItem, Expr, GroupByExpr, Ident, ObjectName, Query, Select, SelectItem, SetExpr, TableAlias,
    TableFactor, Value, WildcardAdditionalOptions,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use perfql_engine::Session;
use perfql_engine::sql::rewritten;

use crate::sql::{identifier, literal};

/// The columns of a view, or of a query inside it, by name.
pub type Layer = Vec<(String, Expr)>;

/// Wraps SQL text as a leaf expression that is printed unchanged.
pub fn verbatim(sql: impl Into<String>) -> Expr {
    Expr::value(Value::Placeholder(sql.into()))
}

pub fn parse_expr(sql: &str) -> Result<Expr> {
    Ok(Parser::new(&GenericDialect).try_with_sql(sql)?.parse_expr()?)
}

pub fn column(name: &str) -> Expr {
    Expr::Identifier(if identifier(name) == name { Ident::new(name) } else { Ident::with_quote('"', name) })
}

/// A name as DataFusion sees it: in lower case, unless quoted.
pub fn normalized(name: &Ident) -> String {
    if name.quote_style.is_some() { name.value.clone() } else { name.value.to_lowercase() }
}

fn last_part(name: &ObjectName) -> String {
    name.0.last().and_then(|part| part.as_ident()).map(normalized).unwrap_or_default()
}

pub struct Inliner<'a> {
    pub session: &'a Session,
    /// The view's base table. `columns` gives the expression to substitute for each of its columns.
    pub table: &'a str,
    pub columns: Layer,
    /// SQL for constants of the view, by their column names.
    pub settings: &'a [(&'a str, String)],
}

impl Inliner<'_> {
    /// Inlines the view's current definition or, for `Some(0)`, the built-in one.
    pub fn inline(&self, view: &str, position: Option<usize>) -> Result<Layer> {
        self.view(view, position).map_err(|problem| {
            anyhow!(
                "the view {view} cannot give sort keys: {problem}; write each key as an expression over {}",
                self.table
            )
        })
    }

    fn view(&self, name: &str, position: Option<usize>) -> Result<Layer> {
        if name == self.table {
            return Ok(self.columns.clone());
        }
        let source =
            self.session.views().source(name, position)?.with_context(|| format!("it reads the table {name}"))?;
        let mut layer = self.query(&source.definition.query, Vec::new(), source.position)?;
        layer.iter_mut().zip(&source.definition.columns).for_each(|((name, _), given)| *name = normalized(&given.name));
        Ok(layer)
    }

    fn query(&self, query: &Query, mut named: Vec<(String, Layer)>, position: usize) -> Result<Layer> {
        ensure!(query.limit_clause.is_none() && query.pipe_operators.is_empty(), "it leaves rows out");
        for table in query.with.iter().flat_map(|with| &with.cte_tables) {
            let layer = self.query(&table.query, named.clone(), position)?;
            named.push((normalized(&table.alias.name), renamed(layer, Some(&table.alias))));
        }
        match &*query.body {
            SetExpr::Select(select) => self.select(select, named, position),
            SetExpr::Query(inner) => self.query(inner, named, position),
            _ => bail!("it is not one SELECT"),
        }
    }

    fn select(&self, select: &Select, named: Vec<(String, Layer)>, position: usize) -> Result<Layer> {
        let is_grouped = !matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty());
        ensure!(select.selection.is_none() && select.qualify.is_none(), "it leaves rows out");
        ensure!(select.distinct.is_none() && !is_grouped, "it groups rows");
        let [from] = select.from.as_slice() else { bail!("it does not read one table") };
        ensure!(from.joins.is_empty(), "it has a join");
        let (input, alias) = match &from.relation {
            TableFactor::Table { name, alias, args: None, .. } => {
                let name = last_part(name);
                let own = named.into_iter().rfind(|(known, _)| *known == name);
                (own.map_or_else(|| self.view(&name, Some(position)), |(_, layer)| Ok(layer))?, alias)
            }
            TableFactor::Derived { subquery, alias, .. } => (self.query(subquery, named, position)?, alias),
            other => bail!("it reads {other}"),
        };
        let input = renamed(input, alias.as_ref());
        let mut layer = Layer::new();
        for item in &select.projection {
            match item {
                SelectItem::Wildcard(options) | SelectItem::QualifiedWildcard(_, options) => {
                    layer.extend(wildcard(&input, options)?)
                }
                SelectItem::ExprWithAlias { expr, alias } => {
                    let name = normalized(alias);
                    let setting =
                        self.settings.iter().find(|(known, _)| *known == name && matches!(expr, Expr::Value(_)));
                    layer.push((name, setting.map_or_else(|| over(&input, expr), |(_, sql)| Ok(verbatim(sql)))?));
                }
                SelectItem::UnnamedExpr(expr) if let Some(name) = column_name(expr) => {
                    layer.push((name, over(&input, expr)?))
                }
                other => bail!("{other} has no name"),
            }
        }
        Ok(layer)
    }
}

/// The column's name, if the expression is a plain or qualified column reference.
pub fn column_name(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Identifier(name) => Some(normalized(name)),
        Expr::CompoundIdentifier(names) => names.last().map(normalized),
        _ => None,
    }
}

fn renamed(mut layer: Layer, alias: Option<&TableAlias>) -> Layer {
    let names = alias.iter().flat_map(|alias| &alias.columns);
    layer.iter_mut().zip(names).for_each(|((name, _), given)| *name = normalized(&given.name));
    layer
}

fn wildcard(input: &Layer, options: &WildcardAdditionalOptions) -> Result<Layer> {
    let mut left_out: Vec<String> = match &options.opt_exclude {
        Some(ExcludeSelectItem::Single(name)) => vec![last_part(name)],
        Some(ExcludeSelectItem::Multiple(names)) => names.iter().map(last_part).collect(),
        None => Vec::new(),
    };
    let except =
        options.opt_except.iter().flat_map(|list| list.additional_elements.iter().chain([&list.first_element]));
    left_out.extend(except.map(normalized));
    let replaced = |(name, own): &(String, Expr)| {
        let mut replacements = options.opt_replace.iter().flat_map(|replace| &replace.items);
        let replacement = replacements.find(|item| normalized(&item.column_name) == *name);
        Ok((name.clone(), replacement.map_or_else(|| Ok(own.clone()), |item| over(input, &item.expr))?))
    };
    input.iter().filter(|(name, _)| !left_out.contains(name)).map(replaced).collect()
}

/// Replaces each column of `input` in `expr` with that column's defining expression.
fn over(input: &Layer, expr: &Expr) -> Result<Expr> {
    let mut has_subquery = false;
    let inlined = rewritten(expr, &mut |expr| match expr {
        Expr::Subquery(_) | Expr::InSubquery { .. } | Expr::Exists { .. } => {
            has_subquery = true;
            None
        }
        // sqlparser's printing of a string literal does not always round-trip, so quote it here.
        Expr::Value(value) if let Value::SingleQuotedString(text) = &value.value => Some(verbatim(literal(text))),
        _ => {
            let name = column_name(expr)?;
            let (_, meaning) = input.iter().find(|(known, _)| *known == name)?;
            let needs_no_brackets = matches!(
                meaning,
                Expr::Identifier(_) | Expr::Value(_) | Expr::Function(_) | Expr::Case { .. } | Expr::Nested(_)
            );
            Some(if needs_no_brackets { meaning.clone() } else { Expr::Nested(Box::new(meaning.clone())) })
        }
    });
    ensure!(!has_subquery, "it has a subquery");
    Ok(inlined)
}
