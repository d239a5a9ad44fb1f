//! Folded stacks: on each line, names joined by `;` with the outermost first, and then a weight.

use std::sync::LazyLock;

use regex::Regex;
use rustc_hash::FxHashMap;

use crate::error::Error;
use crate::model::{Format, Frame, Location, Profile, Role, Sample, WarningKind, period_of, unit};

/// The lines that are neither blank nor comments, with their numbers.
fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = text.lines().flat_map(|line| line.split('\r')).map(str::trim);
    (1..).zip(lines).filter(|(_, line)| !line.is_empty() && !is_comment(line))
}

/// A private method of JavaScript begins with `#` too, but no space follows.
fn is_comment(line: &str) -> bool {
    line.starts_with("# ") || line.starts_with("// ") || line.starts_with('#') && split_weight(line).is_none()
}

/// Splits off the last word, if that is a number.
fn split_weight(line: &str) -> Option<(&str, &str)> {
    let (stack, weight) = line.rsplit_once([' ', '\t']).unwrap_or(("", line));
    let is_number = weight.trim_start_matches(['-', '+', '.']).starts_with(|first: char| first.is_ascii_digit());
    (is_number && weight.parse::<f64>().is_ok_and(f64::is_finite)).then(|| (stack.trim_end(), weight))
}

/// Whether most lines are folded stacks. The error has the reason, if the file comes close.
pub(crate) fn could_begin(head: &str, is_whole: bool, name: &str) -> Result<(), Option<&'static str>> {
    let whole_lines = head.rsplit_once('\n').filter(|_| !is_whole).map_or(head, |(whole, _)| whole);
    let (mut count, mut weighed, mut has_calls) = (0, 0, false);
    for (_, line) in lines(whole_lines) {
        let stack = split_weight(line).map(|(stack, _)| stack);
        (count, weighed) = (count + 1, weighed + usize::from(stack.is_some()));
        // In a table with semicolons between its columns, or in code, a space or a number follows one.
        let is_call = |callee: &str| callee.starts_with(|first: char| first != ' ');
        has_calls |= stack.is_some_and(|stack| stack.split(';').skip(1).any(is_call));
    }
    let is_named_so = [".folded", ".collapsed"].iter().any(|ending| name.contains(ending));
    let is_one_long_line = !is_whole && count == 1 && head.contains(';') && !head.contains('\0');
    match () {
        () if is_one_long_line || weighed > 0 && is_named_so || 2 * weighed >= count && has_calls => Ok(()),
        () if weighed == count && count > 0 => Err(Some(
            "its lines end in numbers, but none has a `;`; if they are folded stacks, name the file NAME.folded",
        )),
        () if has_calls => Err(Some("fewer than half of its lines are folded stacks, such as `main;parse 12`")),
        () => Err(None),
    }
}

pub(crate) fn read(text: &str) -> Result<Profile, Error> {
    let weighed = || lines(text).filter_map(|(_, line)| split_weight(line));
    let has_two = weighed().all(|(stack, _)| split_weight(stack).is_some_and(|(stack, _)| !stack.is_empty()));
    let has_fraction = |weight: &str| weight.parse::<f64>().is_ok_and(|weight| weight.fract() != 0.0);
    let has_fractions = weighed().any(|(stack, weight)| {
        has_fraction(weight) || has_two && split_weight(stack).is_some_and(|(_, old)| has_fraction(old))
    });
    let period = |weight: &str| match (weight.parse::<u64>(), has_fractions) {
        (Ok(exact), false) => Ok(exact),
        _ => period_of(weight.parse::<f64>().unwrap_or(0.0) * if has_fractions { 1e6 } else { 1.0 }),
    };
    let mut reader = Reader { profile: Profile::new(Format::Folded), known: FxHashMap::default(), stack: Vec::new() };
    for name in if has_two { &["new", "old"][..] } else { &["weight"] } {
        reader.profile.add_event(name, has_fractions.then_some(unit::MILLIONTHS), Role::Count);
    }
    let (mut skipped, mut first_skipped) = (0, None);
    for (number, line) in lines(text) {
        let Some((stack, weight)) = split_weight(line) else {
            (skipped, first_skipped) = (skipped + 1, first_skipped.or(Some(number)));
            continue;
        };
        let (stack, old) = split_weight(stack).filter(|_| has_two).map_or((stack, None), |(it, old)| (it, Some(old)));
        let sample = reader.sample(stack)?;
        for (event, weight) in (0..).zip([weight].into_iter().chain(old)) {
            let added = period(weight).and_then(|period| reader.profile.add_sample(Sample { event, period, ..sample }));
            added.map_err(|error| on_line(error, number))?;
        }
    }
    let mut profile = reader.profile;
    if let Some(first) = first_skipped {
        let message = format!(
            "{skipped} of its lines, the first of them line {first}, end in no weight and are left out; a line is like `main;parse 1200`"
        );
        profile.warn(WarningKind::SkippedLines, skipped, message);
    }
    if has_two {
        let message = "every line ends in two numbers, which are read as the events old and new; if the first is part of a name, join it to the name";
        profile.warn(WarningKind::Ambiguous, 1, message.into());
    }
    Ok(profile)
}

fn on_line(error: Error, number: usize) -> Error {
    match error {
        Error::Damaged { what, .. } => Error::damaged(format!("on line {number}, {what}")),
        other => Error::Unsupported(format!("at line {number}, {other}")),
    }
}

/// A root frame that stands for a process or a thread: py-spy's two, and async-profiler's.
static ROOT: LazyLock<Regex> = LazyLock::new(|| {
    let forms = r#"^(?:process (?<pid>\d+):".*|thread \((?<tid>\w+)\)(?:: (?<name>.*))?|\[(?<java_name>.*?) ?tid=(?<java_tid>\d+)\])$"#;
    Regex::new(forms).expect("a valid pattern")
});

/// py-spy's `function (file.py:12)`.
static PLACE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^(.+?) \((?:(.+):(\d+)|(.+\.pyx?|<.+>))\)$").expect("a valid pattern"));

struct Reader<'a> {
    profile: Profile,
    /// Locations by their text: a real frame, and those inlined in it.
    known: FxHashMap<&'a str, u32>,
    stack: Vec<u32>,
}

impl<'a> Reader<'a> {
    fn sample(&mut self, mut stack: &'a str) -> Result<Sample, Error> {
        let (mut pid, mut tid, mut name) = (None, None, "");
        while stack.starts_with("process ") || stack.starts_with("thread (") || stack.starts_with('[') {
            let (first, rest) = stack.split_once(';').unwrap_or((stack, ""));
            let Some(parts) = ROOT.captures(first) else { break };
            let part = |name: &str| parts.name(name).map(|part| part.as_str());
            pid = part("pid").and_then(|id| id.parse().ok()).or(pid);
            let thread = part("tid").or(part("java_tid"));
            tid = thread.and_then(|id| id.parse().ok()).or(tid);
            // Without native ids, py-spy knows a thread only by an address.
            name = part("name").or(part("java_name")).or(thread.filter(|_| tid.is_none())).unwrap_or(name);
            stack = rest;
        }
        self.stack.clear();
        let (mut start, mut end) = (stack.len() + 1, stack.len());
        for name in stack.rsplit(';').filter(|_| !stack.is_empty()) {
            start -= name.len() + 1;
            if start == 0 || !name.trim_end().ends_with("_[i]") {
                let location = self.location(&stack[start..end]);
                self.stack.push(location);
                end = start.saturating_sub(1);
            }
        }
        let (stack, thread) = (self.profile.stacks.add(&self.stack, false)?, self.profile.add_thread(pid, tid, name));
        Ok(Sample { stack, thread, ..Sample::default() })
    }

    fn location(&mut self, text: &'a str) -> u32 {
        let profile = &mut self.profile;
        *self.known.entry(text).or_insert_with(|| {
            let mut object = 0;
            let frames = text.rsplit(';').map(|name| {
                let (frame, is_kernel) = frame(profile, name);
                // Scripts have many functions of one name, which only their files tell apart.
                let path = frame.file.map(|file| profile.text(file).to_owned()).unwrap_or_default();
                object = profile.add_named_object(&path, is_kernel);
                frame
            });
            let frames = frames.collect();
            profile.add_location(Location::Named { object, frames })
        })
    }
}

/// With whether it is the kernel's.
fn frame(profile: &mut Profile, text: &str) -> (Frame, bool) {
    let text = text.trim();
    let bare = ["_[k]", "_[j]", "_[i]", "_[0]", "_[1]"].iter().find_map(|mark| text.strip_suffix(mark)).unwrap_or(text);
    // perfql writes a space that does not break before a number at the end of a name.
    let bare = if bare.is_empty() { "[unknown]".into() } else { bare.replace('\u{a0}', " ") };
    let frame = match PLACE.captures(&bare) {
        Some(parts) => Frame {
            file: parts.get(2).or(parts.get(4)).map(|file| profile.add_text(file.as_str())),
            line: parts.get(3).and_then(|line| line.as_str().parse().ok()).filter(|line| *line > 0),
            ..Frame::of(profile.add_text(&parts[1]))
        },
        None => Frame::of(profile.add_text(&bare)),
    };
    (frame, text.ends_with("_[k]"))
}
