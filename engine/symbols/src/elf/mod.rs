//! One view of ELF files of either class and byte order.

mod got;
mod plt;
mod relocations;
mod symbols;

use std::fs::File;
use std::path::{Path, PathBuf};

pub(crate) use got::GotTarget;
use object::read::elf::{CompressionHeader, FileHeader, NoteIterator, ProgramHeader, SectionHeader};
use object::{CompressedData, CompressionFormat, Endianness, ReadRef, elf};

use crate::build_id::BuildId;
use crate::bytes::{self, Bytes, MAX_IN_MEMORY};
use crate::evidence::{Evidence, FileStamp};
use crate::layout::Segment;
use crate::problem::{NOT_ELF, Problem};

type Header32 = elf::FileHeader32<Endianness>;
type Header64 = elf::FileHeader64<Endianness>;

/// Calls a method that is generic over the file header with the file's own class.
macro_rules! by_class {
    ($elf:ident . $method:ident ( $($argument:expr),* )) => {
        if $elf.is_64 {
            $elf.$method::<$crate::elf::Header64>($($argument),*)
        } else {
            $elf.$method::<$crate::elf::Header32>($($argument),*)
        }
    };
}
use by_class;

#[derive(Clone)]
pub(crate) struct Section {
    pub name: Box<[u8]>,
    kind: u32,
    flags: u64,
    pub address: u64,
    offset: u64,
    pub size: u64,
    link: u32,
    info: u32,
    align: u64,
}

impl Section {
    fn has(&self, flag: u32) -> bool {
        self.flags & u64::from(flag) != 0
    }

    pub fn covers(&self, address: u64) -> bool {
        address.wrapping_sub(self.address) < self.size
    }
}

#[derive(Clone)]
pub(crate) struct Elf {
    pub path: PathBuf,
    pub data: Bytes,
    pub stamp: Option<FileStamp>,
    pub is_64: bool,
    pub endian: Endianness,
    pub machine: u16,
    entry: u64,
    /// Whether it can be loaded only at the addresses that it states.
    pub has_fixed_addresses: bool,
    pub build_id: Option<BuildId>,
    pub segments: Vec<Segment>,
    /// The address and size of `.eh_frame_hdr`, which the loader finds without section headers.
    pub eh_frame_hdr: Option<(u64, u64)>,
    /// Set if the section headers cannot be read, as when the file's end is cut off.
    pub damage: Option<Problem>,
    relocatable: bool,
    sections: Vec<Section>,
}

impl Elf {
    pub fn open(path: &Path) -> Result<Self, Problem> {
        let file = bytes::open_regular(path).map_err(|error| Problem::unreadable(path, &error))?;
        Self::from_file(path, &file)
    }

    pub fn from_file(path: &Path, file: &File) -> Result<Self, Problem> {
        let mut data = Bytes::map(file, path).map_err(|error| Problem::unreadable(path, &error))?;
        // Kernel modules are installed compressed. Other mapped archives are not worth unpacking.
        if memchr::memmem::find(path.as_os_str().as_encoded_bytes(), b".ko.").is_some() {
            data = bytes::unpack(data).map_err(|error| Problem::corrupt(path, error))?;
        }
        Ok(Self { stamp: FileStamp::of(file), ..Self::parse(path, data)? })
    }

    pub fn parse(path: &Path, data: Bytes) -> Result<Self, Problem> {
        let parsed = match *data {
            [0x7f, b'E', b'L', b'F', elf::ELFCLASS32, ..] => Self::parse_class::<Header32>(path, data),
            [0x7f, b'E', b'L', b'F', ..] => Self::parse_class::<Header64>(path, data),
            _ => return Err(Problem::corrupt(path, NOT_ELF)),
        };
        parsed.map_err(|error| Problem::corrupt(path, error))
    }

    fn parse_class<H: FileHeader<Endian = Endianness>>(path: &Path, bytes: Bytes) -> object::Result<Self> {
        let data = &*bytes;
        let header = H::parse(data)?;
        let endian = header.endian()?;
        let mut file = Self {
            path: path.to_owned(),
            data: bytes.clone(),
            stamp: None,
            is_64: header.is_class_64(),
            endian,
            machine: header.e_machine(endian),
            entry: header.e_entry(endian).into(),
            has_fixed_addresses: header.e_type(endian) == elf::ET_EXEC,
            build_id: None,
            segments: Vec::new(),
            eh_frame_hdr: None,
            damage: None,
            relocatable: header.e_type(endian) == elf::ET_REL,
            sections: Vec::new(),
        };
        if let Err(error) = file.read_sections(header, data) {
            file.damage = Some(Problem::corrupt(path, error));
        }
        for program in header.program_headers(endian, data)? {
            let segment = Segment {
                offset: program.p_offset(endian).into(),
                address: program.p_vaddr(endian).into(),
                file_size: program.p_filesz(endian).into(),
                memory_size: program.p_memsz(endian).into(),
                executable: program.p_flags(endian) & elf::PF_X != 0,
            };
            match program.p_type(endian) {
                elf::PT_LOAD => file.segments.push(segment),
                elf::PT_GNU_EH_FRAME => file.eh_frame_hdr = Some((segment.address, segment.file_size)),
                elf::PT_NOTE if file.build_id.is_none() => {
                    file.build_id =
                        program.notes(endian, data).ok().flatten().and_then(|notes| build_id_in(notes, endian));
                }
                _ => {}
            }
        }
        if file.relocatable {
            file.place_module_sections();
        }
        Ok(file)
    }

    fn read_sections<H: FileHeader<Endian = Endianness>>(&mut self, header: &H, data: &[u8]) -> object::Result<()> {
        let endian = self.endian;
        let table = header.sections(endian, data)?;
        for section in table.iter() {
            let name = table.section_name(endian, section).unwrap_or_default();
            self.sections.push(Section {
                // Only short, well-known names matter.
                name: name[..name.len().min(64)].into(),
                kind: section.sh_type(endian),
                flags: section.sh_flags(endian).into(),
                address: section.sh_addr(endian).into(),
                offset: section.sh_offset(endian).into(),
                size: section.sh_size(endian).into(),
                link: section.sh_link(endian),
                info: section.sh_info(endian),
                align: section.sh_addralign(endian).into(),
            });
            if self.build_id.is_none() {
                self.build_id = section.notes(endian, data).ok().flatten().and_then(|notes| build_id_in(notes, endian));
            }
        }
        Ok(())
    }

    /// Gives a module's code the offsets at which the kernel loads it: resident sections one after
    /// another. Other sections, and those after a PLT that the kernel resizes, count as not loaded.
    fn place_module_sections(&mut self) {
        const ELSEWHERE: u64 = 1 << 40;
        let mut next = Some(0u64);
        for section in self.sections.iter_mut().filter(|section| section.has(elf::SHF_ALLOC)) {
            if &*section.name == b".plt" {
                next = None;
            }
            let resident = section.has(elf::SHF_EXECINSTR) && !section.name.starts_with(b".init");
            match next.filter(|_| resident).and_then(|next| next.checked_next_multiple_of(section.align.max(1))) {
                Some(address) => {
                    section.address = address;
                    next = address.checked_add(section.size);
                }
                None => {
                    section.address = ELSEWHERE;
                    section.flags &= !u64::from(elf::SHF_ALLOC);
                }
            }
        }
    }

    /// A section that has bytes in this file.
    pub fn section(&self, name: &str) -> Option<&Section> {
        self.sections.iter().find(|section| *section.name == *name.as_bytes() && section.kind != elf::SHT_NOBITS)
    }

    fn section_of_kind(&self, kind: u32) -> Option<&Section> {
        self.sections.iter().find(|section| section.kind == kind)
    }

    pub fn has_symtab(&self) -> bool {
        self.section_of_kind(elf::SHT_SYMTAB).is_some()
    }

    pub fn has_dwarf(&self) -> bool {
        self.section(".debug_info").or(self.section(".zdebug_info")).is_some()
    }

    /// False for a separate debug file.
    pub fn has_code(&self) -> bool {
        !self.sections.iter().any(|section| {
            section.has(elf::SHF_EXECINSTR)
                && section.kind == elf::SHT_NOBITS
                && section.size > 0
                && &*section.name == b".text"
        })
    }

    /// Whether offsets can be placed. objcopy rewrites a debug file's segments; eu-strip does not.
    pub fn has_true_segments(&self) -> bool {
        self.has_code()
            || self.segments.iter().all(|segment| !segment.executable || segment.file_size == segment.memory_size)
    }

    /// Whether a loader could have mapped it as the profile says. Tools that move sections keep the build id.
    pub fn fits_mapping(&self, evidence: &Evidence) -> bool {
        let Some((start, end)) = evidence.code else { return true };
        if let Some(base) = evidence.low_base.filter(|_| self.has_fixed_addresses) {
            let is_mapped =
                |segment: &&Segment| segment.offset < end && start < segment.offset.saturating_add(segment.file_size);
            if !self.segments.iter().filter(is_mapped).any(|it| it.address.wrapping_sub(it.offset) == base) {
                return false;
            }
        }
        // Rounded to a larger page than the machine has, code that has moved would seem to fit.
        let page_sizes: &[u64] = match self.machine {
            elf::EM_X86_64 | elf::EM_386 | elf::EM_S390 | elf::EM_RISCV => &[1 << 12],
            _ => &[1 << 12, 1 << 14, 1 << 16],
        };
        let fits = |segment: &Segment| {
            let last = segment.offset.saturating_add(segment.file_size);
            let fits_pages = |&page: &u64| {
                let is_aligned = start.is_multiple_of(page) && end.is_multiple_of(page);
                start == segment.offset / page * page || is_aligned && end == last.div_ceil(page).saturating_mul(page)
            };
            start == segment.offset || page_sizes.iter().any(fits_pages)
        };
        let mut code = self.segments.iter().filter(|segment| segment.executable).peekable();
        // A loader first reserves the whole file, and a program may map any file whole.
        start == 0 || code.peek().is_none() || code.any(fits)
    }

    /// Whether `address` is in the first instructions that a process runs, which have no caller.
    pub fn is_entry_code(&self, address: u64) -> bool {
        const ENTRY_CODE_SIZE: u64 = 64;
        self.entry != 0 && address.wrapping_sub(self.entry) < ENTRY_CODE_SIZE
    }

    /// Whether it imports nothing. A static PIE has a table of dynamic symbols, with only the null entry.
    pub fn is_static(&self) -> bool {
        self.section_of_kind(elf::SHT_DYNSYM)
            .is_none_or(|table| table.size <= size_of::<elf::Sym64<Endianness>>() as u64)
    }

    /// The file's bytes from `address` to the end of its segment.
    pub fn bytes_from(&self, address: u64) -> Option<Bytes> {
        let (segment, skipped) = self.segments.iter().find_map(|segment| {
            let skipped = address.checked_sub(segment.address)?;
            (skipped < segment.file_size).then_some((segment, skipped))
        })?;
        self.data.part(segment.offset.checked_add(skipped)?, segment.file_size - skipped).filter(|_| self.has_code())
    }

    fn stored_bytes(&self, section: &Section) -> Result<Bytes, Problem> {
        self.data.part(section.offset, section.size).ok_or_else(|| self.corrupt(section, "lies outside the file"))
    }

    fn corrupt(&self, section: &Section, what: impl std::fmt::Display) -> Problem {
        Problem::corrupt(&self.path, format!("section {}: {what}", section.name.escape_ascii()))
    }

    /// A section's contents, decompressed and, in a module, relocated.
    pub fn contents(&self, name: &str) -> Result<Option<Bytes>, Problem> {
        let legacy = || self.section(&format!(".zdebug_{}", name.strip_prefix(".debug_")?));
        let Some(section) = self.section(name).or_else(legacy) else {
            return Ok(None);
        };
        let mut contents = self.stored_bytes(section)?;
        if section.has(elf::SHF_COMPRESSED) || section.name.starts_with(b".zdebug_") {
            let packed = by_class!(self.compressed(section, &contents))
                .ok_or_else(|| self.corrupt(section, "unknown compression"))?;
            if packed.uncompressed_size > MAX_IN_MEMORY {
                return Err(self.corrupt(section, bytes::too_large()));
            }
            let unpacked = packed.decompress().map_err(|error| self.corrupt(section, error))?;
            contents = unpacked.into_owned().into();
        }
        if self.relocatable {
            contents = self.relocated(section, contents);
        }
        Ok(Some(contents))
    }

    fn compressed<'a, H: FileHeader<Endian = Endianness>>(
        &self,
        section: &Section,
        stored: &'a [u8],
    ) -> Option<CompressedData<'a>> {
        if !section.has(elf::SHF_COMPRESSED) {
            let (size, data) = stored.strip_prefix(b"ZLIB")?.split_first_chunk()?;
            let uncompressed_size = u64::from_be_bytes(*size);
            return Some(CompressedData { format: CompressionFormat::Zlib, data, uncompressed_size });
        }
        let header: &H::CompressionHeader = stored.read_at(0).ok()?;
        let format = match header.ch_type(self.endian) {
            elf::ELFCOMPRESS_ZLIB => CompressionFormat::Zlib,
            elf::ELFCOMPRESS_ZSTD => CompressionFormat::Zstandard,
            _ => return None,
        };
        let uncompressed_size = header.ch_size(self.endian).into();
        Some(CompressedData { format, data: &stored[size_of_val(header)..], uncompressed_size })
    }

    /// The symbol table that distributions keep, compressed, inside stripped files.
    pub fn mini_debug_info(&self) -> Result<Option<Self>, Problem> {
        let Some(section) = self.section(".gnu_debugdata") else {
            return Ok(None);
        };
        let data = bytes::unpack(self.stored_bytes(section)?).map_err(|error| self.corrupt(section, error))?;
        Self::parse(&self.path, data).map(Some)
    }
}

fn build_id_in<H: FileHeader>(mut notes: NoteIterator<'_, H>, endian: H::Endian) -> Option<BuildId> {
    while let Some(note) = notes.next().ok()? {
        if note.name() == elf::ELF_NOTE_GNU && note.n_type(endian) == elf::NT_GNU_BUILD_ID {
            return BuildId::new(note.desc());
        }
    }
    None
}

/// The build id in notes that the running kernel publishes.
pub(crate) fn build_id_in_native_notes(notes: &[u8]) -> Option<BuildId> {
    let endian = Endianness::default();
    build_id_in(NoteIterator::<Header32>::new(endian, 4, notes).ok()?, endian)
}
