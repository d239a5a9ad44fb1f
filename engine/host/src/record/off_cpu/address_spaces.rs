//! The code that each recorded process has mapped right now, and unwinding through it.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use perfql_perfdata::body::{Mmap, Task};
use perfql_perfdata::{Features, SampleTail, context};
use perfql_symbols::{Mapped, Object, ObjectSpec, Origin, SymbolOptions, Symbolizer, Unwinder};

#[derive(Clone)]
struct Code {
    end: u64,
    pgoff: u64,
    object: Arc<Object>,
}

#[derive(Default)]
struct Process {
    /// Executable maps by start address. A child shares its parent's until either maps something.
    code: Arc<BTreeMap<u64, Code>>,
    /// The number of threads other than the main one.
    other_threads: i64,
}

pub(super) struct AddressSpaces {
    symbolizer: Symbolizer,
    origin: Origin,
    /// A cache that outlives processes, so that recording a build reads the compiler's binary once.
    objects: HashMap<ObjectSpec, Arc<Object>>,
    processes: HashMap<i32, Process>,
    /// `None` on an architecture whose stacks are not copied.
    unwinder: Option<Unwinder>,
}

impl AddressSpaces {
    pub fn new(features: &Features) -> Self {
        let (hostname, os_release, arch) =
            (features.hostname.clone(), features.os_release.clone(), features.arch.clone());
        AddressSpaces {
            symbolizer: Symbolizer::new(SymbolOptions::default()),
            origin: Origin { hostname, os_release, arch, kernel_build_id: None },
            objects: HashMap::new(),
            processes: HashMap::new(),
            unwinder: Unwinder::new(std::env::consts::ARCH),
        }
    }

    pub fn fork(&mut self, task: &Task) {
        if task.pid != task.tid {
            self.processes.entry(task.pid).or_default().other_threads += 1;
        } else if task.time != 0 {
            let code = self.processes.get(&task.ppid).map(|parent| parent.code.clone()).unwrap_or_default();
            self.processes.insert(task.pid, Process { code, other_threads: 0 });
        }
    }

    pub fn exec(&mut self, pid: i32) {
        self.processes.insert(pid, Process::default());
    }

    pub fn exit(&mut self, task: &Task) {
        let Some(process) = self.processes.get_mut(&task.pid) else { return };
        process.other_threads -= 1;
        if process.other_threads < 0 {
            self.processes.remove(&task.pid);
        }
    }

    pub fn map(&mut self, map: &Mmap) {
        if map.pid <= 0 || !map.is_executable() {
            return;
        }
        let build_id = map.build_id.map(<[u8]>::to_vec);
        let (spec, pgoff) = match map.path {
            b"[vdso]" => (ObjectSpec::Vdso { build_id }, 0),
            [b'/', second, ..] if *second != b'/' => {
                (ObjectSpec::File { path: OsStr::from_bytes(map.path).into(), build_id, inode: map.inode }, map.pgoff)
            }
            _ => (ObjectSpec::Jit { pid: map.pid as u32, jitdump: None }, map.start),
        };
        let object =
            self.objects.entry(spec).or_insert_with_key(|spec| self.symbolizer.object(spec, &self.origin)).clone();
        let (code, end) =
            (Arc::make_mut(&mut self.processes.entry(map.pid).or_default().code), map.start.saturating_add(map.len));
        code.extract_if(map.start..end, |_, _| true).for_each(drop);
        code.insert(map.start, Code { end, pgoff, object });
    }

    /// Adds the user part of a call chain, if the process is recorded. `by_frame_pointers` is the kernel's chain.
    pub fn add_user_frames(
        &mut self,
        pid: i32,
        sample: &SampleTail,
        by_frame_pointers: impl Iterator<Item = u64> + Clone,
        chain: &mut Vec<u64>,
    ) {
        let Some(Process { code, .. }) = self.processes.get(&pid) else { return };
        let Some(first) = by_frame_pointers.clone().next() else { return };
        let mut find = |address: u64| {
            let (start, code) = code.range(..=address).next_back().filter(|(_, code)| address < code.end)?;
            Some(Mapped { object: &code.object, offset: code.pgoff.wrapping_add(address - start) })
        };
        chain.push(context::USER);
        let start = chain.len();
        let copy = sample.user_registers.filter(|registers| registers.is_64_bit()).zip(sample.user_stack);
        if let (Some(unwinder), Some((registers, stack))) = (&mut self.unwinder, copy)
            && !unwinder.unwind(&|number| registers.get(number), stack, &mut find, chain)
        {
            return;
        }
        if chain.len() == start {
            chain.push(first);
        }
        // Continue along the kernel's chain from the last unwound frame, counting repeats in case of recursion.
        let last = chain[chain.len() - 1];
        let repeats = chain[start..].iter().filter(|address| **address == last).count();
        let passes = by_frame_pointers.clone().enumerate().filter(|(_, address)| *address == last);
        if let Some(position) = passes.map(|(position, _)| position).nth(repeats - 1) {
            chain.extend(by_frame_pointers.skip(position + 1).take_while(|address| find(*address).is_some()));
        }
    }
}
