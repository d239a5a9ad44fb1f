//! C++ and Rust names, as people read them.

use std::borrow::Cow;
use std::fmt::{self, Write};

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};

/// Substitutions let a short mangled name expand exponentially. Longer names stay mangled.
const MAX_NAME_BYTES: usize = 64 << 10;

/// The function's name, without C++ parameters or return type and without Rust's hash.
pub fn demangle_name(mangled: &str) -> Cow<'_, str> {
    // The demangler's own way to omit parameters garbles the names of lambdas.
    demangle(mangled, |mangled| {
        Some(without_parameters(&cpp(mangled, DemangleOptions::new().no_return_type())?).into())
    })
}

/// Like [`demangle_name`], but a C++ name keeps its parameters and return type.
pub fn demangle_signature(mangled: &str) -> Cow<'_, str> {
    demangle(mangled, |mangled| cpp(mangled, DemangleOptions::new()))
}

fn demangle(symbol: &str, cpp: fn(&str) -> Option<String>) -> Cow<'_, str> {
    // Without this test, a C function named `a` would be read as the type `signed char`.
    if !symbol.starts_with("_Z") && !symbol.starts_with("_R") {
        return symbol.into();
    }
    let (mangled, suffix) = symbol.split_at(symbol.find('@').unwrap_or(symbol.len()));
    match rust(mangled).or_else(|| cpp(mangled)) {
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
    Some(in_gnu_style(name.0))
}

/// Respells what the demangler prints differently from perf, gdb and c++filt.
fn in_gnu_style(mut name: String) -> String {
    const LITERALS: [(&str, &str); 5] = [
        ("(unsigned int)", "u"),
        ("(long)", "l"),
        ("(unsigned long)", "ul"),
        ("(long long)", "ll"),
        ("(unsigned long long)", "ull"),
    ];
    const STREAMS: [(&str, &str); 3] = [
        ("std::basic_istream<char, std::char_traits<char> >", "std::istream"),
        ("std::basic_ostream<char, std::char_traits<char> >", "std::ostream"),
        ("std::basic_iostream<char, std::char_traits<char> >", "std::iostream"),
    ];
    const EMPTY_PACKS: [(&str, &str); 2] = [(", >", ">"), (", )", ")")];
    // Few names have any of these, and each search for a whole pattern is slow to set up.
    let (has_casts, has_streams) =
        (name.contains("(unsigned ") || name.contains("(long"), name.contains("stream<char"));
    for (cast, suffix) in LITERALS.into_iter().filter(|_| has_casts) {
        name = respell(&name, cast, |rest| {
            let len = rest.find(|c: char| c != '-' && !c.is_ascii_digit())?;
            (len > 0).then(|| ([&rest[..len], suffix].concat(), len))
        });
    }
    for (long, short) in STREAMS.into_iter().filter(|_| has_streams) {
        name = respell(&name, long, |rest| {
            let names_class_again = rest.starts_with("::basic_") || rest.starts_with("::~basic_");
            (!names_class_again).then(|| (short.into(), usize::from(rest.starts_with(" >"))))
        });
    }
    EMPTY_PACKS.iter().fold(name, |name, (from, to)| if name.contains(from) { name.replace(from, to) } else { name })
}

/// Replaces `pattern` wherever `with`, given the text after it, returns a replacement and how many
/// more bytes that stands for.
fn respell(text: &str, pattern: &str, with: impl Fn(&str) -> Option<(String, usize)>) -> String {
    let mut parts = text.split(pattern);
    let mut result = String::from(parts.next().unwrap_or_default());
    for rest in parts {
        let (replacement, skipped) = with(rest).unwrap_or_else(|| (pattern.into(), 0));
        result.extend([&replacement, &rest[skipped..]]);
    }
    result
}

/// Cuts off the last parameter list, with the qualifiers and clone marks after it.
fn without_parameters(signature: &str) -> &str {
    let whole = signature.split(" [clone ").next().unwrap_or(signature);
    let call = [" &&", " &", " volatile", " const"]
        .iter()
        .fold(whole, |text, qualifier| text.strip_suffix(qualifier).unwrap_or(text));
    let mut depth = 0;
    for (at, byte) in call.bytes().enumerate().rev() {
        depth += i32::from(byte == b')') - i32::from(byte == b'(');
        if depth <= 0 {
            return if byte == b'(' { &call[..at] } else { whole };
        }
    }
    whole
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
