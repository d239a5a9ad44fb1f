//! DataFusion resolves `host.pmus.type` to any table called `pmus`, whatever its schema. So where one FROM has two
//! tables of the same name, those with a schema are aliased to their full name, with a space for the dot.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, Ident, ObjectName, OrderBy, Select, SelectItem, SelectItemQualifiedWildcardKind, TableFactor,
};
use itertools::Itertools;

use crate::clauses::{alias_of, name_parts, tables_of};
use crate::statement::normalized;
use crate::walk::walk_exprs;

pub(crate) fn tell_apart(select: &mut Select, order_by: Option<&mut OrderBy>) {
    let unaliased = tables_of(&mut select.from).into_iter().filter_map(|table| match table {
        TableFactor::Table { name, alias: alias @ None, args: None, .. } => Some((name_parts(name), alias)),
        _ => None,
    });
    let tables = unaliased.collect_vec();
    let counts = tables.iter().filter_map(|(name, _)| name.last().cloned()).counts();
    let mut renamed = Vec::new();
    for (name, alias) in tables.into_iter().filter(|(name, _)| name.len() > 1 && counts[&name[name.len() - 1]] > 1) {
        *alias = Some(alias_of(Ident::with_quote('"', name.join(" "))));
        renamed.push(name);
    }
    if renamed.is_empty() {
        return;
    }
    let alias_for = |name: Vec<String>| renamed.contains(&name).then(|| Ident::with_quote('"', name.join(" ")));
    for item in &mut select.projection {
        if let SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), _) = item {
            *name = alias_for(name_parts(name)).map_or(name.clone(), ObjectName::from);
        }
    }
    let mut rename = |expr: &mut Expr| {
        if let Expr::CompoundIdentifier(names) = expr
            && let Some((column, table)) = names.split_last()
            && let Some(alias) = alias_for(table.iter().map(normalized).collect())
        {
            *names = vec![alias, column.clone()];
        }
        ControlFlow::Continue(())
    };
    _ = walk_exprs(select, &mut rename);
    _ = order_by.map(|order_by| walk_exprs(order_by, &mut rename));
}
