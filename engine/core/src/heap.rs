//! Measures the process's actual memory use.

/// Anonymous resident memory, which excludes mapped files.
pub(crate) fn heap_bytes() -> Option<usize> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    Some(status.split_once("RssAnon:")?.1.split_whitespace().next()?.parse::<usize>().ok()? << 10)
}
