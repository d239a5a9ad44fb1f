//! What a profile records about an object and about its machine.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::build_id::BuildId;

/// What a profile says about its machine. It decides whether this machine's kallsyms, vDSO and
/// files without a build id may be trusted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Origin {
    pub hostname: Option<String>,
    pub os_release: Option<String>,
    pub arch: Option<String>,
    pub kernel_build_id: Option<Vec<u8>>,
}

/// Something that holds code or data, and what offsets into it mean.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ObjectSpec {
    /// Offsets are file offsets. Recorded build ids may be zero-padded to 20 bytes. `inode` is
    /// MMAP2's, when it has no build id.
    File { path: PathBuf, build_id: Option<Vec<u8>>, inode: Option<u64> },
    /// Offsets are run-time addresses. `reference` is the map's symbol (`_text`) and its address
    /// while recording.
    Kernel { reference: Option<(String, u64)> },
    /// `name` is like `[snd_hda]`. Offsets count from the start of the module's map, which was at
    /// `start`.
    Module { name: String, path: Option<PathBuf>, build_id: Option<Vec<u8>>, start: u64 },
    /// Offsets count from the start of the map.
    Vdso { build_id: Option<Vec<u8>> },
    /// Offsets are run-time addresses. Names come from the jitdump, if the process mapped one, and
    /// from `perf-PID.map`.
    Jit { pid: u32, jitdump: Option<PathBuf> },
    /// One symbol that the profile itself names (BPF programs, trampolines), covering `0..size`.
    Named { name: String, size: u64 },
    /// The object of this number in a profile that was converted from another format. Only kept names can name it.
    Listed { number: u64 },
}

impl ObjectSpec {
    /// The spec and origin without what cannot change the answers, so that profiles share objects.
    pub(crate) fn identity(&self, origin: &Origin) -> (ObjectSpec, Origin) {
        let mut spec = self.clone();
        let needs_origin = match &mut spec {
            Self::File { path, build_id, inode } => {
                if let Some(live) = path.as_os_str().as_bytes().strip_suffix(b" (deleted)") {
                    *path = Path::new(OsStr::from_bytes(live)).to_owned();
                }
                *build_id = BuildId::recorded(build_id).map(BuildId::padded);
                *inode = inode.filter(|_| build_id.is_none());
                build_id.is_none()
            }
            Self::Vdso { build_id } => BuildId::recorded(build_id).is_none(),
            Self::Named { .. } | Self::Listed { .. } => false,
            Self::Kernel { .. } | Self::Module { .. } | Self::Jit { .. } => true,
        };
        let mut origin = if needs_origin { origin.clone() } else { Origin::default() };
        if matches!(spec, Self::Kernel { .. }) && BuildId::recorded(&origin.kernel_build_id).is_some() {
            origin.hostname = None;
        }
        (spec, origin)
    }
}
