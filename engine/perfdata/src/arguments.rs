//! The allow-list for command lines, which hold passwords and tokens under any name and in any place.
//!
//! The allow-list admits the program, flag names, short numbers and names of files. Everything else becomes `***`.

use std::borrow::Cow;
use std::path::Path;

use crate::Header;
use crate::features::Arguments;

const HIDDEN: &str = "***";
/// Room for a port, and not for a one-time code.
const MAX_DIGITS: usize = 5;
const MAX_FLAG_LENGTH: usize = 40;
const UNITS: [&str; 11] = ["", "k", "K", "m", "M", "g", "G", "s", "ms", "h", "%"];
/// In a stored command line these stand in for files that exist, since its folder is unknown.
const SOURCE_ENDINGS: [&str; 17] =
    ["c", "cc", "cpp", "cxx", "h", "s", "S", "o", "rs", "go", "java", "jar", "js", "ts", "py", "rb", "sh"];
/// The subcommands of recorders, and the values of `--call-graph`.
const RECORDER_WORDS: [&str; 8] = ["record", "sched", "mem", "lock", "stat", "fp", "dwarf", "lbr"];

/// The arguments of one command, with spaces between them. `is_file` tells whether a word names a file.
pub fn redact<'a>(arguments: impl IntoIterator<Item = &'a str>, is_file: impl Fn(&str) -> bool) -> String {
    let mut arguments = arguments.into_iter();
    let first = arguments.next().unwrap_or_default();
    // A process that sets its title puts a whole sentence in its first argument.
    let mut title = first.split(|letter| letter == ' ' && !is_file(first));
    let program = title.next().filter(|program| is_path_like(program.trim_end_matches(':')) || is_file(program));
    let mut words = vec![Cow::from(program.unwrap_or(HIDDEN))];
    words.extend(title.chain(arguments).filter(|word| !word.is_empty()).map(|word| redact_argument(word, &is_file)));
    words.dedup_by(|next, word| next == HIDDEN && word == HIDDEN);
    words.join(" ")
}

fn redact_argument<'a>(word: &'a str, is_file: &impl Fn(&str) -> bool) -> Cow<'a, str> {
    let is_admitted = |value: &str| value.is_empty() || is_short_number(value) || is_file(value);
    if word == "-" || word == "--" || is_admitted(word) {
        return word.into();
    }
    let flag = &word[..flag_length(word)];
    if is_admitted(&word[flag.len()..]) { word.into() } else { format!("{flag}{HIDDEN}").into() }
}

/// The bytes at the start of `word` that name a flag, with any `=` after them.
fn flag_length(word: &str) -> usize {
    let is_name = |name: &str| {
        name.len() <= MAX_FLAG_LENGTH
            && name.starts_with(|first: char| first.is_ascii_lowercase())
            && name
                .chars()
                .all(|letter| letter.is_ascii_lowercase() || letter.is_ascii_digit() || "-_.".contains(letter))
    };
    let (name, with_sign) = word.split_once('=').map_or((word, word.len()), |(name, _)| (name, name.len() + 1));
    match word.as_bytes() {
        // After -W and -f, a compiler has the name of a warning or a feature.
        [b'-', b'-' | b'W' | b'f', ..] if is_name(&name[2..]) => with_sign,
        // What follows any other letter may be its value, as in mysql's -pPASSWORD.
        [b'-', letter, ..] if letter.is_ascii_alphabetic() => 2,
        _ => 0,
    }
}

fn is_short_number(word: &str) -> bool {
    let word = word.strip_prefix(['-', '+']).unwrap_or(word);
    let (number, unit) =
        word.split_at(word.find(|letter: char| !letter.is_ascii_digit() && letter != '.').unwrap_or(word.len()));
    (1..=MAX_DIGITS).contains(&number.len()) && UNITS.contains(&unit)
}

/// A URL, an assignment or a quoted text is not.
fn is_path_like(word: &str) -> bool {
    word.chars().all(|letter| letter.is_alphanumeric() || "/._+-".contains(letter))
}

fn is_source_name(word: &str) -> bool {
    let has_ending = word.rsplit_once('.').is_some_and(|(_, ending)| SOURCE_ENDINGS.contains(&ending));
    has_ending && is_path_like(word) && !word.starts_with('-')
}

impl Header {
    /// Which arguments its user chose to keep. `None` if the recorder kept all without being asked, as perf does.
    pub fn kept_arguments(&self) -> Option<Arguments> {
        self.features.command_lines.as_ref()?.kept
    }

    /// One of its processes' command lines, under the allow-list.
    pub fn redact(&self, command_line: &str) -> String {
        redact(command_line.split(' '), |word| self.knows(word))
    }

    /// The recorder's own command line, under the allow-list.
    pub fn redacted_cmdline(&self) -> Option<Vec<String>> {
        let names_event = |name: &str| self.events.iter().any(|event| event.name.starts_with(name));
        let is_known = |word: &str| {
            let is_recorder_word =
                |part: &str| RECORDER_WORDS.contains(&part) || names_event(part) || is_short_number(part);
            self.knows(word) || word.split(',').all(is_recorder_word)
        };
        let line = redact(self.features.cmdline.as_ref()?.iter().map(String::as_str), is_known);
        Some(line.split(' ').map(String::from).collect())
    }

    /// Whether a word of a stored command line names a file: a source file, a recorded binary, or one that is here.
    fn knows(&self, word: &str) -> bool {
        let mut binaries = self.features.build_ids.iter().flat_map(|ids| &ids.0);
        let is_binary = binaries.any(|binary| binary.path.ends_with(word.trim_start_matches("./")));
        is_source_name(word) || is_binary || Path::new(word).symlink_metadata().is_ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn redacted(line: &str) -> String {
        redact(line.split('|'), |word| ["lvm.c", "/usr/include", "my notes", "/opt/my app"].contains(&word))
    }

    #[test]
    fn a_build_keeps_its_flags_numbers_and_files() {
        let line =
            "gcc|-O2|-Wall|-fno-common|-I/usr/include|--param=-1.5|-j|16|--jobs=8|--memory|512M|-c|--|lvm.c|my notes";
        assert_eq!(redacted(line), line.replace('|', " "));
        assert_eq!(redacted("/opt/my app|-"), "/opt/my app -");
    }

    #[test]
    fn a_secret_is_hidden_wherever_it_stands() {
        for (line, expected) in [
            ("app|--password=swordfish|--key|swordfish|swordfish|-v", "app --password=*** --key *** -v"),
            ("mysql|-pswordfish|-Dkey=swordfish|-token=swordfish", "mysql -p*** -D*** -t***"),
            ("curl|https://me:swordfish@host/lvm.c|-H|Authorization: swordfish", "curl *** -H ***"),
            ("env|KEY=swordfish|--code|123456|--Swordfish|---swordfish|-fSwordfish", "env *** --code *** -f***"),
            ("sh|-c|cat lvm.c swordfish", "sh -c ***"),
            ("worker: --token=swordfish swordfish", "worker: --token=*** ***"),
            ("KEY=swordfish|-é|-", "*** -"),
        ] {
            assert_eq!(redacted(line), expected);
            assert_eq!(redacted(&expected.replace(' ', "|")), expected, "a second pass changes nothing");
        }
    }
}
