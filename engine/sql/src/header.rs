//! The comment at the top of a SQL file.
//!
//! ```sql
//! -- The hottest functions.
//! --   $top = 20: how many to show
//! --   symbol: the function
//! -- If empty: the profile has no samples.
//! ```

/// The column name whose meaning applies to every column that the header does not list.
const OTHER_COLUMNS: &str = "*";

#[derive(Clone, Debug, Default)]
pub struct Header {
    /// The first paragraph, on one line.
    pub description: String,
    /// The later paragraphs, as they were written.
    pub details: String,
    pub parameters: Vec<Parameter>,
    /// Each column's name and meaning.
    pub columns: Vec<(String, String)>,
    /// Why there may be no rows.
    pub if_empty: Option<String>,
    /// The kinds of warning that its rows make needless.
    pub explains: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Parameter {
    pub name: String,
    /// The default as a SQL literal: a number, `'text'` or `NULL`.
    pub default: Option<String>,
    pub meaning: String,
}

impl Header {
    pub fn parse(text: &str) -> Self {
        let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
        let mut header = Self::default();
        let mut is_first_paragraph = true;
        // How many columns the previous line described. An indented line continues their meaning.
        let mut open_columns = 0;
        for line in lines.map_while(|line| line.strip_prefix("--")) {
            let words = line.trim();
            let is_indented = line.starts_with("  ") || line.starts_with('\t');
            let column = words
                .split_once(": ")
                .filter(|(name, _)| is_indented && (*name == OTHER_COLUMNS || name.split(", ").all(is_name)));
            if let Some(parameter) = Parameter::parse(words) {
                header.parameters.push(parameter);
            } else if let Some(reason) = words.strip_prefix("If empty:") {
                header.if_empty = Some(reason.trim().into());
            } else if let Some(kinds) = words.strip_prefix("Explains warnings:") {
                header.explains.extend(kinds.split(',').map(|kind| kind.trim().into()));
            } else if let Some((names, meaning)) = column {
                header.columns.extend(names.split(", ").map(|name| (name.into(), meaning.trim().into())));
            } else if open_columns > 0 && is_indented {
                header
                    .columns
                    .iter_mut()
                    .rev()
                    .take(open_columns)
                    .for_each(|(_, meaning)| meaning.extend([" ", words]));
                continue;
            } else if is_first_paragraph && !words.is_empty() {
                let gap = if header.description.is_empty() { "" } else { " " };
                header.description.extend([gap, words]);
                continue;
            } else {
                header.details += &format!("{}\n", line.strip_prefix(' ').unwrap_or(line));
            }
            is_first_paragraph &= header.description.is_empty();
            open_columns = column.map_or(0, |(names, _)| names.split(", ").count());
        }
        header.details = header.details.trim_matches('\n').into();
        header
    }

    pub fn meaning(&self, column: &str) -> Option<&str> {
        let of = |wanted: &str| self.columns.iter().find(|(name, _)| name == wanted);
        of(column).or_else(|| of(OTHER_COLUMNS)).map(|(_, meaning)| meaning.as_str())
    }

    /// The first sentence of the description.
    pub fn summary(&self) -> &str {
        self.description.split(". ").next().unwrap_or_default().trim_end_matches('.')
    }
}

fn is_name_char(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(is_name_char)
}

impl Parameter {
    /// Parses `$name`, with an optional `= default` and an optional `: meaning`.
    fn parse(line: &str) -> Option<Self> {
        let line = line.strip_prefix('$')?;
        let rest = line.trim_start_matches(is_name_char);
        let name = line[..line.len() - rest.len()].to_lowercase();
        let (default, meaning) = match rest.trim_start().strip_prefix('=') {
            Some(rest) => {
                let mut is_quoted = false;
                let mut ends_value = |c: char| {
                    is_quoted ^= c == '\'';
                    c == ':' && !is_quoted
                };
                let (default, meaning) = rest.split_once(&mut ends_value).unwrap_or((rest, ""));
                (Some(default.trim().into()), meaning)
            }
            None if rest.is_empty() => (None, ""),
            None => (None, rest.trim_start().strip_prefix(':')?),
        };
        is_name(&name).then(|| Self { name, default, meaning: meaning.trim().into() })
    }

    /// The default, if it is text in quotes.
    pub(super) fn default_text(&self) -> Option<String> {
        Some(self.default.as_ref()?.strip_prefix('\'')?.strip_suffix('\'')?.replace("''", "'"))
    }

    /// `name=default`, or the name alone if it needs a value.
    pub fn usage(&self) -> String {
        self.default.as_ref().map_or_else(|| self.name.clone(), |default| format!("{}={default}", self.name))
    }
}
