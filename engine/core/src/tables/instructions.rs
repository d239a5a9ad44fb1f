//! `instructions`: the sampled functions, disassembled.

use std::rc::Rc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use itertools::Itertools;
use perfql_profile::Diagnostic;
use perfql_profile::index::ObjectEntry;
use perfql_profile::resolve::{CodeLookup, Symbol, unresolved_diagnostic};
use perfql_symbols::{Flow, Instruction, InstructionSet, SourceFrame, SourceLine, Speller};

use crate::cell::{Address, owned_text_array};
use crate::error::Error;
use crate::scan::{Columns, Facets, Reach, Scan, Sink, Table};

pub(super) struct Instructions;

struct Function<'a> {
    object: &'a ObjectEntry,
    code: CodeLookup<'a>,
    symbol: Symbol<'a>,
}

pub(super) struct Row<'a> {
    function: Rc<Function<'a>>,
    instruction: Instruction,
    /// Innermost first. Empty unless they are projected.
    frames: Vec<SourceFrame>,
}

impl Row<'_> {
    fn line(&self) -> Option<&SourceLine> {
        self.frames.first()?.line.as_ref()
    }
}

impl Table for Instructions {
    const NAME: &'static str = "instructions";
    const DESCRIPTION: &'static str = "One row for each instruction of each function that has samples, on x86 and AArch64. Filter on symbol or dso to disassemble less.";
    const REACH: Reach = Reach::Records;
    const FILTERED: &'static [&'static str] = &["dso", "symbol"];

    type Row<'a> = Row<'a>;

    fn columns<'a>(columns: &mut Columns<'a, Row<'a>>) {
        const SAME: &str = "As in samples.";
        let texts = |is_intel| {
            move |rows: &[Row]| {
                let mut speller = Speller::new(is_intel);
                owned_text_array(rows.iter().map(|row| Some(speller.text(&row.instruction))))
            }
        };
        columns
            .add("dso", SAME, |row| row.function.object.name.as_str())
            .add("symbol", SAME, |row| row.function.symbol.name())
            .add("dso_offset", SAME, |row| Address(row.instruction.offset))
            .add("symbol_offset", SAME, |row| row.instruction.offset.wrapping_sub(row.function.symbol.range().start))
            .add("size", "In bytes.", |row| u32::from(row.instruction.size))
            .array(
                "text",
                "In AT&T syntax on x86. Addresses in it are offsets, as dso_offset is.",
                DataType::Utf8View,
                texts(false),
            )
            .add("jump_target", "The dso_offset that a direct jump or call leads to.", |row| {
                row.instruction.target.map(Address)
            })
            .needing(Facets::SOURCE)
            .text("srcpath", SAME, |row| Some(&row.line()?.path))
            .add("line", "The line, in the innermost inlined function.", |row| Some(row.line()?.line))
            .text("own_srcpath", "The file of own_srcline in samples.", |row| {
                Some(&SourceFrame::own_line(&row.frames)?.path)
            })
            .add("own_line", "Its line.", |row| Some(SourceFrame::own_line(&row.frames)?.line))
            .text("inlined", "The innermost inlined function, if there is one.", |row| {
                row.frames.split_last()?.1.first()?.function.as_deref()
            })
            .needing(Facets::default())
            .array("intel_text", "text, in Intel's syntax.", DataType::Utf8View, texts(true))
            .add("flow", "jump, call or return, or else NULL.", |row| row.instruction.flow.map(Flow::name))
            .add("target_symbol", "The function that holds jump_target, if that is another.", |row| {
                let target = row.instruction.target.filter(|target| !row.function.symbol.range().contains(target))?;
                Some(row.function.code.at(target).symbol()?.name())
            })
            .add("signature", SAME, |row| row.function.symbol.signature())
            .add("symbol_start", SAME, |row| Address(row.function.symbol.range().start))
            .add("dso_path", SAME, |row| row.function.object.path.as_str());
    }

    fn rows<'a>(scan: &'a Scan<'a>, out: &mut Sink<'a, '_, Row<'a>>) -> Result<()> {
        let (index, sampled) = (scan.index()?, scan.profile.sampled_code().map_err(Error::File)?);
        let Some(set) = InstructionSet::of(index.arch()) else {
            let message =
                format!("code for {} is not disassembled, only for x86 and AArch64; use objdump", index.arch());
            scan.warn([Diagnostic::warning("no_code", 1, message)]);
            return Ok(());
        };
        let objects = sampled.by_object(index).map(|(id, places)| (index.objects.get(id), places));
        for (object, places) in objects.filter(|(object, _)| scan.filters.allows_text("dso", &object.name)) {
            let functions = places.filter_map(|code| Some(Function { object, code, symbol: code.symbol()? }));
            let functions = functions.unique_by(|function| function.symbol.id);
            let functions =
                functions.filter(|it| scan.filters.allows_text("symbol", it.symbol.name())).map(Rc::new).collect_vec();
            let mut lacks_code = false;
            for function in &functions[scan.share(functions.len())] {
                let instructions = function.code.object().instructions(function.symbol.id, set);
                lacks_code |= instructions.is_none();
                out.extend(instructions.into_iter().flatten().map(|instruction| {
                    let frames =
                        scan.facets.has(Facets::SOURCE).then(|| function.code.at(instruction.offset).source_frames());
                    Row { function: function.clone(), instruction, frames: frames.unwrap_or_default() }
                }))?;
            }
            scan.warn(lacks_code.then(|| missing_code(object)));
            scan.warn(
                scan.filters
                    .text_count("symbol")
                    .is_none()
                    .then(|| unresolved_diagnostic(index, object.id, false))
                    .flatten(),
            );
        }
        Ok(())
    }
}

fn missing_code(object: &ObjectEntry) -> Diagnostic {
    let advice = match () {
        _ if object.is_kernel() => "pass --vmlinux, or install the kernel's debug package",
        _ if object.is_jit() => "have the runtime write a jitdump, since a perf map holds only names",
        _ => "pass --symfs with a folder that holds the profiled file",
    };
    Diagnostic::warning(
        "no_code",
        1,
        format!("the code of {} is not at hand, so it has no instructions; {advice}", object.name),
    )
}
