//! Questions about a stack: a list of names, innermost first.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, ListArray, StringViewArray, StructArray, UInt32Array,
};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::{DataType, Field, Fields};
use datafusion::common::{Result, exec_datafusion_err};
use regex::Regex;
use rustc_hash::FxHashSet;

use crate::scalar::{Declaration, LastParsed, Scalar, TEXT, list_of};

pub(crate) fn functions() -> Vec<Scalar> {
    let function = |syntax, returns, description, example, run| Scalar {
        declaration: Declaration::new(syntax, &[list_of(TEXT), TEXT], returns, description, example),
        run,
    };
    let calls = Declaration::new(
        "calls_in(stack)",
        &[list_of(TEXT)],
        list_of(DataType::Struct(call_fields())),
        "The distinct calls on a stack, innermost first, each with its caller and callee.",
        "SELECT unnest(calls_in(stack)) FROM stacks",
    );
    vec![
        Scalar { declaration: calls, run: calls_in },
        Scalar {
            declaration: Declaration::new(
                "_function_name(name)",
                &[TEXT],
                TEXT,
                "The name itself. As in under(), a constant that no stack has gets a warning.",
                "SELECT _function_name('main')",
            ),
            run: |arguments| Ok(arguments[0].clone()),
        },
        function(
            "under(stack, name)",
            DataType::Boolean,
            "Whether the function is on the stack, as the sampled one or as a caller.",
            "SELECT count(*) FROM samples WHERE under(stack, 'main') AND NOT under(stack, 'malloc')",
            under,
        ),
        function(
            "caller(stack, name)",
            TEXT,
            "The function that called name, past any recursion. NULL if name is not on the stack or is outermost.",
            "SELECT caller(stack, 'malloc'), sum(period) FROM samples WHERE under(stack, 'malloc') GROUP BY 1",
            |arguments| {
                pick(arguments, |stack, name| {
                    stack
                        .places()
                        .skip_while(|&place| stack.name(place) != Some(name))
                        .find(|&place| stack.name(place) != Some(name))
                })
            },
        ),
        function(
            "callee(stack, name)",
            TEXT,
            "The function that the innermost frame of name called. NULL if name is not on the stack or was itself running.",
            "SELECT callee(stack, 'main'), sum(period) FROM samples WHERE under(stack, 'main') GROUP BY 1",
            |arguments| {
                pick(arguments, |stack, name| {
                    stack.find(name).filter(|&place| place > stack.places.start).map(|place| place - 1)
                })
            },
        ),
        function(
            "innermost_match(stack, regex)",
            TEXT,
            "The innermost name on the stack that the regular expression matches.",
            "SELECT innermost_match(stack, '^(read|write)'), count(*) FROM samples GROUP BY 1",
            |arguments| pick_match(arguments, |stack, regex| stack.places().find(|&place| stack.matches(place, regex))),
        ),
        function(
            "outermost_match(stack, regex)",
            TEXT,
            "The outermost name on the stack that the regular expression matches.",
            "SELECT outermost_match(stack, '^__x64_sys_'), count(*) FROM samples GROUP BY 1",
            |arguments| {
                pick_match(arguments, |stack, regex| stack.places().rfind(|&place| stack.matches(place, regex)))
            },
        ),
    ]
}

/// One row's stack, as places among all the batch's names.
struct Stack<'a> {
    names: &'a StringViewArray,
    places: Range<usize>,
}

impl Stack<'_> {
    fn places(&self) -> Range<usize> {
        self.places.clone()
    }

    fn name(&self, place: usize) -> Option<&str> {
        name_at(self.names, place)
    }

    fn matches(&self, place: usize, regex: &Regex) -> bool {
        self.name(place).is_some_and(|name| regex.is_match(name))
    }

    fn find(&self, name: &str) -> Option<usize> {
        self.places().find(|&place| self.name(place) == Some(name))
    }
}

fn name_at(names: &StringViewArray, place: usize) -> Option<&str> {
    names.is_valid(place).then(|| names.value(place))
}

/// Each row's stack and text, if neither is NULL.
fn rows(arguments: &[ArrayRef]) -> impl Iterator<Item = Option<(Stack<'_>, &str)>> {
    let stacks: &ListArray = arguments[0].as_list();
    let names = stacks.values().as_string_view();
    let places = stacks.offsets().windows(2).map(|ends| ends[0] as usize..ends[1] as usize);
    let rows = places.zip(arguments[1].as_string_view()).enumerate();
    rows.map(move |(row, (places, text))| Some((Stack { names, places }, text.filter(|_| stacks.is_valid(row))?)))
}

fn under(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    Ok(Arc::new(
        rows(arguments).map(|row| row.map(|(stack, name)| stack.find(name).is_some())).collect::<BooleanArray>(),
    ))
}

fn call_fields() -> Fields {
    ["caller", "callee"].map(|name| Field::new(name, TEXT, true)).to_vec().into()
}

fn calls_in(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let stacks: &ListArray = arguments[0].as_list();
    let names = stacks.values().as_string_view();
    let (mut callees, mut seen) = (Vec::new(), FxHashSet::default());
    let lengths = stacks.offsets().windows(2).map(|ends| {
        seen.clear();
        let is_new = |&callee: &u32| seen.insert([0, 1].map(|outer| name_at(names, callee as usize + outer)));
        callees.extend((ends[0] as u32..(ends[1] as u32).saturating_sub(1)).filter(is_new));
        seen.len()
    });
    let offsets = OffsetBuffer::from_lengths(lengths);
    let callers = names_at(arguments, callees.iter().map(|callee| callee + 1).collect())?;
    let calls = StructArray::try_new(call_fields(), vec![callers, names_at(arguments, callees.into())?], None)?;
    let item = Arc::new(Field::new_list_field(calls.data_type().clone(), true));
    Ok(Arc::new(ListArray::try_new(item, offsets, Arc::new(calls), stacks.nulls().cloned())?))
}

fn names_at(arguments: &[ArrayRef], places: UInt32Array) -> Result<ArrayRef> {
    Ok(take(arguments[0].as_list::<i32>().values(), &places, None)?)
}

fn pick(arguments: &[ArrayRef], choose: fn(&Stack, &str) -> Option<usize>) -> Result<ArrayRef> {
    names_at(
        arguments,
        rows(arguments)
            .map(|row| row.and_then(|(stack, name)| choose(&stack, name)).map(|place| place as u32))
            .collect(),
    )
}

fn pick_match(arguments: &[ArrayRef], choose: fn(&Stack, &Regex) -> Option<usize>) -> Result<ArrayRef> {
    let compile = |pattern: &str| Regex::new(pattern).map_err(|error| exec_datafusion_err!("{error}"));
    let mut last = LastParsed::new();
    let places = rows(arguments).map(|row| {
        let Some((stack, pattern)) = row else { return Ok(None) };
        Ok(choose(&stack, last.get(pattern, compile)?).map(|place| place as u32))
    });
    names_at(arguments, places.collect::<Result<_>>()?)
}
