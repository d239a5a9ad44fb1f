//! The line and field syntax that kallsyms and perf maps share.

/// The lines that are not blank, trimmed, with their numbers.
pub(crate) fn lines(text: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let line_end = if text.contains(&b'\n') { b'\n' } else { b'\r' };
    let mut start = 0;
    let all = memchr::memchr_iter(line_end, text).chain([text.len()]).map(move |end| {
        let line = &text[start..end];
        start = end + 1;
        line.trim_ascii()
    });
    (1..).zip(all).filter(|(_, line)| !line.is_empty())
}

/// Splits off a leading hex number, with or without `0x`, and the space that must follow it.
pub(crate) fn hex_field(line: &[u8]) -> Option<(u64, &[u8])> {
    let line = match line {
        [b'0', b'x' | b'X', rest @ ..] => rest,
        _ => line,
    };
    let mut value = 0u64;
    for (at, &byte) in line.iter().enumerate().take(17) {
        match HEX_DIGITS[usize::from(byte)] {
            NOT_HEX if at > 0 && byte.is_ascii_whitespace() => {
                return Some((value, line[at..].trim_ascii_start()));
            }
            NOT_HEX => break,
            digit => value = value << 4 | u64::from(digit),
        }
    }
    None
}

const NOT_HEX: u8 = 0xff;

/// A table, because branching on digit or letter mispredicts on every other byte of an address.
static HEX_DIGITS: [u8; 256] = {
    let mut table = [NOT_HEX; 256];
    let mut byte = 0;
    while byte < table.len() {
        if let Some(digit) = (byte as u8 as char).to_digit(16) {
            table[byte] = digit as u8;
        }
        byte += 1;
    }
    table
};

/// Where `part`, a slice of `whole`, starts in it.
pub(crate) fn offset_in(whole: &[u8], part: &[u8]) -> usize {
    part.as_ptr().addr() - whole.as_ptr().addr()
}

/// Counts the lines that could not be parsed.
#[derive(Default)]
pub(crate) struct BadLines {
    count: usize,
    first: usize,
}

impl BadLines {
    pub fn add(&mut self, number: usize) {
        if self.count == 0 {
            self.first = number;
        }
        self.count += 1;
    }

    pub fn describe(&self, expected: &str) -> Option<String> {
        match self.count {
            0 => None,
            1 => Some(format!("line {} is not `{expected}`", self.first)),
            count => Some(format!("{count} lines are not `{expected}`, first line {}", self.first)),
        }
    }
}
