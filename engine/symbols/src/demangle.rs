//! C++ and Rust names, as people read them.

use std::borrow::Cow;
use std::fmt::{self, Write};

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};

/// Substitutions let a short mangled name expand exponentially. Longer names stay mangled.
const MAX_NAME_BYTES: usize = 64 << 10;

/// The function's name, without C++ parameters or return type and without Rust's hash.
pub fn demangle_name(mangled: &str) -> Cow<'_, str> {
    demangle(mangled, DemangleOptions::new().no_params().no_return_type())
}

/// Like [`demangle_name`], but a C++ name keeps its parameters and return type.
pub fn demangle_signature(mangled: &str) -> Cow<'_, str> {
    demangle(mangled, DemangleOptions::new())
}

fn demangle(symbol: &str, options: DemangleOptions) -> Cow<'_, str> {
    // Without this test, a C function named `a` would be read as the type `signed char`.
    if !symbol.starts_with("_Z") && !symbol.starts_with("_R") {
        return symbol.into();
    }
    let (mangled, suffix) = symbol.split_at(symbol.find('@').unwrap_or(symbol.len()));
    match rust(mangled).or_else(|| cpp(mangled, options)) {
        Some(name) => (name + suffix).into(),
        None => symbol.into(),
    }
}

fn rust(mangled: &str) -> Option<String> {
    if !mangled.starts_with("_R") && !has_rust_hash(mangled) {
        return None;
    }
    let mut name = Bounded::default();
    write!(name, "{:#}", rustc_demangle::try_demangle(mangled).ok()?).ok()?;
    Some(name.0)
}

/// Rust's legacy names are valid C++ names whose last part is `h` and 16 hex digits.
fn has_rust_hash(mangled: &str) -> bool {
    mangled.rmatch_indices("17h").any(|(at, _)| {
        matches!(mangled.as_bytes().get(at + 3..at + 20),
            Some([hash @ .., b'E']) if hash.iter().all(u8::is_ascii_hexdigit))
    })
}

fn cpp(mangled: &str, options: DemangleOptions) -> Option<String> {
    let symbol = Symbol::new_with_options(mangled, &ParseOptions::default()).ok()?;
    let mut name = Bounded::default();
    symbol.structured_demangle(&mut name, &options).ok()?;
    Some(name.0)
}

#[derive(Default)]
struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.0.len() + text.len() > MAX_NAME_BYTES {
            return Err(fmt::Error);
        }
        self.0.write_str(text)
    }
}
