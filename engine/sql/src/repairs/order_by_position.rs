//! After GROUP BY, DataFusion cannot order by the position of a computed column that has no alias, such as
//! `sum(x) / 2`. It can order by the expression itself.

use datafusion::sql::sqlparser::ast::{Expr, OrderByExpr, Select, SelectItem, Value};

use crate::clauses::{has_star, is_grouped};

pub(crate) fn spell_out(select: &Select, key: &mut OrderByExpr) -> Option<()> {
    let Expr::Value(value) = &key.expr else { return None };
    let Value::Number(position, _) = &value.value else { return None };
    let items = select.projection.get(..position.parse().ok()?)?;
    let SelectItem::UnnamedExpr(expr) = items.last().filter(|_| !has_star(items))? else { return None };
    // An alias would capture a bare name in the expression.
    let aliases = select.projection.iter().filter_map(|item| match item {
        SelectItem::ExprWithAlias { alias, .. } => Some(alias.value.to_lowercase()),
        _ => None,
    });
    let text = expr.to_string().to_lowercase();
    let words = Vec::from_iter(text.split(|c: char| !c.is_alphanumeric() && c != '_'));
    let is_computed = !matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_) | Expr::Value(_));
    let is_safe = !words.contains(&"unnest") && !aliases.into_iter().any(|alias| words.contains(&alias.as_str()));
    (is_computed && is_safe && is_grouped(select)).then(|| key.expr = expr.clone())
}
