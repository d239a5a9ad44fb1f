//! What all the functions share: a name, argument types and documentation, given in one place.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::compute::can_cast_types;
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::logical_expr::{
    ColumnarValue, DocSection, Documentation, ScalarFunctionArgs, ScalarUDFImpl, Signature, Volatility,
};

pub(crate) const TEXT: DataType = DataType::Utf8View;
/// An argument that is not cast. The function checks its type.
pub(crate) const AS_GIVEN: DataType = DataType::Null;

pub(crate) fn list_of(item: DataType) -> DataType {
    DataType::List(Arc::new(Field::new_list_field(item, true)))
}

/// How a function is called.
#[derive(Debug)]
pub(crate) struct Declaration {
    pub name: &'static str,
    arguments: Vec<DataType>,
    pub returns: DataType,
    pub signature: Signature,
    pub documentation: Documentation,
}

impl Declaration {
    /// `syntax` is like `ratio(a, b)`. Arguments are cast to the given types.
    pub fn new(
        syntax: &'static str,
        arguments: &[DataType],
        returns: DataType,
        description: &str,
        example: &str,
    ) -> Self {
        let section = DocSection { include: true, label: "perfql", description: None };
        Declaration {
            name: syntax.split_once('(').map_or(syntax, |(name, _)| name),
            arguments: arguments.to_vec(),
            returns,
            signature: Signature::user_defined(Volatility::Immutable),
            documentation: Documentation::builder(section, description, syntax).with_sql_example(example).build(),
        }
    }

    pub fn coerce(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        let fits = |(given, wanted): (&DataType, &DataType)| {
            given.is_null()
                || *wanted == AS_GIVEN
                || given.is_nested() == wanted.is_nested() && can_cast_types(given, wanted)
        };
        if given.len() != self.arguments.len() || !given.iter().zip(&self.arguments).all(fits) {
            return plan_err!("call it as {}", self.documentation.syntax_example);
        }
        Ok(given
            .iter()
            .zip(&self.arguments)
            .map(|(given, wanted)| if *wanted == AS_GIVEN { given } else { wanted }.clone())
            .collect())
    }
}

/// A function from arrays of equal length to an array. Two are the same if their names are.
#[derive(Debug)]
pub(crate) struct DeclaredFunction<Run> {
    pub declaration: Declaration,
    pub run: Run,
}

impl<Run> PartialEq for DeclaredFunction<Run> {
    fn eq(&self, other: &Self) -> bool {
        self.declaration.name == other.declaration.name
    }
}

impl<Run> Eq for DeclaredFunction<Run> {}

impl<Run> Hash for DeclaredFunction<Run> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.declaration.name.hash(state);
    }
}

pub(crate) type Scalar = DeclaredFunction<fn(&[ArrayRef]) -> Result<ArrayRef>>;

impl ScalarUDFImpl for Scalar {
    fn name(&self) -> &str {
        self.declaration.name
    }

    fn signature(&self) -> &Signature {
        &self.declaration.signature
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        self.declaration.coerce(given)
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.declaration.returns.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        invoke(self.run, &call.args)
    }

    fn documentation(&self) -> Option<&Documentation> {
        Some(&self.declaration.documentation)
    }
}

pub(crate) fn invoke(run: fn(&[ArrayRef]) -> Result<ArrayRef>, arguments: &[ColumnarValue]) -> Result<ColumnarValue> {
    let result = run(&ColumnarValue::values_to_arrays(arguments)?)?;
    if arguments.iter().all(|argument| matches!(argument, ColumnarValue::Scalar(_))) {
        return Ok(ColumnarValue::Scalar(ScalarValue::try_from_array(&result, 0)?));
    }
    Ok(ColumnarValue::Array(result))
}

/// Parses an argument that is nearly always the same in every row, only when it changes.
pub(crate) struct LastParsed<'a, T>(Option<(&'a str, T)>);

impl<'a, T> LastParsed<'a, T> {
    pub fn new() -> Self {
        LastParsed(None)
    }

    pub fn get(&mut self, text: &'a str, parse: impl FnOnce(&str) -> Result<T>) -> Result<&T> {
        // The rows of a constant share its bytes, which may be many.
        let kept = self.0.take().filter(|(last, _)| std::ptr::eq(*last, text) || *last == text);
        Ok(&self.0.insert(kept.map_or_else(|| parse(text).map(|parsed| (text, parsed)), Ok)?).1)
    }
}
