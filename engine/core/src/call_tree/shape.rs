//! Classifies the columns of the WEIGHTS query, and derives the operator's output schema.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::{Result, plan_err};

use crate::cell::list_of;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Hash)]
pub(super) struct Shape {
    /// True for a row per tree node, false for a row per stack.
    pub gives_nodes: bool,
    pub keys: Vec<String>,
    /// Columns whose values become extra outer frames, outermost first.
    pub bases: Vec<String>,
    pub leaf: Option<String>,
    /// Each weight column's name, and whether it is an integer.
    pub weights: Vec<(String, bool)>,
}

impl Shape {
    pub fn of(weights: &Schema, gives_nodes: bool) -> Result<Shape> {
        let mut shape = Shape { gives_nodes, ..Shape::default() };
        for field in weights.fields() {
            match field.name().clone() {
                name if name == "stack_id" => {}
                name if name == "leaf" => shape.leaf = Some(name),
                name if name.starts_with("base_") => shape.bases.push(name),
                name if field.data_type().is_numeric() => shape.weights.push((name, field.data_type().is_integer())),
                name => shape.keys.push(name),
            }
        }
        if weights.column_with_name("stack_id").is_none() || !(1..=3).contains(&shape.weights.len()) {
            return plan_err!("the weights of stacks need a column stack_id, and one to three numbers");
        }
        Ok(shape)
    }

    /// The names of all text columns: keys, then bases, then leaf.
    pub fn texts(&self) -> impl Iterator<Item = &String> {
        self.keys.iter().chain(&self.bases).chain(&self.leaf)
    }

    pub fn schema(&self) -> SchemaRef {
        let field = |name: &str, data_type| Field::new(name, data_type, true);
        let mut fields = Vec::from_iter(self.keys.iter().map(|key| field(key, DataType::Utf8View)));
        if self.gives_nodes {
            fields.extend(["node_id", "parent_id", "depth"].map(|name| field(name, DataType::Int64)));
            fields.push(field("name", DataType::Utf8View));
        } else {
            fields.push(field("stack", list_of(DataType::Utf8View)));
        }
        let prefixes: &[&str] = if self.gives_nodes { &["self_", "total_", "whole_"] } else { &["", "whole_"] };
        for (name, is_integer) in &self.weights {
            let data_type = if *is_integer { DataType::Int64 } else { DataType::Float64 };
            fields.extend(prefixes.iter().map(|prefix| field(&format!("{prefix}{name}"), data_type.clone())));
        }
        Arc::new(Schema::new(fields))
    }
}
