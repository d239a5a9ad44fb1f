//! Lets a `WITH` table shadow an outer one of the same name, as standard SQL does. DataFusion refuses that, and a
//! caller cannot know which names a table function or a report uses inside.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Ident, Query, TableFactor, VisitorMut};

use super::clauses::alias_of;
use super::error::SqlError;
use super::statement::normalized;
use super::walk::walk;

/// Renames each shadowing `WITH` table, innermost first, so that no deeper table still has the old name.
#[derive(Default)]
pub(super) struct RenameInner {
    /// The names of each enclosing query's `WITH` tables.
    enclosing: Vec<Vec<String>>,
    renamed: usize,
}

impl VisitorMut for RenameInner {
    type Break = SqlError;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<SqlError> {
        let tables = query.with.iter().flat_map(|with| &with.cte_tables);
        self.enclosing.push(tables.map(|table| normalized(&table.alias.name)).collect());
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<SqlError> {
        let own = self.enclosing.pop().unwrap_or_default();
        for (position, old) in own.into_iter().enumerate() {
            if !self.enclosing.iter().flatten().any(|outer| *outer == old) {
                continue;
            }
            self.renamed += 1;
            let mut reads = RenameReads { new: Ident::with_quote('"', format!("{old} #{}", self.renamed)), old };
            let mut with = query.with.take().expect("it has a table");
            with.cte_tables[position].alias.name = reads.new.clone();
            for table in &mut with.cte_tables[position + usize::from(!with.recursive)..] {
                walk(&mut *table.query, &mut reads)?;
            }
            walk(query, &mut reads)?;
            query.with = Some(with);
        }
        ControlFlow::Continue(())
    }
}

struct RenameReads {
    old: String,
    new: Ident,
}

impl VisitorMut for RenameReads {
    type Break = SqlError;

    fn post_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<SqlError> {
        if let TableFactor::Table { name, alias, args: None, .. } = table
            && let [only] = name.0.as_slice()
            && let Some(read) = only.as_ident().filter(|read| normalized(read) == self.old)
        {
            alias.get_or_insert(alias_of(read.clone()));
            *name = self.new.clone().into();
        }
        ControlFlow::Continue(())
    }
}
