//! Limits on size and nesting. Syntax trees and plans are walked recursively, so a deep one could overflow the stack.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Expr, Query, Select, SetExpr, TableFactor, VisitorMut};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::error::{Extent, Source, SqlError};

/// The longest text of SQL.
pub const MAX_TEXT_BYTES: usize = 1 << 20;

/// How deep brackets may nest.
pub const MAX_BRACKETS: usize = 40;

/// How deep a statement's tree may be. Each link of a chain of operators, joins, unions or `WITH` tables is a level.
pub const MAX_DEPTH: usize = 256;

/// Keywords at which the parser backtracks and retries as a function call, doubling the work at each nesting level.
const READ_TWICE: [Keyword; 20] = {
    use Keyword::*;
    [
        ARRAY,
        CAST,
        CEIL,
        CONVERT,
        EXISTS,
        EXTRACT,
        FLOOR,
        INTERVAL,
        MAP,
        MATCH,
        NOT,
        OVERLAY,
        POSITION,
        SAFE_CAST,
        STRUCT,
        SUBSTR,
        SUBSTRING,
        TRIM,
        TRY_CAST,
        TRY_CONVERT,
    ]
};

/// The nesting limit for [`READ_TWICE`] keywords, and for subquery expressions, whose planning time also doubles.
const MAX_DOUBLINGS: usize = 10;

/// Refuses deep nesting that the parser's own recursion limit does not count.
pub(super) fn check_tokens(source: &Source, tokens: &[TokenWithSpan]) -> Result<(), SqlError> {
    let keyword = |token: &Token| if let Token::Word(word) = token { word.keyword } else { Keyword::NoKeyword };
    // For each open bracket, how many of the brackets up to it follow a `READ_TWICE` keyword.
    let mut brackets: Vec<usize> = Vec::new();
    let mut prefixes = 0;
    for pair in tokens.windows(2) {
        let before = keyword(&pair[0].token);
        match (&pair[0].token, &pair[1].token) {
            (_, Token::SemiColon) => (brackets, prefixes) = (Vec::new(), 0),
            (Token::LBracket, Token::RBracket) => prefixes += brackets.pop().map_or(0, |_| 1),
            (_, Token::LParen | Token::LBracket | Token::LBrace) => {
                brackets.push(brackets.last().unwrap_or(&0) + usize::from(READ_TWICE.contains(&before)));
            }
            (_, Token::RParen | Token::RBracket | Token::RBrace) => drop(brackets.pop()),
            (_, Token::Lt) if matches!(before, Keyword::ARRAY | Keyword::STRUCT) => prefixes += 1,
            (_, Token::Word(_)) if matches!(before, Keyword::EXPLAIN | Keyword::INTERVAL) => prefixes += 4,
            _ => {}
        }
        if brackets.len().max(prefixes) > MAX_BRACKETS || brackets.last() > Some(&MAX_DOUBLINGS) {
            return Err(too_nested(source.error(pair[1].span, "the SQL is nested too deeply")));
        }
    }
    Ok(())
}

pub(super) fn too_nested(error: SqlError) -> SqlError {
    error.advise(format!(
        "the limit is {MAX_BRACKETS} brackets, or {MAX_DOUBLINGS} casts: name the inner parts with WITH"
    ))
}

/// Runs `parse` on a stack large enough to drop the deepest tree that `tokens` tokens can make. The parser builds a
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

/// Stack use for each tree level. DataFusion grows the stack to walk a plan, but not to print, clone or locate SQL.
const FRAME_BYTES: usize = if cfg!(debug_assertions) { 40 << 10 } else { 4 << 10 };

/// Optimised builds shrink the frames that clone an expression, but hardly those that clone a query.
const FRAMES_PER_QUERY: usize = if cfg!(debug_assertions) { 1 } else { 6 };

/// Refuses a statement that is within the limits but too deep for this thread's stack, which an embedder may set small.
pub(super) fn check_stack(statement: &Extent, needed: usize) -> Result<(), SqlError> {
    // DataFusion moves to a new stack when less than this remains, so this much is always available.
    const ALWAYS_LEFT: usize = 128 << 10;
    if needed <= stacker::remaining_stack().unwrap_or(usize::MAX).max(ALWAYS_LEFT) {
        return Ok(());
    }
    let error = statement.error("the SQL is nested too deeply for this thread's stack");
    Err(error.advise(format!("run it on threads with {} MiB of stack", (needed >> 20) + 4)))
}

/// A visitor that fails at the first node deeper than [`MAX_DEPTH`].
pub(super) struct DepthCheck<'a> {
    statement: &'a Extent,
    /// The depth and the stack bytes at each ancestor of the current node.
    path: Vec<(usize, usize)>,
    stack_bytes: usize,
}

impl<'a> DepthCheck<'a> {
    pub fn new(statement: &'a Extent) -> Self {
        Self { statement, path: Vec::new(), stack_bytes: 0 }
    }

    /// The stack that planning needs for the deepest node visited.
    pub fn stack_bytes(&self) -> usize {
        self.stack_bytes
    }

    fn enter(&mut self, levels: usize, frames: usize) -> ControlFlow<SqlError> {
        let (depth, stack_bytes) = self.path.last().unwrap_or(&(0, 0));
        let (depth, stack_bytes) = (depth + levels, stack_bytes + frames * FRAME_BYTES);
        self.path.push((depth, stack_bytes));
        self.stack_bytes = self.stack_bytes.max(stack_bytes);
        if depth <= MAX_DEPTH {
            return ControlFlow::Continue(());
        }
        let advice = format!(
            "the limit is {MAX_DEPTH} chained operators, joins or unions, or {MAX_DOUBLINGS} subqueries in expressions: try IN (...), VALUES or a join"
        );
        ControlFlow::Break(self.statement.error("the SQL is nested too deeply").advise(advice))
    }

    fn leave(&mut self) -> ControlFlow<SqlError> {
        self.path.pop();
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
        let links = 1 + set_operations(&query.body);
        self.enter(links + named + query.pipe_operators.len(), links * FRAMES_PER_QUERY + 2)
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<SqlError> {
        self.leave()
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<SqlError> {
        self.enter(select.from.iter().map(|from| 1 + from.joins.len()).sum(), 0)
    }

    fn post_visit_select(&mut self, _: &mut Select) -> ControlFlow<SqlError> {
        self.leave()
    }

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<SqlError> {
        let joins =
            if let TableFactor::NestedJoin { table_with_joins, .. } = table { table_with_joins.joins.len() } else { 0 };
        self.enter(1 + joins, 0)
    }

    fn post_visit_table_factor(&mut self, _: &mut TableFactor) -> ControlFlow<SqlError> {
        self.leave()
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<SqlError> {
        let levels = match expr {
            Expr::CompoundFieldAccess { access_chain, .. } => access_chain.len(),
            Expr::Subquery(_) | Expr::InSubquery { .. } | Expr::Exists { .. } => MAX_DEPTH / MAX_DOUBLINGS - 3,
            _ => 1,
        };
        self.enter(levels, 1)
    }

    fn post_visit_expr(&mut self, _: &mut Expr) -> ControlFlow<SqlError> {
        self.leave()
    }
}
