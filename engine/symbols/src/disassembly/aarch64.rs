//! The text of AArch64 instructions. The decoder knows no aliases, such as `mov` and `cmp`, which are what people read.

use disarm64::InsnDisplay;

const CONDITIONS: [&str; 16] =
    ["eq", "ne", "cs", "cc", "mi", "pl", "vs", "vc", "hi", "ls", "ge", "lt", "gt", "le", "al", "nv"];

pub(super) fn text(word: u32, offset: u64) -> String {
    let plain =
        vector_list(word).or_else(|| disarm64::decoder::decode(word).map(|it| it.display_at(offset).to_string()));
    let plain = plain.unwrap_or_else(|| format!(".inst {word:#010x}"));
    let (mnemonic, operands) = plain.split_once(char::is_whitespace).unwrap_or((&plain, ""));
    if operands.contains(':') {
        // The decoder has only placeholders for some operands, such as those of SVE.
        return format!("{mnemonic:6} (operands not decoded: {word:#010x})");
    }
    let (mnemonic, operands) = alias(word, mnemonic, &Vec::from_iter(operands.trim().split(", ")))
        .unwrap_or((mnemonic, operands.trim().into()));
    format!("{mnemonic:6} {operands}").trim_end().into()
}

fn field(word: u32, lowest: u32, bits: u32) -> u32 {
    word >> lowest & ((1 << bits) - 1)
}

fn alias(word: u32, mnemonic: &str, operands: &[&str]) -> Option<(&'static str, String)> {
    let width = 32 << (word >> 31);
    let moved = u64::from(field(word, 5, 16)) << (16 * field(word, 21, 2));
    let inverse = CONDITIONS[field(word, 12, 4) as usize ^ 1];
    let without = |name, at: usize| (name, [&operands[..at], &operands[at + 1..]].concat().join(", "));
    Some(match (mnemonic, operands) {
        ("subs", ["xzr" | "wzr", ..]) => without("cmp", 0),
        ("adds", ["xzr" | "wzr", ..]) => without("cmn", 0),
        ("ands", ["xzr" | "wzr", ..]) => without("tst", 0),
        ("orr", [_, "xzr" | "wzr", _]) => without("mov", 1),
        ("orn", [_, "xzr" | "wzr", ..]) => without("mvn", 1),
        ("sub", [_, "xzr" | "wzr", ..]) => without("neg", 1),
        ("add", ["sp", _, "#0x0"] | [_, "sp", "#0x0"]) => without("mov", 2),
        ("madd", [_, _, _, "xzr" | "wzr"]) => without("mul", 3),
        ("smaddl", [_, _, _, "xzr"]) => without("smull", 3),
        ("umaddl", [_, _, _, "xzr"]) => without("umull", 3),
        ("ret", ["x30"]) => ("ret", String::new()),
        // The decoder misreads the sizes in these two.
        ("fcvt", _) => {
            let register = |size, lowest| {
                format!("{}{}", ["s", "d", "?", "h"][field(word, size, 2) as usize], field(word, lowest, 5))
            };
            ("fcvt", format!("{}, {}", register(15, 0), register(22, 5)))
        }
        ("ld1r", [_, address @ ..]) => ("ld1r", format!("{{{}}}, {}", vector(word, 0), address.join(", "))),
        ("lslv", _) => ("lsl", operands.join(", ")),
        ("lsrv", _) => ("lsr", operands.join(", ")),
        ("asrv", _) => ("asr", operands.join(", ")),
        ("movz", [to, ..]) => ("mov", format!("{to}, #{moved:#x}")),
        ("movn", [to, ..]) => ("mov", format!("{to}, #{:#x}", !moved & u64::MAX >> (64 - width))),
        ("csinc", [to, "xzr" | "wzr", "xzr" | "wzr", _]) => ("cset", format!("{to}, {inverse}")),
        ("csinv", [to, "xzr" | "wzr", "xzr" | "wzr", _]) => ("csetm", format!("{to}, {inverse}")),
        ("ubfm" | "sbfm", [to, from, ..]) => {
            let (is_signed, rotation, top) = (mnemonic == "sbfm", field(word, 16, 6), field(word, 10, 6));
            let named = |unsigned, signed| if is_signed { signed } else { unsigned };
            match (rotation, top) {
                _ if top == width - 1 => (named("lsr", "asr"), format!("{to}, {from}, #{rotation}")),
                (0, 31) if is_signed => ("sxtw", format!("{to}, w{}", &from[1..])),
                _ if top >= rotation => {
                    (named("ubfx", "sbfx"), format!("{to}, {from}, #{rotation}, #{}", top - rotation + 1))
                }
                _ if top + 1 == rotation && !is_signed => {
                    ("lsl", format!("{to}, {from}, #{}", width.checked_sub(rotation)?))
                }
                _ => {
                    (named("ubfiz", "sbfiz"), format!("{to}, {from}, #{}, #{}", width.checked_sub(rotation)?, top + 1))
                }
            }
        }
        _ => return None,
    })
}

/// One of the vectors that a load or store lists, with its arrangement.
fn vector(word: u32, position: u32) -> String {
    let (bytes, size) = (8 << field(word, 30, 1), field(word, 10, 2));
    format!("v{}.{}{}", (field(word, 0, 5) + position) % 32, bytes >> size, ["b", "h", "s", "d"][size as usize])
}

/// A load or store of whole vectors. The decoder takes them all for `ld4` or `st4`.
fn vector_list(word: u32) -> Option<String> {
    let (interleaved, count) = match field(word, 12, 4) {
        _ if word & 0xbf20_0000 != 0x0c00_0000 => return None,
        0b0000 => (4, 4),
        0b0010 => (1, 4),
        0b0100 => (3, 3),
        0b0110 => (1, 3),
        0b0111 => (1, 1),
        0b1000 => (2, 2),
        0b1010 => (1, 2),
        _ => return None,
    };
    let bytes = 8 << field(word, 30, 1);
    let vectors = if count == 1 { vector(word, 0) } else { format!("{}-{}", vector(word, 0), vector(word, count - 1)) };
    let base = if field(word, 5, 5) == 31 { "sp".into() } else { format!("x{}", field(word, 5, 5)) };
    let step = match (field(word, 23, 1), field(word, 16, 5)) {
        (0, _) => String::new(),
        (_, 31) => format!(", #{}", bytes * count),
        (_, register) => format!(", x{register}"),
    };
    Some(format!("{}{interleaved} {{{vectors}}}, [{base}]{step}", ["st", "ld"][field(word, 22, 1) as usize]))
}

#[cfg(test)]
mod tests {
    #[test]
    fn aliases_and_vectors_are_those_of_objdump() {
        let known = [
            (0x910003fd, "mov    x29, sp"),
            (0xeb01001f, "cmp    x0, x1"),
            (0x12800000, "mov    w0, #0xffffffff"),
            (0xd37df000, "lsl    x0, x0, #3"),
            (0x1a9f17e0, "cset   w0, eq"),
            (0x1e22c000, "fcvt   d0, s0"),
            (0x4c407020, "ld1    {v0.16b}, [x1]"),
            (0x4d40cc01, "ld1r   {v1.2d}, [x0]"),
            (0xd65f03c0, "ret"),
        ];
        assert_eq!(known.map(|(word, _)| super::text(word, 0)), known.map(|(_, text)| text));
    }
}
