//! What to write instead, for SQL that DuckDB takes and perfql does not.

use std::sync::LazyLock;

use datafusion::sql::sqlparser::tokenizer::{Span, Token, TokenWithSpan};
use regex::Regex;

const OVER_ITEMS: &str = "work on the items as rows: SELECT seq, unnest(stack) AS name FROM samples, and gather them again with array_agg; for stacks, see under() and innermost_match()";
const AS_COLUMNS: &str = "write a column for each value: sum(period) FILTER (WHERE cpu = 0) AS cpu_0";

/// A token pattern (`_` matches any token), the syntax's name, and advice. Searched only after a statement fails.
const FORMS: [(&str, &str, &str); 20] = [
    ("ASOF JOIN", "ASOF JOIN", AS_OF),
    ("ASOF LEFT", "ASOF JOIN", AS_OF),
    ("->", "a lambda", OVER_ITEMS),
    ("LAMBDA _ :", "a lambda", OVER_ITEMS),
    ("LAMBDA _ , _ :", "a lambda", OVER_ITEMS),
    ("FOR _ IN _ ]", "a list comprehension", OVER_ITEMS),
    ("FOR _ IN _ IF", "a list comprehension", OVER_ITEMS),
    ("//", "//", "write /, which gives a whole number for integers; ratio(a, b) gives the fraction"),
    ("* *", "**", "write power(a, b)"),
    ("PIVOT (", "PIVOT", AS_COLUMNS),
    ("PIVOT _ ON", "PIVOT", AS_COLUMNS),
    ("UNPIVOT", "UNPIVOT", "write unnest(['a', 'b']) AS name, unnest([a, b]) AS value"),
    ("SUMMARIZE", "SUMMARIZE", "write DESCRIBE for the columns, and min, max and count for their values"),
    ("USING SAMPLE", "USING SAMPLE", "write ORDER BY random() LIMIT 10, or WHERE random() < 0.1"),
    ("FETCH FIRST", "FETCH", "write LIMIT"),
    ("ORDER BY ALL", "ORDER BY ALL, after * or a set operation,", "write ORDER BY 1, 2"),
    ("UBIGINT", "UBIGINT", "write BIGINT UNSIGNED"),
    ("HUGEINT", "HUGEINT", "write DECIMAL(38, 0)"),
    ("EXCLUDE CURRENT ROW", "EXCLUDE in a frame", "subtract the row's own value from the window's"),
    ("GLOB", "GLOB", "write LIKE, or ~ for a regular expression"),
];

const AS_OF: &str = "put both tables in one UNION ALL, and carry values forward with last_value(x) IGNORE NULLS OVER (ORDER BY time); a sample's parallelism is already joined, by step_id";

/// The span of any unsupported syntax in `tokens`, its name, and what to write instead.
pub(super) fn foreign_form(tokens: &[TokenWithSpan]) -> Option<(Span, &'static str, &'static str)> {
    let is_word = |token: &TokenWithSpan, word: &str| match &token.token {
        _ if word == "_" => true,
        Token::Word(own) => own.quote_style.is_none() && own.value.eq_ignore_ascii_case(word),
        other => other.to_string() == word,
    };
    FORMS.into_iter().find_map(|(pattern, name, advice)| {
        let words = Vec::from_iter(pattern.split(' '));
        let found =
            tokens.windows(words.len()).find(|run| run.iter().zip(&words).all(|(token, word)| is_word(token, word)))?;
        Some((found[0].span, name, advice))
    })
}

/// What to write in place of a DuckDB function.
pub(super) fn equivalent(function: &str) -> Option<&'static str> {
    Some(match function {
        "arg_max" | "argmax" | "max_by" => "first_value(x ORDER BY y DESC)",
        "arg_min" | "argmin" | "min_by" => "first_value(x ORDER BY y)",
        "strlen" => "length(text)",
        "xor" => "CAST(a AS BIGINT UNSIGNED) ^ b",
        "printf" | "format" => "concat(a, ' ', round(b, 1)), with lpad() for a width and to_hex() for an address",
        "regexp_extract" => "regexp_match(text, '(pattern)')[1]",
        "regexp_matches" | "regexp_full_match" => "regexp_like(text, 'pattern')",
        "time_bucket" => "date_bin(INTERVAL '100 ms', timestamp) or, for nanoseconds, elapsed / 100000000",
        "list" => "array_agg(x)",
        "first" | "any_value" | "arbitrary" => "first_value(x)",
        "last" => "last_value(x)",
        "mode" => "GROUP BY x ORDER BY count(*) DESC LIMIT 1",
        "count_if" | "countif" => "count(*) FILTER (WHERE condition)",
        "if" | "iif" => "CASE WHEN condition THEN a ELSE b END",
        "quantile" | "quantile_disc" | "approx_quantile" => {
            "quantile_cont(x, 0.99), or approx_percentile_cont(x, 0.99)"
        }
        "approx_count_distinct" => "approx_distinct(x)",
        "string_split" | "str_split" | "split" => "string_to_array(text, ',')",
        "hex" => "to_hex(x)",
        "strftime" => "to_char(timestamp, '%H:%M:%S')",
        "epoch" | "epoch_ms" | "epoch_ns" => {
            "to_unixtime(timestamp) for seconds, or CAST(timestamp AS BIGINT) for nanoseconds"
        }
        "typeof" => "arrow_typeof(x)",
        "struct_pack" => "named_struct('a', a, 'b', b)",
        "columns" => "the columns by name, or * EXCLUDE (a, b)",
        "read_csv" | "read_csv_auto" => "FROM 'file.csv'",
        "read_json" | "read_json_auto" => "FROM 'file.json'",
        "read_parquet" => "FROM 'file.parquet'",
        _ => return None,
    })
}

/// The message and the hint for a subquery test in a position that DataFusion cannot plan.
pub(super) const MISPLACED_TEST: (&str, &str) = (
    "IN, EXISTS, ANY and ALL with a subquery work only in WHERE and HAVING, and may read the outer row only in their WHERE",
    "write LEFT JOIN (SELECT DISTINCT k FROM ...) b ON b.k = a.k, and test b.k IS NOT NULL",
);

/// Parts of DataFusion's messages that indicate a planner bug, not a user's mistake.
const PLANNER_FAULTS: [&str; 5] = [
    "Internal error",
    "does not satisfy",
    "declared as non-nullable",
    "single expression required",
    "partition not used yet",
];

/// Rewords a DataFusion message with a hint, and removes any debug dump of its plan structures.
pub fn in_plain_words(message: &str) -> String {
    static DUMP: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?s)\b([A-Z]\w*)(\((\[?[A-Z]\w*[( ]|<subquery>)|\[| \{ \w+: ).*").expect("a valid pattern")
    });
    let has = |part: &str| message.contains(part);
    if has("\nhint: ") {
        return message.into();
    }
    let (what, advice) = if has("Interval(")
        && (has("Int64") || has("Float64"))
        && (has("Cannot ") || has("No function") || has("Failed to coerce"))
    {
        (
            "a number cannot be combined with an interval",
            "time, elapsed and duration are nanoseconds: write elapsed > 100e6 for 100 ms, or use the column timestamp",
        )
    } else if ["InSubquery", "Exists", "SetComparison"].iter().any(|kind| has(&format!("expression {kind}")))
        || has("subquery can only be used in") && !has("scalar")
    {
        MISPLACED_TEST
    } else if has("expression ScalarSubquery")
        || has("expression OuterReferenceColumn")
        || has("Correlated scalar subquery")
        || has("orrelated column")
        || has("outer reference")
    {
        (
            "a subquery that gives a value may read the outer row only in WHERE, with =, under an aggregate such as max()",
            "write a LEFT JOIN with GROUP BY, or a window function such as lag()",
        )
    } else if has("Projections require unique expression names") {
        ("two columns would have the same name", "give one of them another name with AS")
    } else if has("Too many columns! The subquery") {
        (
            "this subquery must give one column",
            "to match several, write EXISTS (SELECT 1 FROM b WHERE b.x = a.x AND b.y = a.y)",
        )
    } else if has("non-boolean predicate") {
        ("a condition must be true or false", "compare it, as in x <> 0")
    } else if has("wildcard * with") {
        ("* takes only EXCLUDE, EXCEPT and REPLACE", "list the columns")
    } else if has("Divide by zero") {
        ("an integer was divided by zero", "write ratio(a, b), or a / nullif(b, 0), which give NULL")
    } else if has("undecorrelated Subquery") {
        ("this LATERAL subquery cannot be made a join", "write a LEFT JOIN with GROUP BY, or a window function")
    } else if PLANNER_FAULTS.into_iter().any(has) || message.starts_with("Schema error: ") {
        let cause = DUMP.replace(message.lines().next().unwrap_or_default(), "$1");
        return format!(
            "the planner failed on this query ({cause:.120})\nhint: write subqueries as joins, or take it in steps: CREATE TABLE part AS (an inner query)"
        );
    } else if message.contains(" { ") && DUMP.is_match(message) || has("<subquery>") {
        return format!("{}\nhint: write it with joins, GROUP BY or WITH tables instead", DUMP.replace(message, "$1"));
    } else {
        return message.into();
    };
    format!("{what}\nhint: {advice}")
}
