//! Which source files a session may read, and where it finds them.

use std::path::{Component, Path, PathBuf};

use perfql_symbols::SymbolOptions;

/// What `source_lines` may read. A profile can name any path, so by default that is nothing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SourceAccess {
    /// A folder that is searched for each suffix of a recorded path, longest first. Symlinks cannot escape it.
    pub folder: Option<PathBuf>,
    /// Whether a file is also read at its recorded path, under symfs first.
    pub reads_recorded_paths: bool,
}

impl SourceAccess {
    /// Whether any source file may be read.
    pub fn allows_any(&self) -> bool {
        self.reads_recorded_paths || self.folder.is_some()
    }

    pub(crate) fn find(&self, recorded: &Path, symbols: &SymbolOptions) -> Option<PathBuf> {
        let names = Vec::from_iter(
            recorded.components().filter(|part| matches!(part, Component::Normal(_) | Component::ParentDir)),
        );
        let in_folder = self.folder.as_ref().and_then(|folder| folder.canonicalize().ok()).and_then(|folder| {
            let endings = (0..names.len())
                .filter_map(|first| folder.join(PathBuf::from_iter(&names[first..])).canonicalize().ok());
            endings.into_iter().find(|path| path.starts_with(&folder) && path.is_file())
        });
        let as_recorded = [symbols.local_path(recorded), recorded.to_owned()].into_iter();
        in_folder.or_else(|| as_recorded.filter(|_| self.reads_recorded_paths).find(|path| path.is_file()))
    }
}
