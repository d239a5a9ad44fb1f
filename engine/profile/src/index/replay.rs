//! Side-band records, applied in event order.

use perfql_perfdata::body::{Cgroup, Comm, DeferredChain, Ksymbol, MappedFile, Mmap, Namespaces, Task};
use perfql_perfdata::features::{BuildId, ConvertedObject};
use perfql_perfdata::{Header, Mode, Record, RecordKind, misc};
use rustc_hash::{FxHashMap, FxHashSet};

use super::mappings::{Mapping, Mappings, SHARED_PID};
use super::objects::{ObjectList, is_anonymous};
use super::walk::FirstSeen;
use super::{Data, Moment, Threads};

#[derive(Default)]
pub(super) struct Model {
    pub threads: Threads,
    pub mappings: Mappings,
    pub objects: ObjectList,
    pub cgroups: FxHashMap<u64, String>,
    pub deferred_chains: FxHashMap<(i32, u64), u64>,
    pub loss_records: Vec<u64>,
    pub unreadable: u64,
    /// Whether a task that is older than the recording calls exec.
    pub has_first_exec: bool,
    /// Whether the recorder lists mappings that a process had before the recording.
    pub has_earlier_maps: bool,
    /// By pid.
    programs: FxHashMap<i32, Program>,
}

/// How many generations of forks JIT code keeps its names through.
const MAX_ANCESTORS: usize = 8;

/// What a process has mapped since its exec. A fork passes it on.
#[derive(Clone, Default)]
struct Program {
    /// Whether the exec is on record, and no file's code has been mapped since.
    is_starting: bool,
    /// The first code after the exec. It is the program's own, and is never unmapped.
    text: Option<Mapping>,
    /// The processes that may have written its JIT code: itself first, and then its ancestors.
    jit_writers: Vec<u32>,
}

pub(super) fn replay(
    data: &Data,
    header: &Header,
    side_band: &[Moment],
    first_seen: FirstSeen,
    followed: &FxHashSet<i32>,
) -> Model {
    let mut model = Model::default();
    for build_id in header.features.build_ids.iter().flat_map(|list| &list.0) {
        model.objects.add_build_id(build_id.clone());
    }
    for (number, object) in header.conversion().iter().flat_map(|conversion| conversion.objects.iter().enumerate()) {
        model.map_converted(number, object);
    }
    let mut moments: Vec<(Moment, Option<(i32, i32)>)> = side_band.iter().map(|&moment| (moment, None)).collect();
    moments.extend(first_seen.into_iter().map(|(task, moment)| (moment, Some(task))));
    moments.sort();
    for (moment, seen_task) in moments {
        if let Some((pid, tid)) = seen_task {
            model.threads.ensure(pid, tid);
        } else if data.record(moment.seq()).and_then(|record| model.apply(data, &record, moment)).is_none() {
            model.unreadable += 1;
        }
    }
    model.threads.follow_all(followed);
    model
}

impl Model {
    /// `None` if the record is too short.
    fn apply(&mut self, data: &Data, record: &Record, moment: Moment) -> Option<()> {
        match record.kind {
            RecordKind::COMM => {
                let comm = Comm::read(record)?;
                if record.misc & misc::COMM_EXEC != 0 {
                    self.has_first_exec |= self.threads.exec(comm.pid, comm.tid, moment).start_time.is_none();
                    self.programs.insert(comm.pid, Program { is_starting: true, ..Program::default() });
                }
                self.threads.rename(comm.pid, comm.tid, &String::from_utf8_lossy(comm.name), moment);
            }
            RecordKind::FORK => {
                let task = Task::read(record)?;
                // The recorder synthesizes these for tasks that are already running, and lists their mappings itself.
                let is_synthesized = record.misc & misc::FORK_SYNTHESIZED != 0;
                self.threads.fork(&task, moment);
                if task.pid == task.tid && task.pid != task.ppid {
                    self.new_process(task.pid, Some(task.ppid).filter(|_| !is_synthesized), moment);
                }
            }
            RecordKind::EXIT => self.threads.exit(&Task::read(record)?, moment),
            RecordKind::MMAP | RecordKind::MMAP2 => self.map(&Mmap::read(record)?, record, moment),
            RecordKind::KSYMBOL => self.map_kernel_symbol(&Ksymbol::read(record)?, moment),
            RecordKind::NAMESPACES => self.threads.enter_namespaces(&Namespaces::read(record)?, moment),
            RecordKind::CGROUP => {
                let cgroup = Cgroup::read(record)?;
                self.cgroups.insert(cgroup.id, String::from_utf8_lossy(cgroup.path).into_owned());
            }
            RecordKind::CALLCHAIN_DEFERRED => {
                let key = (data.who(record).tid.unwrap_or(-1), DeferredChain::read(record)?.cookie);
                self.deferred_chains.entry(key).or_insert(moment.seq());
            }
            RecordKind::LOST | RecordKind::LOST_SAMPLES => self.loss_records.push(moment.seq()),
            RecordKind::HEADER_BUILD_ID => self.objects.add_build_id(BuildId::from_record(record)?),
            _ => {}
        }
        Some(())
    }

    fn map(&mut self, map: &Mmap, record: &Record, moment: Moment) {
        let (mut mapping, mode) = (Mapping::of(map, moment), record.mode());
        match mode {
            // `perf inject -B` gives a guest's mode to a host process's map that it first meets in a kernel sample.
            Mode::GuestKernel | Mode::Hypervisor => return,
            Mode::GuestUser if !self.threads.is_known(map.tid) => return,
            _ if mode == Mode::Kernel || map.pid == -1 => {
                mapping.pid = None;
                mapping.object = self.objects.kernel_part(map);
                if map.len == 0 && map.start == 0 {
                    // With kptr_restrict the recorder cannot tell where the kernel is.
                    mapping.end = u64::MAX;
                }
            }
            _ => {
                self.threads.follow(map.pid, map.tid);
                self.has_earlier_maps |= moment.time() == 0;
                mapping = self.user_mapping(map, MappedFile::read(record), mapping);
            }
        }
        if mapping.object.is_some() {
            self.mappings.add(mapping);
        }
    }

    fn map_converted(&mut self, number: usize, object: &ConvertedObject) {
        let (start, prot) = (ConvertedObject::first_address(number), Mmap::PROT_READ | Mmap::PROT_EXEC);
        let map = Mmap { start, len: ConvertedObject::SIZE, pgoff: object.offset, prot, ..Mmap::default() };
        let (pid, object) = ((object.is_kernel == 0).then_some(SHARED_PID), self.objects.converted(number, object));
        self.mappings.add(Mapping { pid, object: Some(object), ..Mapping::of(&map, Moment::FIRST) });
    }

    fn new_process(&mut self, pid: i32, parent: Option<i32>, moment: Moment) {
        self.mappings.new_process(pid, parent, moment);
        let Some(parent) = parent else { return };
        let mut program = self.programs.get(&parent).cloned().unwrap_or_default();
        if !program.jit_writers.is_empty() {
            program.jit_writers.truncate(MAX_ANCESTORS);
            self.mappings.inherit_jit(pid, self.objects.inherited_jit(pid as u32, &program.jit_writers), moment);
            program.jit_writers.insert(0, pid as u32);
        }
        self.programs.insert(pid, program);
    }

    fn user_mapping(&mut self, map: &Mmap, file: Option<MappedFile>, mut mapping: Mapping) -> Mapping {
        let program = self.programs.entry(map.pid).or_default();
        // To get huge pages, a program copies its own code into anonymous memory at the same addresses.
        if let Some(text) = program.text.as_ref().filter(|_| map.is_executable() && is_anonymous(map))
            && text.start <= mapping.start
            && mapping.end <= text.end
        {
            let pgoff = text.pgoff.wrapping_add(mapping.start - text.start);
            return Mapping { object: text.object, pgoff, ..mapping };
        }
        let id = self.objects.user_object(map, file, mapping.moment.time());
        mapping.object = Some(id);
        let object = self.objects.get(id);
        if object.is_jit() && program.jit_writers.is_empty() {
            program.jit_writers.push(map.pid as u32);
        } else if object.is_file() && map.is_executable() && std::mem::take(&mut program.is_starting) {
            program.text = Some(mapping.clone());
        }
        mapping
    }

    fn map_kernel_symbol(&mut self, symbol: &Ksymbol, moment: Moment) {
        let map = Mmap {
            start: symbol.addr,
            len: symbol.len.into(),
            prot: Mmap::PROT_READ | Mmap::PROT_EXEC,
            ..Mmap::default()
        };
        let object = (!symbol.unregistered).then(|| self.objects.kernel_symbol(symbol));
        if symbol.len > 0 {
            self.mappings.add(Mapping { pid: None, object, ..Mapping::of(&map, moment) });
        }
    }
}
