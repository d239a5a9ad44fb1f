//! Tells formats apart by a file's first bytes, and names the files that are not read.

use crate::error::Error;
use crate::{folded, pprof};

/// How much of a file [`Kind::of`] wants to see.
pub const HEAD_BYTES: usize = 256 << 10;

const FORMATS: &str = "perfql reads perf.data, pprof, JFR, folded stacks, .cpuprofile, speedscope and Firefox profiles";

/// Files that hold a profile in a form that is not read: their first bytes, and what to do.
const OTHER_PROFILES: [(&[u8], &str); 11] = [
    (
        b"heap profile: ",
        "this is pprof's older text form; fetch it without ?debug=1, or convert it with `pprof -proto`",
    ),
    (b"goroutine profile: ", "this is pprof's older text form; fetch it without ?debug=1"),
    (b"--- mutex:", "this is pprof's older text form; fetch it without ?debug=1"),
    (b"--- contention", "this is pprof's older text form; fetch it without ?debug=1"),
    (
        b"\0\0\0\0\0\0\0\0\x03\0\0\0\0\0\0\0",
        "this is a profile of gperftools; convert it with `pprof -proto PROGRAM FILE`",
    ),
    (b"go 1.", "this is a Go execution trace; make a profile of it with `go tool trace -pprof=sched`"),
    (b"# callgrind format", "this is callgrind's output; open it with callgrind_annotate"),
    (b"JAVA PROFILE ", "this is a Java heap dump; record with -XX:StartFlightRecording instead"),
    (b"SIMPLEPERF", "this is simpleperf's report; give the perf.data that it was made from"),
    (b"PERFFILE", "this is the format of perf before Linux 3.4; convert it with `perf inject -i FILE -o NEW`"),
    (b"ELIFFREP", "this is the format of perf before Linux 3.4; convert it with `perf inject -i FILE -o NEW`"),
];

/// Other files that are often found beside profiles.
const OTHER_FILES: [(&[u8], &str); 8] = [
    (b"\xfd7zXZ", "an xz archive; unpack it first"),
    (b"PK\x03\x04", "a zip archive; unpack it first"),
    (b"BZh", "a bzip2 archive; unpack it first"),
    (b"\x7fELF", "a program; record it with `perfql record -g -- PROGRAM`"),
    (b"PAR1", "a Parquet file; query it in SQL, as FROM 'FILE'"),
    (b"<?xml", "a picture or page; give the profile that it was drawn from"),
    (b"<svg", "a picture; give the profile that it was drawn from"),
    (b"<!DOCTYPE", "a page; give the profile that it was made from"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Jfr,
    Pprof,
    /// Only its keys tell which format it is, and they may come last.
    Json,
    Folded,
}

impl Kind {
    /// `head` is the whole file, or its first [`HEAD_BYTES`].
    pub fn of(head: &[u8], name: &str) -> Result<Kind, Error> {
        let known = |list: &[(&[u8], &str)]| Some(list.iter().find(|(start, _)| head.starts_with(start))?.1.to_owned());
        if head.starts_with(b"FLR\0") {
            return Ok(Kind::Jfr);
        }
        // go.work and go.mod may begin as a trace does.
        if let Some(advice) = known(&OTHER_PROFILES).filter(|_| !head.starts_with(b"go ") || head.contains(&0)) {
            return Err(Error::NotAProfile(advice));
        }
        let is_tar = head.get(257..262) == Some(b"ustar");
        if let Some(what) = known(&OTHER_FILES).or(is_tar.then(|| "a tar archive; unpack it first".into())) {
            return Err(Error::NotAProfile(format!("this is {what}")));
        }
        if pprof::could_begin(head) {
            return Ok(Kind::Pprof);
        }
        let text = encoding_rs::UTF_8.decode(head).0;
        let after = |bracket: char| text.trim_start().strip_prefix(bracket).map(str::trim_start);
        if after('{').is_some_and(|rest| rest.starts_with(['"', '}'])) {
            return Ok(Kind::Json);
        }
        if after('[').is_some_and(|rest| rest.starts_with('{')) {
            return Err(Error::NotAProfile(format!("this is a JSON list, such as a trace of events; {FORMATS}")));
        }
        match folded::could_begin(&text, head.len() < HEAD_BYTES, name) {
            Ok(()) => Ok(Kind::Folded),
            Err(doubt) => Err(Error::NotAProfile(doubt.unwrap_or(FORMATS).into())),
        }
    }
}
