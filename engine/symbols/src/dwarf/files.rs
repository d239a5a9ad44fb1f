//! The files that hold one object's DWARF: the main one, a dwz supplement, and split units.

use std::path::{Path, PathBuf};
use std::slice;

use addr2line::SplitDwarfLoad;
use gimli::{Dwarf, DwarfPackage, EndianSlice, RunTimeEndian, SectionId};
use object::Endian;

use crate::binary::{Binary, SUPPLY_DEBUG_FILE, or_by_build_id};
use crate::build_id::BuildId;
use crate::bytes::{Bytes, until_nul};
use crate::debuginfod::Artifact;
use crate::elf::Elf;
use crate::matching::open_matching;
use crate::options::SymbolOptions;
use crate::problem::{Problem, ProblemKind};
use crate::search::path_from;
use crate::sources::Sources;

/// Borrows from a [`Files`], whatever its lifetime says, and must not leave the `dwarf` module.
pub(super) type Reader = EndianSlice<'static, RunTimeEndian>;

pub(super) struct Files {
    main: PathBuf,
    endian: RunTimeEndian,
    /// The binary's and debug file's paths here. Packages and split units may lie beside them.
    neighbours: Vec<PathBuf>,
    packages: Option<Vec<DwarfPackage<Reader>>>,
    kept: Vec<Bytes>,
}

impl Files {
    pub fn new(binary: &Binary, main: &Elf, options: &SymbolOptions) -> Self {
        let recorded = binary.path.as_ref().map(|path| options.local_path(path));
        let mut neighbours: Vec<_> = recorded.into_iter().chain([binary.elf.path.clone(), main.path.clone()]).collect();
        neighbours.dedup();
        let endian = if main.endian.is_big_endian() { RunTimeEndian::Big } else { RunTimeEndian::Little };
        Self { main: main.path.clone(), endian, neighbours, packages: None, kept: Vec::new() }
    }

    pub fn changed_file(&self) -> Option<PathBuf> {
        self.kept.iter().find_map(Bytes::changed_file)
    }

    pub fn corrupt(&self, error: gimli::Error) -> Problem {
        Problem::corrupt(&self.main, format!("damaged DWARF: {error}"))
    }

    pub fn load(&mut self, file: &Elf) -> Result<Dwarf<Reader>, Problem> {
        Dwarf::load(|id| self.section(file, id, Some(id.name())))
    }

    fn section(&mut self, file: &Elf, id: SectionId, name: Option<&str>) -> Result<Reader, Problem> {
        use SectionId::*;
        // These are large, often compressed, and say nothing about lines or inlining.
        let unused = matches!(id, DebugLoc | DebugLocLists | DebugMacinfo | DebugMacro | DebugNames | DebugTypes);
        let contents = match name {
            Some(name) if !unused || file.section(".debug_cu_index").is_some() => file.contents(name)?,
            _ => None,
        };
        let Some(contents) = contents else {
            return Ok(Reader::new(&[], self.endian));
        };
        // SAFETY: the bytes neither move nor change while `kept` holds them, which is until `self`
        // is dropped. Readers live only beside `self` in `DebugInfo`, which drops them first.
        let bytes = unsafe { slice::from_raw_parts(contents.as_ptr(), contents.len()) };
        self.kept.push(contents);
        Ok(Reader::new(bytes, self.endian))
    }

    /// The file into which dwz moved what several debug files had in common.
    pub fn supplement(&mut self, main: &Elf, sources: &Sources) -> Result<Option<Dwarf<Reader>>, Problem> {
        let Some(link) = main.contents(".gnu_debugaltlink")? else {
            return Ok(None);
        };
        let name = until_nul(&link);
        let id = link
            .get(name.len() + 1..)
            .and_then(BuildId::new)
            .ok_or_else(|| Problem::corrupt(&main.path, ".gnu_debugaltlink has no build id"))?;
        let path = match path_from(name) {
            path if path.is_absolute() => sources.options.local_path(path),
            path => main.path.canonicalize().unwrap_or_default().with_file_name(path),
        };
        let file = or_by_build_id(open_matching(&path, &id), sources, &id, Artifact::DebugInfo, |_| true)
            .map_err(|problem| Problem::new(ProblemKind::NoDebugInfo, problem.reason, SUPPLY_DEBUG_FILE))?;
        self.load(&file).map(Some)
    }

    /// A split unit with the wanted id, from a `.dwp` package or its own `.dwo` file.
    pub fn split_unit(
        &mut self,
        wanted: &SplitDwarfLoad<Reader>,
        options: &SymbolOptions,
    ) -> Result<Dwarf<Reader>, Problem> {
        if let Some(unit) =
            self.packages().iter().find_map(|package| package.find_cu(wanted.dwo_id, &wanted.parent).ok()?)
        {
            return Ok(unit);
        }
        let as_path = |text: Option<Reader>| path_from(text.map_or(&[], |text| text.slice()));
        let built = as_path(wanted.comp_dir).join(as_path(wanted.path));
        let name = built.file_name().unwrap_or_default();
        let mut paths = vec![options.local_path(&built)];
        paths.extend(self.neighbours.iter().map(|neighbour| neighbour.with_file_name(name)));
        paths.iter().find_map(|path| self.unit_in(path, wanted)).ok_or_else(|| {
            Problem::new(
                ProblemKind::NoDebugInfo,
                format!(
                    "{} is missing, damaged or from another build, so inlined functions are unknown",
                    built.display()
                ),
                "put the build's .dwo files, or its .dwp package, beside the binary",
            )
        })
    }

    fn unit_in(&mut self, path: &Path, wanted: &SplitDwarfLoad<Reader>) -> Option<Dwarf<Reader>> {
        let file = Elf::open(path).ok()?;
        let mut dwarf = Dwarf::load(|id| self.section(&file, id, id.dwo_name())).ok()?;
        dwarf.make_dwo(&wanted.parent);
        let mut units = dwarf.units().map_while(Result::ok).filter_map(|header| dwarf.unit(header).ok());
        units.any(|unit| unit.dwo_id == Some(wanted.dwo_id)).then_some(dwarf)
    }

    fn packages(&mut self) -> &[DwarfPackage<Reader>] {
        if self.packages.is_none() {
            let paths: Vec<_> = self.neighbours.iter().map(|path| path.with_added_extension("dwp")).collect();
            self.packages = Some(paths.iter().filter_map(|path| self.package(path)).collect());
        }
        self.packages.as_deref().unwrap_or_default()
    }

    fn package(&mut self, path: &Path) -> Option<DwarfPackage<Reader>> {
        let file = Elf::open(path).ok()?;
        let empty = Reader::new(&[], self.endian);
        let section = |id: SectionId| self.section(&file, id, id.dwo_name()).map_err(|_| gimli::Error::Io);
        DwarfPackage::load(section, empty).ok()
    }
}
