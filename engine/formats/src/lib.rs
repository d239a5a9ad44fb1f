//! Other profilers' files, read into one [`Profile`]: pprof, JFR, folded stacks, V8, speedscope and Firefox.
//!
//! [`Kind::of`] tells from a file's first bytes whether it is worth reading, [`Unpacked`] removes gzip or zstd, and [`read`]
//! parses it. Naming addresses is left to the caller.
//!
//! ```
//! let profile = perfql_formats::read(b"main;parse 3\nmain;draw 5\n", "app.folded")?;
//! assert_eq!(profile.samples.iter().map(|sample| sample.period).sum::<u64>(), 8);
//! # Ok::<(), perfql_formats::Error>(())
//! ```

mod detect;
mod error;
mod firefox;
mod folded;
mod jfr;
mod json;
mod model;
pub mod pprof;
mod speedscope;
mod stacks;
mod unpack;
mod v8;

pub use detect::{HEAD_BYTES, Kind};
pub use error::Error;
pub use model::{
    Addressing, Event, Format, Frame, Location, Object, Profile, Role, Sample, Text, Thread, Warning, WarningKind, unit,
};
pub use stacks::Stacks;
pub use unpack::Unpacked;

/// Reads a whole file that is not compressed. Its `name` only decides whether lines without a `;` are folded stacks.
pub fn read(bytes: &[u8], name: &str) -> Result<Profile, Error> {
    let text = || encoding_rs::UTF_8.decode(bytes).0;
    let profile = match Kind::of(&bytes[..bytes.len().min(HEAD_BYTES)], name)? {
        Kind::Jfr => jfr::read(bytes),
        Kind::Pprof => pprof::read(bytes),
        Kind::Folded => folded::read(&text()),
        Kind::Json => read_json(&text()),
    };
    profile?.finished()
}

fn read_json(text: &str) -> Result<Profile, Error> {
    match json::format_of(text)? {
        Format::V8 => v8::read(text),
        Format::Speedscope => speedscope::read(text),
        _ => firefox::read(text),
    }
}
