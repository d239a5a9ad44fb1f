//! What `CREATE FUNCTION` says: a name, parameters and a query.

use datafusion::sql::sqlparser::ast::{DataType, Expr, Ident, Query};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Token;

use super::distinct_from::Regroup;
use super::error::{Extent, SqlError};
use super::limits::DepthCheck;
use super::visit_node;

#[derive(Debug)]
pub(super) struct Definition {
    pub name: Ident,
    pub parameters: Vec<Parameter>,
    pub body: Box<Query>,
}

#[derive(Debug)]
pub(super) struct Parameter {
    pub name: String,
    /// `None` is the type `ANY`: the argument is not cast.
    pub data_type: Option<DataType>,
    pub default: Option<Expr>,
}

impl Definition {
    /// Reads what follows `CREATE FUNCTION`.
    pub fn parse(parser: &mut Parser) -> Result<Self, ParserError> {
        let name = parser.parse_identifier()?;
        parser.expect_token(&Token::LParen)?;
        let parameter = |parser: &mut Parser| {
            let name = parser.parse_identifier()?.value.to_lowercase();
            let data_type = if parser.parse_keyword(Keyword::ANY) { None } else { Some(parser.parse_data_type()?) };
            let has_default = parser.parse_keyword(Keyword::DEFAULT) || parser.consume_token(&Token::Eq);
            Ok(Parameter { name, data_type, default: has_default.then(|| parser.parse_expr()).transpose()? })
        };
        let parameters = parser.parse_comma_separated0(parameter, Token::RParen)?;
        parser.expect_token(&Token::RParen)?;
        if !parser.parse_keywords(&[Keyword::RETURNS, Keyword::TABLE, Keyword::AS]) {
            return parser.expected("RETURNS TABLE AS and a query", parser.peek_token());
        }
        Ok(Self { name, parameters, body: parser.parse_query()? })
    }

    /// Checks parameter names and nesting depth. Returns the stack bytes that planning the body needs.
    pub fn check(&mut self, statement: &Extent) -> Result<usize, SqlError> {
        let mut depth = DepthCheck::new(statement);
        let mut names = std::collections::HashSet::new();
        for parameter in &mut self.parameters {
            if !names.insert(parameter.name.clone()) {
                return Err(statement.error_at(self.name.span, format!("two parameters are called {}", parameter.name)));
            }
            visit_node(&mut parameter.default, &mut depth)?;
        }
        visit_node(&mut self.body, &mut depth)?;
        visit_node(&mut self.body, &mut Regroup)?;
        Ok(depth.stack_bytes())
    }
}
