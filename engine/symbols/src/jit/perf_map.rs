//! `perf-PID.map`: a hex start, a hex size and a name on each line.

use super::{JitCode, JitFunction};
use crate::text::{self, BadLines};

pub(super) fn parse(text: &[u8]) -> JitCode {
    let mut code = JitCode::default();
    let mut bad = BadLines::default();
    for (number, line) in text::lines(encoding_rs::UTF_8.decode(text).0.as_bytes()) {
        match function(&mut code, line) {
            Some(function) => code.functions.push(function),
            None => bad.add(number),
        }
    }
    code.damage =
        bad.describe("START SIZE NAME").or_else(|| code.functions.is_empty().then(|| "the file is empty".into()));
    code
}

fn function(code: &mut JitCode, line: &[u8]) -> Option<JitFunction> {
    let (start, rest) = text::hex_field(line)?;
    let (size, name) = text::hex_field(rest)?;
    Some(JitFunction { start, end: start.checked_add(size)?, name: code.add_name(name)?, ..JitFunction::default() })
}

/// The JVM names a method like `void Shop.settle(int)`. This drops the return type, and leaves other names as they are.
pub(crate) fn method_first(name: &str, with_parameters: bool) -> &str {
    let Some((before, _)) = name.split_once('(').filter(|_| name.ends_with(')')) else { return name };
    let is_java = |word: &str| word.chars().all(|it| it.is_alphanumeric() || "._$<>[]/+".contains(it));
    match before.split_once(' ') {
        Some((returned, method)) if is_java(returned) && is_java(method) && method.contains('.') => {
            if with_parameters {
                &name[returned.len() + 1..]
            } else {
                method
            }
        }
        _ => name,
    }
}
