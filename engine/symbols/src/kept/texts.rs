//! The paths and names of one kept part, which its messages refer to by position.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::format;
use crate::source::{SourceFrame, SourceLine};

pub(super) struct Texts(Vec<Arc<str>>);

impl Texts {
    pub fn new(texts: Vec<String>) -> Self {
        Texts(texts.into_iter().map(Arc::from).collect())
    }

    pub fn get(&self, position: u32) -> Option<Arc<str>> {
        self.0.get(position as usize).cloned()
    }

    pub fn line(&self, line: Option<format::Line>) -> Option<SourceLine> {
        Some(SourceLine { path: self.get(line?.path)?, line: line?.number })
    }

    pub fn frames(&self, frames: &[format::Frame]) -> Vec<SourceFrame> {
        Vec::from_iter(frames.iter().map(|frame| SourceFrame {
            function: frame.function.and_then(|text| self.get(text)),
            line: self.line(frame.line),
            function_line: frame.function_line,
        }))
    }
}

#[derive(Default)]
pub(crate) struct TextWriter {
    pub texts: Vec<String>,
    positions: FxHashMap<Arc<str>, u32>,
}

impl TextWriter {
    pub fn text(&mut self, text: Arc<str>) -> u32 {
        *self.positions.entry(text).or_insert_with_key(|text| {
            self.texts.push(text.to_string());
            self.texts.len() as u32 - 1
        })
    }

    pub fn line(&mut self, line: Option<SourceLine>) -> Option<format::Line> {
        line.map(|SourceLine { path, line }| format::Line { path: self.text(path), number: line })
    }

    pub fn frames(&mut self, frames: Vec<SourceFrame>) -> Vec<format::Frame> {
        Vec::from_iter(frames.into_iter().map(|frame| format::Frame {
            function: frame.function.map(|name| self.text(name)),
            line: self.line(frame.line),
            function_line: frame.function_line,
        }))
    }
}
