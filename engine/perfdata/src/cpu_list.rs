//! Lists such as `0-3,8`, as in sysfs, header features and perf's options.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

/// A set of small numbers: CPUs, or levels of parallelism.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct CpuList {
    /// Rising, and neither overlapping nor touching.
    ranges: Vec<RangeInclusive<u32>>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("item {position} of the list, '{item}', {fault}; write a list like 1-4,8")]
pub struct CpuListError {
    /// Counted from 1.
    pub position: usize,
    pub item: String,
    pub fault: String,
}

impl CpuList {
    /// Far above any machine, and small enough to list.
    pub const MAX: u32 = 65_535;

    /// Parses a list whose numbers must lie in `allowed`. An empty text is an error.
    pub fn parse_within(text: &str, allowed: RangeInclusive<u32>) -> Result<CpuList, CpuListError> {
        let ranges = text.split(',').enumerate().map(|(index, item)| {
            parse_item(item, &allowed).map_err(|fault| CpuListError {
                position: index + 1,
                item: item.trim().into(),
                fault,
            })
        });
        Ok(CpuList::from_ranges(ranges.collect::<Result<_, _>>()?))
    }

    fn from_ranges(mut unsorted: Vec<RangeInclusive<u32>>) -> CpuList {
        unsorted.sort_by_key(|range| *range.start());
        let mut ranges: Vec<RangeInclusive<u32>> = Vec::new();
        for range in unsorted {
            match ranges.last_mut() {
                Some(last) if *range.start() <= last.end().saturating_add(1) => {
                    *last = *last.start()..=*last.end().max(range.end());
                }
                _ => ranges.push(range),
            }
        }
        CpuList { ranges }
    }

    pub fn contains(&self, number: u32) -> bool {
        let index = self.ranges.partition_point(|range| *range.end() < number);
        self.ranges.get(index).is_some_and(|range| range.contains(&number))
    }

    pub fn is_empty(&self) -> bool {
        self.ranges.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = u32> + '_ {
        self.ranges.iter().cloned().flatten()
    }
}

fn parse_item(item: &str, allowed: &RangeInclusive<u32>) -> Result<RangeInclusive<u32>, String> {
    let (first, last) = item.split_once('-').unwrap_or((item, item));
    let (first, last) = (parse_number(first, allowed)?, parse_number(last, allowed)?);
    if first > last { Err("runs backwards".into()) } else { Ok(first..=last) }
}

/// A C literal, as perf reads it: `0x10` is 16 and `010` is 8.
fn parse_number(text: &str, allowed: &RangeInclusive<u32>) -> Result<u32, String> {
    let text = text.trim();
    let (digits, radix) = match text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        Some(digits) => (digits, 16),
        None => (text, if text.starts_with('0') { 8 } else { 10 }),
    };
    if digits.is_empty() || !digits.chars().all(|digit| digit.is_digit(radix)) {
        return Err("is not a number or a range of numbers".into());
    }
    let number = u32::from_str_radix(digits, radix).ok().filter(|number| allowed.contains(number));
    number.ok_or_else(|| format!("lies outside {} to {}", allowed.start(), allowed.end()))
}

/// A list of CPUs, which may be empty.
impl FromStr for CpuList {
    type Err = CpuListError;

    fn from_str(text: &str) -> Result<CpuList, CpuListError> {
        if text.trim().is_empty() { Ok(CpuList::default()) } else { CpuList::parse_within(text, 0..=CpuList::MAX) }
    }
}

impl FromIterator<u32> for CpuList {
    fn from_iter<I: IntoIterator<Item = u32>>(numbers: I) -> CpuList {
        CpuList::from_ranges(numbers.into_iter().map(|number| number..=number).collect())
    }
}

impl fmt::Display for CpuList {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for (index, range) in self.ranges.iter().enumerate() {
            write!(out, "{}{}", if index == 0 { "" } else { "," }, range.start())?;
            if range.start() != range.end() {
                write!(out, "-{}", range.end())?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_merge_and_numbers_are_c_literals() {
        let list: CpuList = "8, 0x2,010,3-5,4-6\n".parse().unwrap();
        assert_eq!(list.to_string(), "2-6,8");
        assert_eq!((0..10).filter(|&n| list.contains(n)).collect::<Vec<_>>(), [2, 3, 4, 5, 6, 8]);
    }

    #[test]
    fn no_part_of_a_list_is_ignored() {
        let cases = [
            ("", 1),
            ("0", 1),
            ("4097", 1),
            ("x", 1),
            ("2-1", 1),
            ("1-", 1),
            ("1-2:1", 1),
            ("1,", 2),
            ("1,x", 2),
            ("1,,2", 2),
            ("+1", 1),
            ("09", 1),
        ];
        for (text, position) in cases {
            assert_eq!(CpuList::parse_within(text, 1..=4096).unwrap_err().position, position, "{text}");
        }
    }
}
