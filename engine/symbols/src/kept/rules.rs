//! Unwinding rules, to and from their stored form.

use super::format::{self, Value};
use crate::unwind::{Cfa, RESUME, Rule, Saved};

pub(crate) fn store(offset: u64, is_return: bool, rule: &Rule) -> format::Rule {
    let of = |register: u16| Value { register: register.into(), ..Value::default() };
    let frame = match rule.cfa() {
        Cfa::Register(register, offset) => Value { offset: Some(*offset), ..of(*register) },
        Cfa::Expression(code) => Value { expression: Some(code.to_vec()), ..of(0) },
    };
    let saved = rule.saved().iter().map(|(register, place)| {
        let value = Value { is_in_memory: matches!(place, Saved::At(_) | Saved::AtExpression(_)), ..of(*register) };
        match place {
            Saved::Nowhere => value,
            Saved::At(offset) | Saved::Is(offset) => Value { offset: Some(*offset), ..value },
            Saved::InRegister(other) => Value { other_register: Some((*other).into()), ..value },
            Saved::AtExpression(code) | Saved::IsExpression(code) => Value { expression: Some(code.to_vec()), ..value },
        }
    });
    format::Rule { offset, is_return, is_signal_frame: rule.is_signal_frame, frame, saved: saved.collect() }
}

/// `None` if it names a register that there is not.
pub(crate) fn restore(rule: &format::Rule) -> Option<Rule> {
    let cfa = match &rule.frame.expression {
        Some(code) => Cfa::Expression(code[..].into()),
        None => Cfa::Register(rule.frame.register.try_into().ok()?, rule.frame.offset?),
    };
    let saved = rule.saved.iter().map(|value| {
        let place = match (value.offset, &value.expression, value.other_register, value.is_in_memory) {
            (Some(offset), _, _, true) => Saved::At(offset),
            (Some(offset), _, _, false) => Saved::Is(offset),
            (_, Some(code), _, true) => Saved::AtExpression(code[..].into()),
            (_, Some(code), _, false) => Saved::IsExpression(code[..].into()),
            (_, _, Some(other), _) => Saved::InRegister(other.try_into().ok()?),
            _ => Saved::Nowhere,
        };
        Some((u16::try_from(value.register).ok().filter(|register| *register <= RESUME)?, place))
    });
    Some(Rule::new(cfa, saved.collect::<Option<_>>()?).of_signal_frame(rule.is_signal_frame))
}
