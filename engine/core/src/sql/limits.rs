//! Limits on size and nesting. Syntax trees and plans are walked by recursion, so their depth is stack space.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Expr, Query, Select, SetExpr, TableFactor, VisitorMut};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::error::{Source, SqlError};
use super::statement::Statement;

/// The longest text of SQL.
pub const MAX_TEXT_BYTES: usize = 4 << 20;

/// How deep brackets may nest.
pub const MAX_BRACKETS: usize = 40;

/// How deep a statement's tree may be. Each link of a chain of operators, joins, unions or `WITH` tables is a level.
pub const MAX_DEPTH: usize = 256;

/// Refuses what the parser would recurse on without counting.
pub(super) fn check_tokens(source: &Source, tokens: &[TokenWithSpan]) -> Result<(), SqlError> {
    let keyword = |token: &Token| if let Token::Word(word) = token { word.keyword } else { Keyword::NoKeyword };
    let (mut brackets, mut prefixes) = (0usize, 0usize);
    for pair in tokens.windows(2) {
        match (&pair[0].token, &pair[1].token) {
            (Token::SemiColon, _) => (brackets, prefixes) = (0, 0),
            (Token::RBracket, Token::LBracket) => (brackets, prefixes) = (brackets.saturating_sub(1), prefixes + 1),
            (Token::LParen | Token::LBracket | Token::LBrace, _) => brackets += 1,
            (Token::RParen | Token::RBracket | Token::RBrace, _) => brackets = brackets.saturating_sub(1),
            (first, Token::Lt) if matches!(keyword(first), Keyword::ARRAY | Keyword::STRUCT) => prefixes += 1,
            (first, Token::Word(_)) if matches!(keyword(first), Keyword::EXPLAIN | Keyword::INTERVAL) => prefixes += 1,
            _ => {}
        }
        if brackets.max(prefixes) > MAX_BRACKETS {
            return Err(too_nested(source.error(pair[0].span, "the SQL is nested too deeply")));
        }
    }
    Ok(())
}

pub(super) fn too_nested(error: SqlError) -> SqlError {
    error.advise(format!("the limit is {MAX_BRACKETS} levels: give the inner parts names with WITH or CREATE VIEW"))
}

/// Runs `parse` where there is room to drop the deepest tree that so many tokens can make: the parser builds a
/// chain like `1+1+1` in a loop, so its depth is known only afterwards.
pub(super) fn with_room_for<T: Send>(tokens: usize, parse: impl FnOnce() -> T + Send) -> std::io::Result<T> {
    const FITS_ANY_STACK: usize = 2000;
    if tokens <= FITS_ANY_STACK {
        return Ok(parse());
    }
    let roomy = std::thread::Builder::new().stack_size((16 << 20) + tokens * 256);
    std::thread::scope(|scope| {
        Ok(roomy.spawn_scoped(scope, parse)?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

/// Stops at the first place that is deeper than [`MAX_DEPTH`].
pub(super) struct DepthCheck<'a> {
    statement: &'a Statement,
    depths: Vec<usize>,
}

impl<'a> DepthCheck<'a> {
    pub fn new(statement: &'a Statement) -> Self {
        Self { statement, depths: Vec::new() }
    }

    fn enter(&mut self, levels: usize) -> ControlFlow<SqlError> {
        let depth = self.depths.last().unwrap_or(&0) + levels;
        self.depths.push(depth);
        if depth <= MAX_DEPTH {
            return ControlFlow::Continue(());
        }
        let advice = format!("the limit is {MAX_DEPTH} chained operators, joins or unions: try IN (...) or VALUES");
        ControlFlow::Break(self.statement.error("the SQL is nested too deeply").advise(advice))
    }

    fn leave(&mut self) -> ControlFlow<SqlError> {
        self.depths.pop();
        ControlFlow::Continue(())
    }
}

fn set_operations(body: &SetExpr) -> usize {
    let (mut count, mut pending) = (0, vec![body]);
    while let Some(next) = pending.pop() {
        if let SetExpr::SetOperation { left, right, .. } = next {
            count += 1;
            pending.extend([&**left, &**right]);
        }
    }
    count
}

impl VisitorMut for DepthCheck<'_> {
    type Break = SqlError;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<SqlError> {
        let named = query.with.as_ref().map_or(0, |with| with.cte_tables.len());
        self.enter(1 + named + query.pipe_operators.len() + set_operations(&query.body))
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<SqlError> {
        self.leave()
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<SqlError> {
        self.enter(select.from.iter().map(|from| 1 + from.joins.len()).sum())
    }

    fn post_visit_select(&mut self, _: &mut Select) -> ControlFlow<SqlError> {
        self.leave()
    }

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<SqlError> {
        let joins =
            if let TableFactor::NestedJoin { table_with_joins, .. } = table { table_with_joins.joins.len() } else { 0 };
        self.enter(1 + joins)
    }

    fn post_visit_table_factor(&mut self, _: &mut TableFactor) -> ControlFlow<SqlError> {
        self.leave()
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<SqlError> {
        self.enter(if let Expr::CompoundFieldAccess { access_chain, .. } = expr { access_chain.len() } else { 1 })
    }

    fn post_visit_expr(&mut self, _: &mut Expr) -> ControlFlow<SqlError> {
        self.leave()
    }
}
