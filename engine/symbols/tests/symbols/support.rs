//! Builds programs in a scratch folder and reads them with binutils.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use perfql_symbols::{Object, ObjectSpec, Origin, ProblemKind, SymbolOptions, Symbolizer};
use tempfile::TempDir;

pub const ID: &str = "0123456789abcdef0123456789abcdef01234567";
pub const OTHER_ID: &str = "fedcba9876543210fedcba9876543210fedcba98";

pub struct Scratch(TempDir);

/// A symbol as nm lists it, placed by objdump's section table.
pub struct Listed {
    pub name: String,
    pub address: u64,
    pub offset: u64,
    pub size: u64,
}

impl Scratch {
    /// Starts with a copy of each test program.
    pub fn new() -> Self {
        let scratch = Self(TempDir::new().unwrap());
        for program in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs")).unwrap() {
            let program = program.unwrap();
            fs::copy(program.path(), scratch.path(program.file_name())).unwrap();
        }
        scratch
    }

    /// Also builds `calls.c` as `app`, with build id `ID`.
    pub fn with_app(flags: &str) -> Self {
        let scratch = Self::new();
        scratch.run(&format!("cc -O1 calls.c -o app -Wl,--build-id=0x{ID} {flags}"));
        scratch
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn run(&self, script: &str) -> String {
        let mut command = Command::new("sh");
        command.args(["-ec", script]).current_dir(&self.0).env("LC_ALL", "C").env_remove("DEBUGINFOD_URLS");
        let output = command.output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    /// The functions that have a size.
    pub fn functions(&self, file: &str) -> Vec<Listed> {
        let sections = self.run(&format!("objdump -hw {file}"));
        let code = sections.lines().filter(|line| line.contains("CODE")).map(words);
        let code: Vec<_> = code.map(|section| (number(section[3]), number(section[5]))).collect();
        let listed = |fields: Vec<&str>| {
            let [address, size, "T" | "t" | "W", name] = fields[..] else { return None };
            let address = number(address);
            let (start, offset) = code.iter().filter(|(start, _)| *start <= address).max()?;
            Some(Listed { name: name.into(), address, offset: address - start + offset, size: number(size) })
        };
        self.run(&format!("nm -S {file}")).lines().map(words).filter_map(listed).collect()
    }

    pub fn function(&self, file: &str, name: &str) -> Listed {
        self.functions(file).into_iter().find(|function| function.name == name).unwrap()
    }

    /// The object for a file of a profile that records neither ids nor its machine.
    pub fn object(&self, name: &str) -> Arc<Object> {
        load(&file(self.path(name), None), SymbolOptions::default())
    }
}

pub fn file(path: impl Into<PathBuf>, id: Option<&str>) -> ObjectSpec {
    ObjectSpec::File { path: path.into(), build_id: id.map(bytes), inode: None }
}

pub fn load(spec: &ObjectSpec, options: SymbolOptions) -> Arc<Object> {
    Symbolizer::new(options).object(spec, &Origin::default())
}

pub fn symfs(folder: PathBuf) -> SymbolOptions {
    SymbolOptions { symfs: Some(folder), ..SymbolOptions::default() }
}

pub fn cached_in(folder: PathBuf) -> SymbolOptions {
    SymbolOptions { build_id_cache: Some(folder), ..SymbolOptions::default() }
}

pub fn this_machine() -> Origin {
    let read = |name| Some(fs::read_to_string(format!("/proc/sys/kernel/{name}")).unwrap().trim().into());
    Origin { hostname: read("hostname"), os_release: read("osrelease"), ..Origin::default() }
}

pub fn another_machine() -> Origin {
    Origin { hostname: Some("elsewhere.invalid".into()), ..this_machine() }
}

pub fn name_at(object: &Object, offset: u64) -> Option<&str> {
    object.symbol_at(offset, None).map(|symbol| object.name(symbol))
}

pub fn problem_kind(object: &Object) -> Option<ProblemKind> {
    object.problem().map(|problem| problem.kind)
}

pub fn bytes(id: &str) -> Vec<u8> {
    hex::decode(id).unwrap()
}

pub fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}

pub fn number(hex: &str) -> u64 {
    u64::from_str_radix(hex.trim_start_matches("0x"), 16).unwrap()
}

/// Runs a property on the same cases every time.
pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}
