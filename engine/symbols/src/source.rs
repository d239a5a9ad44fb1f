//! Places in source code.

use std::sync::Arc;

#[derive(Clone, Debug, PartialEq)]
pub struct SourceLine {
    pub path: Arc<str>,
    pub line: u32,
}

impl SourceLine {
    pub fn basename(&self) -> &str {
        self.path.rsplit_once('/').map_or(&self.path, |(_, name)| name)
    }
}

/// A function that is running at an address, inlined or real.
#[derive(Clone, Debug, PartialEq)]
pub struct SourceFrame {
    /// In the form of [`Object::name`](crate::Object::name).
    pub function: Option<Arc<str>>,
    pub line: Option<SourceLine>,
    /// The line on which the function is declared.
    pub function_line: Option<u32>,
}
