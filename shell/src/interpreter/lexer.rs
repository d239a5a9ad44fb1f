//! A forgiving lexer that splits scripts at dot commands, and reads SQL that is still being typed.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Space,
    Comment,
    Word,
    Number,
    Text,
    QuotedName,
    Parameter,
    Semicolon,
    /// A line that starts with a dot, between statements.
    Command,
    Other,
}

pub fn is_word_char(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// Splits all of `text` into tokens. An unclosed quote or comment runs to the end.
pub fn lex(text: &str) -> impl Iterator<Item = (Kind, &str)> {
    let (mut rest, mut is_between_statements) = (text, true);
    std::iter::from_fn(move || {
        let first = rest.chars().next()?;
        let through = |skip: usize, end: &str| rest[skip..].find(end).map_or(rest.len(), |at| skip + at + end.len());
        let run = |skip: usize, is_part: fn(char) -> bool| rest.len() - rest[skip..].trim_start_matches(is_part).len();
        let (kind, length) = match first {
            '.' if is_between_statements => (Kind::Command, run(1, |c| c != '\n')),
            '-' if rest.starts_with("--") => (Kind::Comment, run(2, |c| c != '\n')),
            '/' if rest.starts_with("/*") => (Kind::Comment, through(2, "*/")),
            '\'' => (Kind::Text, through(1, "'")),
            '"' => (Kind::QuotedName, through(1, "\"")),
            '$' if rest.starts_with("$$") => (Kind::Text, through(2, "$$")),
            '$' => (Kind::Parameter, run(1, is_word_char)),
            ';' => (Kind::Semicolon, 1),
            '0'..='9' => (Kind::Number, run(1, |c| is_word_char(c) || c == '.')),
            _ if first.is_whitespace() || first == '\u{feff}' => {
                (Kind::Space, run(first.len_utf8(), char::is_whitespace))
            }
            _ if is_word_char(first) => (Kind::Word, run(0, is_word_char)),
            _ => (Kind::Other, first.len_utf8()),
        };
        if !matches!(kind, Kind::Space | Kind::Comment) {
            is_between_statements = matches!(kind, Kind::Semicolon | Kind::Command);
        }
        let part;
        (part, rest) = rest.split_at(length);
        Some((kind, part))
    })
}

/// Whether Enter should run the input, and not start another line.
pub fn is_complete(text: &str) -> bool {
    let is_open_comment = |part: &str| part.starts_with("/*") && !part.ends_with("*/");
    let counts = |(kind, part): &(Kind, &str)| !matches!(kind, Kind::Space | Kind::Comment) || is_open_comment(part);
    lex(text).filter(counts).last().is_none_or(|(kind, _)| matches!(kind, Kind::Semicolon | Kind::Command))
}

pub enum Piece<'a> {
    Sql { text: &'a str, lines_before: usize },
    Command(&'a str),
}

/// Splits a script into dot commands and the SQL between them.
pub fn pieces(text: &str) -> Vec<Piece<'_>> {
    let mut pieces = Vec::new();
    let (mut start, mut end, mut lines_before, mut has_sql) = (0, 0, 0, false);
    for (kind, part) in lex(text).chain([(Kind::Command, "")]) {
        if kind == Kind::Command {
            pieces.extend(has_sql.then(|| Piece::Sql { text: &text[start..end], lines_before }));
            pieces.extend((!part.is_empty()).then(|| Piece::Command(part.trim_end().trim_end_matches(';'))));
            lines_before += text[start..end].matches('\n').count();
            (start, has_sql) = (end + part.len(), false);
        }
        has_sql |= !matches!(kind, Kind::Space | Kind::Comment | Kind::Command);
        end += part.len();
    }
    pieces
}
