//! C's integer types and arithmetic.

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Type {
    /// 1 for `bool`.
    pub bits: u32,
    pub is_signed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Integer {
    /// Within the range of its type.
    pub value: i128,
    c_type: Type,
}

impl Integer {
    /// The value's bits, without sign extension beyond the width of its C type.
    pub fn unsigned(self) -> u64 {
        Type { is_signed: false, ..self.c_type }.of(self.value).value as u64
    }
}

impl Type {
    pub const INT: Type = Type { bits: 32, is_signed: true };

    /// `None` for a typedef that the kernel alone knows.
    pub fn named(words: &[&str], long_bits: u32) -> Option<Type> {
        let count = |word| words.iter().filter(|&&other| other == word).count();
        let is_signed = count("unsigned") == 0;
        let (bits, is_signed) = match words.last()?.trim_start_matches('_') {
            _ if count("*") > 0 => (long_bits, false),
            _ if count("long") > 0 => (if count("long") > 1 { 64 } else { long_bits }, is_signed),
            _ if count("short") > 0 => (16, is_signed),
            "char" => (8, is_signed),
            "int" | "signed" | "unsigned" | "pid_t" => (32, is_signed),
            "bool" | "Bool" => (1, false),
            "uint" | "gfp_t" | "dev_t" => (32, false),
            "size_t" | "uintptr_t" | "ulong" => (long_bits, false),
            "ssize_t" => (long_bits, true),
            "loff_t" => (64, true),
            name => {
                let prefixes = [("uint", false), ("int", true), ("u", false), ("s", true)];
                let sized = |(prefix, is_signed)| Some((name.strip_prefix(prefix)?, is_signed));
                let (bits, is_signed) = prefixes.into_iter().find_map(sized)?;
                (bits.trim_end_matches("_t").parse().ok().filter(|bits| [8, 16, 32, 64].contains(bits))?, is_signed)
            }
        };
        Some(Type { bits, is_signed })
    }

    /// Converts as a cast does, and then widens to at least `int`.
    pub fn of(self, value: i128) -> Integer {
        let spare = 128 - self.bits;
        let value = match self {
            Type { bits: 1, .. } => (value != 0).into(),
            Type { is_signed: true, .. } => value << spare >> spare,
            _ => value & ((1 << self.bits) - 1),
        };
        Integer { value, c_type: if self.bits < 32 { Type::INT } else { self } }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operator {
    Or,
    And,
    BitOr,
    BitXor,
    BitAnd,
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
    ShiftLeft,
    ShiftRight,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

impl Operator {
    /// The operator and how tightly it binds.
    pub fn written(sign: &str) -> Option<(Operator, u8)> {
        Some(match sign {
            "||" => (Operator::Or, 0),
            "&&" => (Operator::And, 1),
            "|" => (Operator::BitOr, 2),
            "^" => (Operator::BitXor, 3),
            "&" => (Operator::BitAnd, 4),
            "==" => (Operator::Equal, 5),
            "!=" => (Operator::Unequal, 5),
            "<" => (Operator::Less, 6),
            "<=" => (Operator::AtMost, 6),
            ">" => (Operator::Greater, 6),
            ">=" => (Operator::AtLeast, 6),
            "<<" => (Operator::ShiftLeft, 7),
            ">>" => (Operator::ShiftRight, 7),
            "+" => (Operator::Add, 8),
            "-" => (Operator::Subtract, 8),
            "*" => (Operator::Multiply, 9),
            "/" => (Operator::Divide, 9),
            "%" => (Operator::Remainder, 9),
            _ => return None,
        })
    }

    /// `None` for a division by zero or a shift out of range. `right` is not called if `left` decides.
    pub fn apply(self, left: Integer, right: impl FnOnce() -> Option<Integer>) -> Option<Integer> {
        let truth = |is_true: bool| Type::INT.of(is_true.into());
        if matches!((self, left.value != 0), (Operator::Or, true) | (Operator::And, false)) {
            return Some(truth(left.value != 0));
        }
        let right = right()?;
        let rank = |c_type: &Type| (c_type.bits, !c_type.is_signed);
        let common = std::cmp::max_by_key(left.c_type, right.c_type, rank);
        let (a, b) = (common.of(left.value).value, common.of(right.value).value);
        let shift = || (0..64).contains(&right.value).then_some(right.value);
        Some(match self {
            Operator::Or | Operator::And => truth(b != 0),
            Operator::BitOr => common.of(a | b),
            Operator::BitXor => common.of(a ^ b),
            Operator::BitAnd => common.of(a & b),
            Operator::Equal => truth(a == b),
            Operator::Unequal => truth(a != b),
            Operator::Less => truth(a < b),
            Operator::AtMost => truth(a <= b),
            Operator::Greater => truth(a > b),
            Operator::AtLeast => truth(a >= b),
            Operator::ShiftLeft => left.c_type.of(left.value << shift()?),
            Operator::ShiftRight => left.c_type.of(left.value >> shift()?),
            Operator::Add => common.of(a + b),
            Operator::Subtract => common.of(a - b),
            Operator::Multiply => common.of(a.wrapping_mul(b)),
            Operator::Divide => common.of(a.checked_div(b)?),
            Operator::Remainder => common.of(a.checked_rem(b)?),
        })
    }
}
