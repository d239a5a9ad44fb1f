//! The sort keys that a session has, each as an expression over a sample or a branch.

use anyhow::Result;
use datafusion::sql::sqlparser::ast::{Expr, FunctionArg, FunctionArgExpr, FunctionArguments};
use perfql_engine::Session;
use perfql_engine::sql::rewritten;

use super::view::{Inliner, Layer, column, column_name, parse_expr};
use crate::mode::Mode;

/// The columns of `sort_keys` and `branch_keys` that are not keys.
pub const NOT_KEYS: [&str; 5] = ["profile", "seq", "event", "period", "latency"];

pub struct Definition {
    pub name: String,
    pub expr: Expr,
    /// False if the user's own view added or changed this key.
    pub is_shipped: bool,
}

impl Definition {
    /// Splits `grouped_by(value, parts...)` into its value and GROUP BY parts. Any other expression serves as both.
    pub fn value_and_parts(&self) -> (&Expr, Vec<&Expr>) {
        if let Expr::Function(call) = &self.expr
            && call.name.to_string().eq_ignore_ascii_case("grouped_by")
            && let FunctionArguments::List(list) = &call.args
        {
            let mut arguments = list.args.iter().filter_map(|argument| match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
                _ => None,
            });
            return (arguments.next().unwrap_or(&self.expr), arguments.collect());
        }
        (&self.expr, vec![&self.expr])
    }
}

pub struct Definitions {
    pub keys: Vec<Definition>,
    /// The columns of the table that the report reads.
    pub columns: Vec<String>,
    /// Maps each column of `samples` to an expression over that table.
    pub sample_columns: Layer,
}

impl Definitions {
    /// Loads the keys. `settings` override the view's constants, and `substitutes` replace columns of `samples`.
    pub async fn load(
        session: &Session,
        mode: Mode,
        settings: &[(&str, String)],
        substitutes: &[(&str, &str)],
    ) -> Result<Self> {
        let mut columns = column_names(session, "samples").await?;
        let mut sample_columns = identity(&columns);
        for (name, meaning) in &mut sample_columns {
            if let Some((_, sql)) = substitutes.iter().find(|(own, _)| own == name) {
                *meaning = parse_expr(sql)?;
            }
        }
        if mode == Mode::Branch {
            columns = column_names(session, "branches").await?;
            for (name, meaning) in &mut sample_columns {
                if columns.contains(&format!("to_{name}")) {
                    *meaning = column(&format!("to_{name}"));
                } else if name == "symbol_address" {
                    *meaning = parse_expr("coalesce(to_symbol_start, to_dso_offset, to_ip)")?;
                }
            }
        }
        let mut keys =
            of_view("sort_keys", &Inliner { session, table: "samples", columns: sample_columns.clone(), settings })?;
        if mode == Mode::Branch {
            keys.extend(of_view(
                "branch_keys",
                &Inliner { session, table: "branches", columns: identity(&columns), settings },
            )?);
        }
        Ok(Self { keys, columns, sample_columns })
    }

    pub fn get(&self, name: &str) -> Option<&Definition> {
        self.keys.iter().rfind(|key| key.name == name)
    }

    /// The columns that an expression reads, whether or not the report's table has them.
    pub fn columns_in(&self, expr: &Expr) -> Vec<String> {
        let is_known =
            |name: &String| self.columns.contains(name) || self.sample_columns.iter().any(|(own, _)| own == name);
        let mut read = Vec::new();
        rewritten(expr, &mut |expr| {
            read.extend(column_name(expr).filter(is_known));
            None
        });
        read
    }
}

async fn column_names(session: &Session, table: &str) -> Result<Vec<String>> {
    let schema = session.context().table_provider(table).await?.schema();
    Ok(schema.fields().iter().map(|field| field.name().clone()).collect())
}

fn identity(columns: &[String]) -> Layer {
    columns.iter().map(|name| (name.clone(), column(name))).collect()
}

fn of_view(view: &str, inliner: &Inliner) -> Result<Vec<Definition>> {
    let shipped = inliner.session.views().own(view).map(|_| inliner.inline(view, Some(0))).transpose()?;
    let keys = inliner.inline(view, None)?.into_iter().filter(|(name, _)| !NOT_KEYS.contains(&name.as_str()));
    let definition = |key: (String, Expr)| {
        let is_shipped = shipped.as_ref().is_none_or(|shipped| shipped.contains(&key));
        Definition { name: key.0, expr: key.1, is_shipped }
    };
    Ok(keys.map(definition).collect())
}
