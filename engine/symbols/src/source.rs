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

    /// Whether the file comes with a compiler, the system or a package manager.
    fn is_of_a_library(&self) -> bool {
        const STARTS: [&str; 4] = ["/usr/include/", "/usr/local/include/", "/rustc/", "/rust/deps/"];
        const PARTS: [&str; 7] = [
            "/include/c++/",
            "/lib/gcc/",
            "/lib/clang/",
            "/rustlib/src/",
            "/.cargo/registry/",
            "/pkg/mod/",
            "/sysroot/usr/include/",
        ];
        STARTS.iter().any(|start| self.path.starts_with(start)) || PARTS.iter().any(|part| self.path.contains(part))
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

impl SourceFrame {
    /// The line of the user's own code: the innermost that is not a library's, or else that of the real function.
    pub fn own_line(frames: &[SourceFrame]) -> Option<&SourceLine> {
        let mut lines = frames.iter().filter_map(|frame| frame.line.as_ref());
        lines.clone().find(|line| !line.is_of_a_library()).or_else(|| lines.next_back())
    }
}

/// Consecutive instructions with the same source. They run from `offset` to the next stretch.
#[derive(Clone, Debug, PartialEq)]
pub struct Stretch {
    pub offset: u64,
    /// As from [`Object::frames_at`](crate::Object::frames_at).
    pub frames: Vec<SourceFrame>,
}
