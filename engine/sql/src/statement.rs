//! Statements, and the parser that cuts a text into them.

use std::sync::Arc;

use datafusion::error::DataFusionError;
use datafusion::sql::parser::{CopyToSource, DFParserBuilder, Statement as Tree};
use datafusion::sql::sqlparser::ast::{self, Ident, VisitorMut};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::{Location, Span, Token, TokenWithSpan};
use encoding_rs::UTF_8;

use super::advice::foreign_form;
use super::definition::Definition;
use super::distinct_from::Regroup;
use super::error::{Extent, Source, SqlError};
use super::limits::{self, DepthCheck, MAX_BRACKETS, MAX_TEXT_BYTES};
use super::tokens::tokenize;
use super::visit_node;

/// One parsed statement, with its file and source span. Cloning is cheap.
#[derive(Clone, Debug)]
pub struct Statement {
    pub(super) extent: Extent,
    parameter_names: Arc<[String]>,
    stack_bytes: usize,
    body: Option<Arc<Body>>,
}

/// `COPY query TO 'path' STORED AS format`.
#[derive(Debug)]
pub struct CopyTo {
    pub query: Statement,
    pub path: String,
    pub stored_as: Option<String>,
}

#[derive(Debug)]
pub(super) enum Body {
    Sql(Tree),
    CreateFunction { definition: Arc<Definition>, or_replace: bool },
    DropFunction { name: Ident, if_exists: bool },
}

/// Parses any number of statements. `file` is the name that errors show.
pub fn parse(text: &str, file: Option<&str>) -> Result<Vec<Statement>, SqlError> {
    parse_part(text, file, 0)
}

/// As [`parse`], for a text that starts `lines_before` lines into its file.
pub fn parse_part(text: &str, file: Option<&str>, lines_before: u64) -> Result<Vec<Statement>, SqlError> {
    let file = file.map(String::from);
    if text.len() > MAX_TEXT_BYTES {
        let message = format!("the SQL is {} bytes long, and the limit is {MAX_TEXT_BYTES}", text.len());
        return Err(Source { file, text: String::new(), lines_before }.error(Span::empty(), message));
    }
    let source = Arc::new(Source { file, text: UTF_8.decode(text.as_bytes()).0.replace("\r\n", "\n"), lines_before });
    let tokens = tokenize(&source)?;
    limits::check_tokens(&source, &tokens)?;
    let statements = || tokens.split(|token| token.token == Token::SemiColon).filter(|tokens| !tokens.is_empty());
    let longest = statements().map(<[_]>::len).max().unwrap_or(0);
    limits::with_room_for(longest, || statements().map(|tokens| Statement::parse(&source, tokens)).collect())
        .map_err(|error| source.error(Span::empty(), format!("cannot parse SQL this long: {error}")))?
}

impl Statement {
    pub fn file(&self) -> Option<&str> {
        self.extent.source.file.as_deref()
    }

    /// The line on which the statement starts, counted from 1.
    pub fn line(&self) -> u64 {
        self.extent.source.lines_before + self.extent.span.start.line
    }

    /// The names of the statement's `$name` and `$1` parameters, sorted, without the `$`. Each `?` has a number.
    pub fn parameter_names(&self) -> &[String] {
        &self.parameter_names
    }

    /// DataFusion's syntax tree, before any rewriting. `CREATE FUNCTION` and `DROP FUNCTION` have none.
    pub fn tree(&self) -> Option<&Tree> {
        if let Body::Sql(tree) = self.body() { Some(tree) } else { None }
    }

    /// Whether the statement is run for its rows: a query, `EXECUTE`, `EXPLAIN`, `DESCRIBE` or `SHOW`.
    pub fn gives_rows(&self) -> bool {
        match self.tree() {
            Some(Tree::Explain(_)) => true,
            Some(Tree::Statement(it)) => Self::is_reading(it) || matches!(**it, ast::Statement::Execute { .. }),
            _ => false,
        }
    }

    /// Whether a parsed statement is a query, `DESCRIBE` or `SHOW`. A server runs only these, and `EXPLAIN` of them.
    pub fn is_reading(statement: &ast::Statement) -> bool {
        use ast::Statement::{ExplainTable, Query, ShowColumns, ShowCreate, ShowFunctions, ShowTables, ShowVariable};
        matches!(
            statement,
            Query(_)
                | ExplainTable { .. }
                | ShowColumns { .. }
                | ShowCreate { .. }
                | ShowFunctions { .. }
                | ShowTables { .. }
                | ShowVariable { .. }
        )
    }

    /// The parts of a `COPY ... TO`, which the caller carries out, since the engine writes no files.
    pub fn copy_to(&self) -> Result<Option<CopyTo>, SqlError> {
        let Some(Tree::CopyTo(copy)) = self.tree() else { return Ok(None) };
        if !copy.partitioned_by.is_empty() || !copy.options.is_empty() {
            let error = self.error("COPY takes no OPTIONS and no PARTITIONED BY");
            return Err(error.advise("write one file with each COPY; its ending or STORED AS gives the format"));
        }
        let query = match &copy.source {
            CopyToSource::Relation(name) => parse(&format!("SELECT * FROM {name}"), None)?.remove(0),
            CopyToSource::Query(query) => {
                let tree = Tree::Statement(Box::new(ast::Statement::Query(query.clone())));
                Statement { body: Some(Arc::new(Body::Sql(tree))), ..self.clone() }
            }
        };
        Ok(Some(CopyTo { query, path: copy.target.clone(), stored_as: copy.stored_as.clone() }))
    }

    /// The statement as it was written, without its semicolon.
    pub fn text(&self) -> &str {
        let text = &self.extent.source.text;
        let offset = |at: Location| {
            let line: usize = text.split_inclusive('\n').take(at.line as usize - 1).map(str::len).sum();
            line + text[line..].chars().take(at.column as usize - 1).map(char::len_utf8).sum::<usize>()
        };
        &text[offset(self.extent.span.start)..offset(self.extent.span.end)]
    }

    /// The `--` comment lines just above the statement, with their dashes.
    pub fn comment(&self) -> String {
        let above: Vec<&str> =
            self.extent.source.text.lines().take(self.extent.span.start.line as usize - 1).map(str::trim).collect();
        let first = above.iter().rposition(|line| !line.starts_with("--")).map_or(0, |other| other + 1);
        above[first..].join("\n")
    }

    /// An error that points at the start of the statement.
    pub fn error(&self, message: impl Into<String>) -> SqlError {
        self.extent.error(message)
    }

    pub(super) fn error_at(&self, span: Span, message: impl Into<String>) -> SqlError {
        self.extent.error_at(span, message)
    }

    /// An error at the first word or string literal that equals `word`, or else at the start of the statement.
    pub(super) fn error_at_word(&self, word: &str, message: String) -> SqlError {
        let is_it = |token: &TokenWithSpan| match &token.token {
            Token::Word(own) => own.value.eq_ignore_ascii_case(word),
            Token::SingleQuotedString(text) => text == word,
            _ => false,
        };
        self.error_at(self.tokens().into_iter().find(is_it).map_or(Span::empty(), |token| token.span), message)
    }

    /// An error for any unsupported syntax of another engine in the statement: the likeliest reason why it failed.
    pub(super) fn foreign_form_error(&self) -> Option<SqlError> {
        foreign_form(&self.tokens())
            .map(|(span, name, advice)| self.error_at(span, format!("{name} is not supported")).advise(advice))
    }

    pub(super) fn stack_bytes(&self) -> usize {
        self.stack_bytes
    }

    pub(super) fn body(&self) -> &Body {
        self.body.as_ref().expect("set when parsing ends")
    }

    /// Tokenizes the statement again. Only errors need the tokens, so they are not stored.
    pub(super) fn tokens(&self) -> Vec<TokenWithSpan> {
        let mut tokens = tokenize(&self.extent.source).unwrap_or_default();
        tokens.retain(|token| self.extent.span.start <= token.span.start && token.span.end <= self.extent.span.end);
        tokens
    }

    fn parse(source: &Arc<Source>, tokens: &[TokenWithSpan]) -> Result<Self, SqlError> {
        let mut names: Vec<String> = tokens
            .iter()
            .filter_map(|token| if let Token::Placeholder(name) = &token.token { name.get(1..) } else { None })
            .map(str::to_lowercase)
            .collect();
        names.sort_unstable();
        names.dedup();
        let span = Span::new(tokens[0].span.start, tokens[tokens.len() - 1].span.end);
        let mut statement = Self {
            extent: Extent { source: source.clone(), span },
            parameter_names: names.into(),
            stack_bytes: 0,
            body: None,
        };
        let mut body = parse_body(tokens).map_err(|error| {
            statement.foreign_form_error().unwrap_or_else(|| statement.syntax_error(&error, tokens))
        })?;
        match &mut body {
            Body::Sql(tree) => {
                let mut depth = DepthCheck::new(&statement.extent);
                visit(tree, &mut depth)?;
                statement.stack_bytes = depth.stack_bytes();
                visit(tree, &mut Regroup)?;
            }
            Body::CreateFunction { definition, .. } => {
                let definition = Arc::get_mut(definition).expect("just made");
                statement.stack_bytes = definition.check(&statement.extent)?;
            }
            Body::DropFunction { .. } => {}
        }
        statement.body = Some(Arc::new(body));
        Ok(statement)
    }

    /// The parser reports an error's location only as text at the end of its message, so it is read back from there.
    fn syntax_error(&self, error: &DataFusionError, tokens: &[TokenWithSpan]) -> SqlError {
        let text = match error.find_root() {
            DataFusionError::SQL(error, _) => match &**error {
                ParserError::ParserError(text) | ParserError::TokenizerError(text) => text.clone(),
                ParserError::RecursionLimitExceeded => {
                    return limits::too_nested(self.error("the SQL is nested too deeply"));
                }
            },
            other => other.message().into_owned(),
        };
        let (message, place) = text.rsplit_once(" at Line: ").unwrap_or((&text, ""));
        let start = place
            .split_once(", Column: ")
            .and_then(|(line, column)| Some(Location::new(line.parse().ok()?, column.parse().ok()?)));
        let message = message.replacen("Expected: ", "expected ", 1).replacen("found: ", "found ", 1);
        let message = format!("syntax error: {}", message.replace("found EOF", "found the end"));
        match tokens.iter().find(|token| Some(token.span.start) == start) {
            Some(token) => self.error_at(token.span, message),
            None if text.ends_with("EOF") => {
                self.error_at(Span::new(self.extent.span.end, self.extent.span.end), message)
            }
            None => self.error(message),
        }
    }
}

fn parse_body(tokens: &[TokenWithSpan]) -> Result<Body, DataFusionError> {
    use Keyword::{CREATE, DROP, EXISTS, FUNCTION, IF, OR, REPLACE};
    // Each subquery uses two levels of the parser's recursion limit.
    let mut outer = DFParserBuilder::new(tokens.to_vec()).with_recursion_limit(2 * MAX_BRACKETS + 10).build()?;
    let or_replace = outer.parser.parse_keywords(&[CREATE, OR, REPLACE, FUNCTION]);
    let body = if or_replace || outer.parser.parse_keywords(&[CREATE, FUNCTION]) {
        Body::CreateFunction { definition: Arc::new(Definition::parse(&mut outer.parser)?), or_replace }
    } else if outer.parser.parse_keywords(&[DROP, FUNCTION]) {
        let if_exists = outer.parser.parse_keywords(&[IF, EXISTS]);
        Body::DropFunction { name: outer.parser.parse_identifier()?, if_exists }
    } else {
        Body::Sql(outer.parse_statement()?)
    };
    match outer.parser.peek_token() {
        end if end.token == Token::EOF => Ok(body),
        extra => Ok(outer.parser.expected("the end of the statement", extra)?),
    }
}

/// Runs `visitor` over a statement, including the kinds that DataFusion adds to sqlparser's.
pub(super) fn visit(tree: &mut Tree, visitor: &mut dyn VisitorMut<Break = SqlError>) -> Result<(), SqlError> {
    match tree {
        Tree::Statement(statement) => visit_node(statement, visitor),
        Tree::Explain(explain) => visit(&mut explain.statement, visitor),
        Tree::CopyTo(copy) => match &mut copy.source {
            CopyToSource::Query(query) => visit_node(query, visitor),
            CopyToSource::Relation(_) => Ok(()),
        },
        Tree::CreateExternalTable(table) => {
            visit_node(&mut table.columns, visitor)?;
            visit_node(&mut table.constraints, visitor)?;
            visit_node(&mut table.order_exprs, visitor)
        }
        Tree::Reset(_) => Ok(()),
    }
}

/// A name as DataFusion sees it: in lower case, unless quoted.
pub(super) fn normalized(name: &Ident) -> String {
    if name.quote_style.is_some() { name.value.clone() } else { name.value.to_lowercase() }
}
