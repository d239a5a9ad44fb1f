//! Tokenizes SQL, and rewrites the tokens that DataFusion would misread: `?` and hex numbers.

use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Span, Token, TokenWithSpan, Tokenizer};

use super::error::{Source, SqlError};

/// The tokens of a text, without spaces and comments.
pub(super) fn tokenize(source: &Source) -> Result<Vec<TokenWithSpan>, SqlError> {
    let raw = Tokenizer::new(&GenericDialect, &source.text)
        .tokenize_with_location()
        .map_err(|error| source.error(Span::new(error.location, error.location), error.message.to_lowercase()))?;
    let mut tokens = Vec::with_capacity(raw.len() / 2);
    let mut question_marks = 0;
    let mut raw = raw.into_iter().peekable();
    while let Some(TokenWithSpan { mut token, mut span }) = raw.next() {
        let mut hex_digits = None;
        match &mut token {
            Token::Whitespace(_) => continue,
            Token::SemiColon => question_marks = 0,
            Token::Placeholder(name) if name == "?" => {
                question_marks += 1;
                *name = format!("${question_marks}");
            }
            // `0xff` and `X'ff'` give the same token. The second, which is one character longer, stays binary.
            Token::HexStringLiteral(digits) if span.end.column == span.start.column + 2 + digits.len() as u64 => {
                hex_digits = Some(digits.clone());
            }
            Token::Number(zero, _) if zero == "0" => {
                let is_hex = matches!(raw.peek().map(|next| &next.token), Some(Token::Word(word)) if word.value.starts_with('X'));
                hex_digits = is_hex.then(String::new);
            }
            Token::Char('‘' | '’' | '“' | '”') => {
                return Err(source.error(span, "this is a typographic quote").advise("write text as 'text'"));
            }
            _ => {}
        }
        let Some(mut digits) = hex_digits else {
            tokens.push(TokenWithSpan { token, span });
            continue;
        };
        // The tokenizer takes the rest of `0XFF`, `0xff_ff` or `0x1g` for an alias.
        if let Some(rest) = raw.next_if(|next| matches!(next.token, Token::Word(_))) {
            digits += rest.token.to_string().trim_start_matches('X');
            span = span.union(&rest.span);
        }
        let value = u64::from_str_radix(&digits.replace('_', ""), 16)
            .map_err(|_| source.error(span, "a hex number has 1 to 16 of the digits 0-9 and a-f"))?;
        tokens.extend(unsigned(value).map(|token| TokenWithSpan { token, span }));
    }
    Ok(tokens)
}

fn unsigned(value: u64) -> [Token; 7] {
    let word = Token::make_keyword;
    let number = Token::Number(value.to_string(), false);
    [word("CAST"), Token::LParen, number, word("AS"), word("BIGINT"), word("UNSIGNED"), Token::RParen]
}
