//! perfql's analysis, as SQL that a user can read, copy and change.
//!
//! Each file is named after what it defines. It opens with a comment: a description, then a line
//! `--   name: meaning` for each column. Names that start with `_` are internal.

/// One embedded `.sql` file.
#[derive(Clone, Copy, Debug)]
pub struct SqlFile {
    pub name: &'static str,
    pub text: &'static str,
}

macro_rules! sql_file {
    ($folder:literal, $name:literal) => {
        SqlFile {
            name: $name,
            text: include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/", $folder, "/", $name, ".sql")),
        }
    };
}

/// Each holds one `CREATE VIEW`.
pub const VIEWS: &[SqlFile] = include!(concat!(env!("OUT_DIR"), "/views.rs"));

/// Each holds one `CREATE FUNCTION ... RETURNS TABLE`.
pub const FUNCTIONS: &[SqlFile] = include!(concat!(env!("OUT_DIR"), "/functions.rs"));

/// Saved queries that run by name.
pub const REPORTS: &[SqlFile] = include!(concat!(env!("OUT_DIR"), "/reports.rs"));
