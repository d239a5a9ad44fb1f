//! `instructions`: the sampled functions, disassembled.

use std::rc::Rc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use itertools::Itertools;
use perfql_profile::Diagnostic;
use perfql_profile::index::ObjectEntry;
use perfql_profile::resolve::{CodeLookup, SampledCode, Symbol, unresolved_diagnostic};
use perfql_symbols::{Flow, Instruction, InstructionSet, Reference, SourceFrame, SourceLine, Speller, Stretch};

use crate::cell::{Address, owned_text_array};
use crate::error::Error;
use crate::scan::{Columns, Facets, Reach, Scan, Sink, Table};

/// With `OF_CALLERS`, covers every function in any stack. That requires interning stacks, so it is a separate table.
pub(super) struct Instructions<const OF_CALLERS: bool>;

struct Disassembled<'a> {
    object: &'a ObjectEntry,
    code: CodeLookup<'a>,
    symbol: Symbol<'a>,
    /// This and `references` are empty unless a projected column needs them.
    stretches: Vec<Stretch>,
    references: Vec<Reference>,
}

pub(super) struct Row<'a> {
    function: Rc<Disassembled<'a>>,
    instruction: Instruction,
}

impl Row<'_> {
    /// The source frames at this instruction, innermost first.
    fn frames(&self) -> &[SourceFrame] {
        let stretches = &self.function.stretches;
        let begun = stretches.partition_point(|stretch| stretch.offset <= self.instruction.offset);
        stretches[..begun].last().map_or(&[], |stretch| &stretch.frames)
    }

    fn line(&self) -> Option<&SourceLine> {
        self.frames().first()?.line.as_ref()
    }

    fn reference(&self, is_callee: bool) -> Option<&str> {
        let references = &self.function.references;
        let found = &references[references.binary_search_by_key(&self.instruction.offset, |it| it.offset).ok()?];
        (found.is_callee == is_callee).then_some(&found.name)
    }

    fn callee(&self) -> Option<&str> {
        // Fall back on symbols: without the binary or saved references, a profile still names its sampled functions.
        self.reference(true).or_else(|| {
            let target = self.instruction.target.filter(|target| !self.function.symbol.range().contains(target))?;
            Some(self.function.code.at(target).symbol()?.name())
        })
    }
}

impl<const OF_CALLERS: bool> Table for Instructions<OF_CALLERS> {
    const NAME: &'static str = if OF_CALLERS { "_caller_instructions" } else { "instructions" };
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
            .add("dso_path", SAME, |row| row.function.object.path.as_str())
            .add("symbol", SAME, |row| row.function.symbol.name())
            .add("signature", SAME, |row| row.function.symbol.signature())
            .add("symbol_start", SAME, |row| Address(row.function.symbol.range().start))
            .add("dso_offset", SAME, |row| Address(row.instruction.offset))
            .add("symbol_offset", SAME, |row| row.instruction.offset.wrapping_sub(row.function.symbol.range().start))
            .add("size", "In bytes.", |row| u32::from(row.instruction.size))
            .array(
                "text",
                "In AT&T syntax on x86. Addresses in it are offsets, as dso_offset is.",
                DataType::Utf8View,
                texts(false),
            )
            .array("intel_text", "text, in Intel's syntax.", DataType::Utf8View, texts(true))
            .add("jump_target", "The dso_offset that a direct jump or call leads to.", |row| {
                row.instruction.target.map(Address)
            })
            .needing(Facets::SOURCE)
            .text("srcpath", SAME, |row| Some(&row.line()?.path))
            .add("line", "The line, in the innermost inlined function.", |row| Some(row.line()?.line))
            .text("own_srcpath", "The file of own_srcline in samples.", |row| {
                Some(&SourceFrame::own_line(row.frames())?.path)
            })
            .add("own_line", "Its line.", |row| Some(SourceFrame::own_line(row.frames())?.line))
            .text("inlined", "The innermost inlined function, if there is one.", |row| {
                row.frames().split_last()?.1.first()?.function.as_deref()
            })
            .needing(Facets::default())
            .add("flow", "jump, call or return, or else NULL.", |row| row.instruction.flow.map(Flow::name))
            .text(
                "target_symbol",
                "The other function that a jump or call leads to, directly or through the GOT.",
                |row| row.callee(),
            )
            .text(
                "operand_symbol",
                "The global that a memory operand refers to: name, name+0x8, or name@got for its entry in the GOT.",
                |row| row.reference(false),
            );
    }

    fn rows<'a>(scan: &'a Scan<'a>, out: &mut Sink<'a, '_, Row<'a>>) -> Result<()> {
        let (index, of_stacks) =
            (scan.index()?, OF_CALLERS.then(|| scan.stacks().map(SampledCode::of_stacks)).transpose()?);
        let sampled = of_stacks.as_ref().map_or_else(|| scan.profile.sampled_code().map_err(Error::File), Ok)?;
        let Some(set) = InstructionSet::of(index.arch()) else {
            let message =
                format!("code for {} is not disassembled, only for x86 and AArch64; use objdump", index.arch());
            scan.warn([Diagnostic::warning("no_code", 1, message)]);
            return Ok(());
        };
        let has_references = scan.projects("target_symbol") || scan.projects("operand_symbol");
        let objects = sampled.by_object(index).map(|(id, places)| (index.objects.get(id), places));
        for (object, places) in objects.filter(|(object, _)| scan.filters.allows_text("dso", &object.name)) {
            let symbols = places.filter_map(|code| Some((code, code.symbol()?))).unique_by(|(_, symbol)| symbol.id);
            let symbols = symbols.filter(|(_, symbol)| scan.filters.allows_text("symbol", symbol.name())).collect_vec();
            let mut lacks_code = false;
            for &(code, symbol) in &symbols[scan.share(symbols.len())] {
                let Some(instructions) = code.object().instructions(symbol.id, set) else {
                    lacks_code = true;
                    continue;
                };
                let stretches = if scan.facets.has(Facets::SOURCE) { code.stretches(symbol) } else { Vec::new() };
                let references = if has_references { code.references(symbol) } else { Vec::new() };
                let function = Rc::new(Disassembled { object, code, symbol, stretches, references });
                out.extend(
                    instructions.into_iter().map(|instruction| Row { function: function.clone(), instruction }),
                )?;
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
    let advice = if object.is_kernel() {
        "pass --vmlinux, or install the kernel's debug package"
    } else if object.is_jit() {
        "have the runtime write a jitdump, since a perf map holds only names"
    } else if object.is_file() {
        "pass `--symfs DIR,flat` with a folder that holds the profiled file"
    } else {
        "only the kernel's debug package could have it"
    };
    Diagnostic::warning(
        "no_code",
        1,
        format!("the code of {} is not available, so it has no instructions; {advice}", object.name),
    )
}
