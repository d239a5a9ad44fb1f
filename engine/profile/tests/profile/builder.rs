//! Small recordings, written record by record. The benchmark uses this too.

use std::io::Cursor;
use std::ops::Range;
use std::sync::Arc;

use perfql_perfdata::attr::{field, flag, kind};
use perfql_perfdata::{Attr, Encoder, Endian, Event, Features, FileWriter, RecordKind, context, misc};
use perfql_profile::Recording;
use perfql_symbols::{SymbolOptions, Symbolizer};
use tempfile::TempDir;

const USER_MODE: u16 = 2;
/// Function `n` of every process is at `CODE + n * FUNCTION_SIZE`, once [`Builder::functions`] has named it.
pub const CODE: u64 = 0x7000_0000;
pub const FUNCTION_SIZE: u64 = 0x100;

/// One `cpu-clock` event with call chains and switches. Each process has one thread.
pub struct Builder {
    records: Encoder,
    folder: TempDir,
}

impl Builder {
    pub fn new() -> Builder {
        Builder { records: Encoder::new(Endian::NATIVE), folder: TempDir::new().unwrap() }
    }

    fn side_band(&mut self, kind: RecordKind, misc: u16, time: u64, pid: u32, body: impl FnOnce(&mut Encoder)) {
        self.records.record(kind, misc, |out| {
            body(out);
            out.u32(pid).u32(pid).u64(time);
        });
    }

    pub fn comm(&mut self, time: u64, pid: u32, name: &str) {
        self.side_band(RecordKind::COMM, 0, time, pid, |out| _ = out.u32(pid).u32(pid).cstr8(name.as_bytes()));
    }

    pub fn fork(&mut self, time: u64, parent: u32, child: u32) {
        let body = |out: &mut Encoder| _ = out.u32(child).u32(parent).u32(child).u32(parent).u64(time);
        self.side_band(RecordKind::FORK, 0, time, parent, body);
    }

    pub fn map(&mut self, time: u64, pid: u32, path: &str, range: Range<u64>) {
        self.side_band(RecordKind::MMAP, USER_MODE, time, pid, |out| {
            out.u32(pid).u32(pid).words(&[range.start, range.end - range.start, 0]).cstr8(path.as_bytes());
        });
    }

    /// Maps generated code with the functions `f0`, `f1` and so on, which a perf map names.
    pub fn functions(&mut self, pid: u32, count: u64) {
        let lines = (0..count).map(|n| format!("{:x} {FUNCTION_SIZE:x} f{n}\n", CODE + n * FUNCTION_SIZE));
        std::fs::create_dir_all(self.folder.path().join("tmp")).unwrap();
        std::fs::write(self.folder.path().join(format!("tmp/perf-{pid}.map")), lines.collect::<String>()).unwrap();
        self.map(1, pid, "//anon", CODE..CODE + count * FUNCTION_SIZE);
    }

    pub fn switch(&mut self, time: u64, pid: u32, is_out: bool) {
        self.side_band(RecordKind::SWITCH, if is_out { misc::SWITCH_OUT } else { 0 }, time, pid, |_| {});
    }

    /// `stack` is the sampled address, and then return addresses.
    pub fn sample(&mut self, time: u64, pid: u32, stack: &[u64]) {
        self.records.record(RecordKind::SAMPLE, USER_MODE, |out| {
            out.u64(stack[0])
                .u32(pid)
                .u32(pid)
                .words(&[time, 1000, 1 + stack.len() as u64, context::USER])
                .words(stack);
        });
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let attr = Attr {
            kind: kind::SOFTWARE,
            size: 128,
            sample_type: field::IP | field::TID | field::TIME | field::PERIOD | field::CALLCHAIN,
            flags: flag::SAMPLE_ID_ALL | flag::CONTEXT_SWITCH | flag::ENABLE_ON_EXEC,
            ..Attr::default()
        };
        let events = [Event { attr, ..Event::default() }];
        let mut file = FileWriter::new(Cursor::new(Vec::new()), Endian::NATIVE, &events).unwrap();
        file.write_records(self.records.as_bytes()).unwrap();
        file.finish(&Features::default()).unwrap().into_inner()
    }

    pub fn write(&self, bytes: &[u8]) -> std::path::PathBuf {
        let path = self.folder.path().join("test.data");
        std::fs::write(&path, bytes).unwrap();
        path
    }

    pub fn symbolizer(&self) -> Arc<Symbolizer> {
        Arc::new(Symbolizer::new(SymbolOptions { symfs: Some(self.folder.path().into()), ..SymbolOptions::default() }))
    }

    pub fn open(&self) -> Recording {
        Recording::open(&self.write(&self.to_bytes()), self.symbolizer()).unwrap()
    }
}
