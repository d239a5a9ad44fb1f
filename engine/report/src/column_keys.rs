//! The keys of `diff` and `flamegraph`: any column of `samples`, or else a tag, or else any sort key.

use anyhow::Result;
use datafusion::arrow::datatypes::DataType;
use itertools::Itertools;
use perfql_engine::usage::{UsageError, did_you_mean};

use crate::facts::Facts;
use crate::inquiry::Inquiry;
use crate::keys::Definitions;
use crate::mode::Mode;
use crate::sql::{identifier, literal};

/// The columns that may be abbreviated; the first match wins. `profile_diff` accepts them by name.
pub const USUAL_COLUMNS: [&str; 12] =
    ["pid", "comm", "dso", "symbol", "cpu", "srcline", "srcfile", "tid", "process", "mode", "cgroup", "parallelism"];

pub struct ColumnKey {
    pub name: String,
    /// SQL over the columns of `samples` that gives the key's value as text.
    pub text: String,
}

pub async fn find(inquiry: &Inquiry, typed: &[String]) -> Result<Vec<ColumnKey>> {
    let session = inquiry.session();
    let schema = session.context().table_provider("samples").await?.schema();
    let of_column = |name: &str| {
        // As in a report, `command` shows an unnamed thread by its tid.
        let column = identifier(if name == "comm" { "command" } else { name });
        let text = match schema.field_with_name(name).ok()?.data_type() {
            DataType::Map(..) => {
                format!("CAST(map_keys({column}) AS TEXT) || '=' || CAST(map_values({column}) AS TEXT)")
            }
            _ => format!("CAST({column} AS TEXT)"),
        };
        Some(ColumnKey { name: name.into(), text })
    };
    let mut keys = Vec::new();
    for typed in typed {
        let name = typed.trim().to_lowercase();
        let name = if name == "tgid" { "pid" } else { &name };
        let begins = |known: &str| !name.is_empty() && known.starts_with(name);
        if let Some(key) = of_column(name) {
            keys.push(key);
            continue;
        }
        let facts = Facts::pooled(inquiry).await?;
        if let Some(tag) = facts.tag_named(typed.trim()) {
            keys.push(ColumnKey { name: typed.trim().into(), text: format!("tags[{}]", literal(tag)) });
            continue;
        }
        let sort_keys = Definitions::load(session, Mode::Normal, &[], &[]).await?.keys;
        let of_sort_key = |fits: &dyn Fn(&str) -> bool| {
            let key = sort_keys.iter().find(|key| fits(&key.name.to_lowercase()))?;
            Some(ColumnKey { name: key.name.clone(), text: format!("CAST({} AS TEXT)", key.expr) })
        };
        let abbreviated = || of_column(USUAL_COLUMNS.into_iter().find(|known| begins(known))?);
        let key = of_sort_key(&|known| known == name).or_else(abbreviated).or_else(|| of_sort_key(&begins));
        keys.push(key.ok_or_else(|| {
            let columns = schema.fields().iter().map(|field| field.name().as_str());
            let near = did_you_mean(
                name,
                columns
                    .chain(facts.tag_keys.iter().map(String::as_str))
                    .chain(sort_keys.iter().map(|key| key.name.as_str())),
            );
            UsageError::of(format!(
                "there is no sort key '{name}'; use dso, symbol or another column of samples or of sort_keys{near}"
            ))
        })?);
    }
    Ok(keys.into_iter().unique_by(|key| key.name.clone()).collect())
}
