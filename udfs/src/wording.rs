//! Durations, threads and commands as a person would name them.

use std::path::Path;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, StringViewArray};
use datafusion::arrow::datatypes::{DataType, Float64Type};
use datafusion::common::Result;

use crate::scalar::{Declaration, Scalar, TEXT};

const SOURCE_ENDINGS: [&str; 20] = [
    "c", "cc", "cpp", "cxx", "C", "m", "S", "rs", "go", "java", "kt", "scala", "f90", "cu", "zig", "py", "js", "ts",
    "rb", "lua",
];
/// A longer path loses its first folders.
const SHORT_PATH: usize = 20;

pub(crate) fn functions() -> Vec<Scalar> {
    let duration = Declaration::new(
        "format_duration(nanoseconds)",
        &[DataType::Float64],
        TEXT,
        "A length of time in two or three digits, such as 1.2 s or 340 ms.",
        "SELECT format_duration(end_time - start_time) FROM runs",
    );
    let amount = Declaration::new(
        "format_amount(number, unit)",
        &[DataType::Float64, TEXT],
        TEXT,
        "A sum of periods with the unit that events gives, such as 340 ms, 1.2 MB or 41 objects.",
        "SELECT format_amount(sum(period), unit) FROM samples JOIN events USING (profile, event) GROUP BY event, unit",
    );
    let percent = Declaration::new(
        "format_percent(fraction)",
        &[DataType::Float64],
        TEXT,
        "A fraction in whole percent, such as 42%.",
        "SELECT format_percent(ratio(on_cpu, end_time - start_time)) FROM runs",
    );
    let pool = Declaration::new(
        "pool_name(comm)",
        &[TEXT],
        TEXT,
        "A thread's name with * for its last number, which is the same for all threads of a pool.",
        "SELECT pool_name(comm), sum(on_cpu) FROM thread_times GROUP BY 1",
    );
    let file = Declaration::new(
        "command_file(cmdline)",
        &[TEXT],
        TEXT,
        "The first source file or script among a command's arguments, with as many of its folders as fit in 20 characters.",
        "SELECT command_file(cmdline), on_cpu FROM processes",
    );
    vec![
        Scalar { declaration: duration, run: |arguments| map_number(arguments, format_duration) },
        Scalar { declaration: amount, run: format_amounts },
        Scalar { declaration: percent, run: |arguments| map_number(arguments, |it| format!("{:.0}%", 100.0 * it)) },
        Scalar { declaration: pool, run: |arguments| map_text(arguments, |comm| Some(pool_name(comm))) },
        Scalar { declaration: file, run: |arguments| map_text(arguments, command_file) },
    ]
}

fn map_text(arguments: &[ArrayRef], map: fn(&str) -> Option<String>) -> Result<ArrayRef> {
    Ok(Arc::new(StringViewArray::from_iter(arguments[0].as_string_view().iter().map(|text| map(text?)))))
}

fn map_number(arguments: &[ArrayRef], map: fn(f64) -> String) -> Result<ArrayRef> {
    Ok(Arc::new(StringViewArray::from_iter(arguments[0].as_primitive::<Float64Type>().iter().map(|it| it.map(map)))))
}

fn format_amounts(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let pairs = arguments[0].as_primitive::<Float64Type>().iter().zip(arguments[1].as_string_view());
    Ok(Arc::new(StringViewArray::from_iter(pairs.map(|(number, unit)| Some(format_amount(number?, unit))))))
}

/// A sum of periods in its event's unit, which may be unknown.
pub fn format_amount(number: f64, unit: Option<&str>) -> String {
    let plain = |number: f64| (number * 1e3).round() / 1e3;
    match unit {
        Some("ns") => format_duration(number),
        Some("bytes") => {
            let sizes = [("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)];
            match sizes.into_iter().find(|(_, size)| number.abs() >= 0.9995 * size) {
                Some((name, size)) => format!("{:.*} {name}", usize::from(number.abs() < 9.95 * size), number / size),
                None => format!("{number:.0} B"),
            }
        }
        Some("millionths") => plain(number / 1e6).to_string(),
        Some(unit @ ("samples" | "objects" | "events")) if number == 1.0 => format!("1 {}", unit.trim_end_matches('s')),
        Some(unit) => format!("{} {unit}", plain(number)),
        None => plain(number).to_string(),
    }
}

fn format_duration(nanoseconds: f64) -> String {
    // Each unit with its size, and the least that is shown in it.
    let units =
        [("h", 3600e9, 7200e9), ("min", 60e9, 600e9), ("s", 1e9, 999.5e6), ("ms", 1e6, 999.5e3), ("µs", 1e3, 999.5)];
    match units.into_iter().find(|(.., least)| nanoseconds.abs() >= *least) {
        Some((unit, size, _)) => {
            let number = nanoseconds / size;
            format!("{number:.*} {unit}", usize::from(number.abs() < 9.95))
        }
        None if nanoseconds == 0.0 => "0 ms".into(),
        None => format!("{nanoseconds:.0} ns"),
    }
}

fn pool_name(comm: &str) -> String {
    let Some(last) = comm.rfind(|it: char| it.is_ascii_digit()) else { return comm.into() };
    format!("{}*{}", comm[..last].trim_end_matches(|it: char| it.is_ascii_digit()), &comm[last + 1..])
}

/// The first source file or script among a command's arguments.
pub fn command_file(cmdline: &str) -> Option<String> {
    let is_source =
        |word: &&str| Path::new(word).extension().is_some_and(|it| SOURCE_ENDINGS.iter().any(|ending| it == *ending));
    let mut path = cmdline.split(' ').skip(1).filter(|word| !word.starts_with('-')).find(is_source)?;
    while let Some((_, rest)) = path.split_once('/').filter(|_| path.len() > SHORT_PATH) {
        path = rest;
    }
    Some(path.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_never_rounds_up_to_a_fourth_digit() {
        let shown = [0.0, 12.0, 9_960.0, 340.4e6, 999.6e6, 1.24e9, 95e9, 900e9].map(format_duration);
        assert_eq!(shown, ["0 ms", "12 ns", "10 µs", "340 ms", "1.0 s", "1.2 s", "95 s", "15 min"]);
    }

    #[test]
    fn a_pool_is_named_without_the_last_number() {
        let names = ["pool-1-thread-12", "GC Thread#0", "worker 3 (io)", "main"].map(pool_name);
        assert_eq!(names, ["pool-1-thread-*", "GC Thread#*", "worker * (io)", "main"]);
    }

    #[test]
    fn a_compiler_is_known_by_its_source_file() {
        let compile = "/usr/lib/gcc/cc1 -quiet -I/x/y.c -imultiarch *** /home/build/lua-5.4.6/src/lvm.c -o /tmp/a.s";
        assert_eq!(command_file(compile).as_deref(), Some("lua-5.4.6/src/lvm.c"));
        assert_eq!(command_file("make -j2 all"), None);
    }
}
