//! This machine, and whether a profile was recorded on it.

use std::ffi::CStr;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, fs, slice};

use object::elf;

use crate::build_id::BuildId;
use crate::elf::{Elf, build_id_in_native_notes};
use crate::spec::Origin;

pub(crate) struct Host {
    name: String,
    release: String,
    pub kernel_build_id: Option<BuildId>,
}

pub(crate) static HOST: LazyLock<Host> = LazyLock::new(|| {
    let uname = rustix::system::uname();
    let text = |field: &CStr| field.to_string_lossy().into_owned();
    let sysfs = env::var_os("SYSFS_PATH").filter(|root| !root.is_empty()).map_or("/sys".into(), PathBuf::from);
    let notes = fs::read(sysfs.join("kernel/notes")).unwrap_or_default();
    Host {
        name: text(uname.nodename()),
        release: text(uname.release()),
        kernel_build_id: build_id_in_native_notes(&notes),
    }
});

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Recorded {
    Here,
    Elsewhere,
    /// Nothing that the profile says rules this machine out, but it does not name it either.
    Unknown,
}

impl Origin {
    pub(crate) fn recorded(&self) -> Recorded {
        let same_name = self.hostname.as_ref().map(|name| *name == HOST.name);
        let same_release = self.os_release.as_ref().map(|release| *release == HOST.release);
        match (same_name, same_release, self.has_running_kernel()) {
            (Some(false), _, _) | (_, Some(false), _) | (_, _, Some(false)) => Recorded::Elsewhere,
            (Some(true), Some(true), _) => Recorded::Here,
            _ => Recorded::Unknown,
        }
    }

    /// Whether the recorded kernel build id is this machine's, if both are known.
    pub(crate) fn has_running_kernel(&self) -> Option<bool> {
        Some(BuildId::recorded(&self.kernel_build_id)?.matches(HOST.kernel_build_id.as_ref()?))
    }

    /// Whether the recorded machine could run code for an ELF machine type.
    pub(crate) fn can_run(&self, machine: u16) -> bool {
        const FAMILIES: [(&[&str], &[u16]); 7] = [
            (&["x86", "amd64", "i386", "i486", "i586", "i686"], &[elf::EM_X86_64, elf::EM_386]),
            (&["arm", "aarch64"], &[elf::EM_AARCH64, elf::EM_ARM]),
            (&["ppc", "powerpc"], &[elf::EM_PPC64, elf::EM_PPC]),
            (&["riscv"], &[elf::EM_RISCV]),
            (&["s390"], &[elf::EM_S390]),
            (&["mips"], &[elf::EM_MIPS]),
            (&["loongarch"], &[elf::EM_LOONGARCH]),
        ];
        let arch = self.arch.as_deref().unwrap_or_default();
        FAMILIES
            .iter()
            .find(|(names, _)| names.iter().any(|name| arch.starts_with(name)))
            .is_none_or(|(_, machines)| machines.contains(&machine))
    }
}

/// A copy of the vDSO that the kernel mapped into this process.
pub(crate) fn own_vdso() -> Option<Elf> {
    #[cfg(target_pointer_width = "32")]
    use libc::Elf32_Ehdr as Header;
    #[cfg(target_pointer_width = "64")]
    use libc::Elf64_Ehdr as Header;

    // SAFETY: getauxval has no preconditions. A non-null result points to a whole ELF image that
    // stays mapped and unchanged for the life of the process, and ends with its section headers.
    let image = unsafe {
        let start = libc::getauxval(libc::AT_SYSINFO_EHDR) as *const u8;
        let header = start.cast::<Header>().as_ref()?;
        let section_headers = usize::from(header.e_shnum) * usize::from(header.e_shentsize);
        slice::from_raw_parts(start, header.e_shoff as usize + section_headers)
    };
    Elf::parse(Path::new("[vdso]"), image.to_vec().into()).ok()
}
