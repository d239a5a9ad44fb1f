//! Fallbacks for an attr that the kernel refuses.

use perfql_perfdata::attr::{field, flag, read};

use crate::event::Encoded;

const PRECISION_STEP: u64 = 1 << flag::PRECISE_IP.0;

/// Attr features that an old kernel may lack, newest first, as `(flags, read_format bits)`.
const RECENT_ADDITIONS: [(u64, u64); 3] = [(0, read::LOST), (flag::BUILD_ID, 0), (flag::KSYMBOL, 0)];

/// Finds the most capable form of `event` that `open` accepts, and leaves `event` in that form.
/// The error is the errno of the last form tried.
pub fn negotiate(event: &mut Encoded, mut open: impl FnMut(&Encoded) -> Result<(), i32>) -> Result<(), i32> {
    loop {
        // Newer kernels take a call chain without this bit as a request for kernel addresses, which needs privilege.
        if event.attr.has(flag::EXCLUDE_KERNEL) && event.attr.samples(field::CALLCHAIN) {
            event.attr.flags |= flag::EXCLUDE_CALLCHAIN_KERNEL;
        }
        let Err(errno) = open_most_precise(event, &mut open) else { return Ok(()) };
        if !weaken(event, errno) {
            return Err(errno);
        }
    }
}

fn open_most_precise(event: &mut Encoded, open: &mut impl FnMut(&Encoded) -> Result<(), i32>) -> Result<(), i32> {
    if event.wants_max_precision {
        event.attr.flags |= 3 * PRECISION_STEP;
        while event.attr.precise_ip() > 0 {
            if open(event).is_ok() {
                return Ok(());
            }
            event.attr.flags -= PRECISION_STEP;
        }
    }
    open(event)
}

/// Drops one feature of the attr that may have caused `errno`. Returns false if none is left.
fn weaken(event: &mut Encoded, errno: i32) -> bool {
    let attr = &mut event.attr;
    let recent = RECENT_ADDITIONS.iter().find(|&&(flags, format)| attr.has(flags) || attr.read_format & format != 0);
    match (errno, recent) {
        // Tracepoints fire in the kernel, so excluding it would record nothing.
        (libc::EACCES | libc::EPERM, _) if !event.has_levels && event.tracepoint.is_none() => {
            attr.flags |= flag::EXCLUDE_KERNEL | flag::EXCLUDE_HV;
            event.has_levels = true;
            event.name += if event.name.contains([':', '/']) { "u" } else { ":u" };
        }
        (libc::EINVAL, Some((flags, format))) => {
            attr.flags &= !flags;
            attr.read_format &= !format;
        }
        // Older kernels know no extended type, and choose the PMU by the CPU.
        (libc::ENOENT | libc::EINVAL, _) if attr.extended_type().is_some() => attr.config &= u64::from(u32::MAX),
        _ => return false,
    }
    true
}

#[cfg(test)]
mod tests {
    use perfql_perfdata::Attr;

    use super::*;

    fn cycles_on_pmu_7() -> Encoded {
        let flags = flag::BUILD_ID | flag::KSYMBOL;
        let attr = Attr { config: 7 << 32, flags, read_format: read::ID | read::LOST, ..Attr::default() };
        Encoded { name: "cpu_atom/cycles/P".into(), attr, wants_max_precision: true, ..Encoded::default() }
    }

    #[test]
    fn an_old_and_strict_kernel_costs_only_what_it_lacks() {
        let mut event = cycles_on_pmu_7();
        let kernel = |event: &Encoded| match &event.attr {
            attr if attr.read_format & read::LOST != 0 => Err(libc::EINVAL),
            attr if !attr.has(flag::EXCLUDE_KERNEL) => Err(libc::EACCES),
            attr if attr.config != 0 => Err(libc::ENOENT),
            attr if attr.precise_ip() > 2 => Err(libc::EOPNOTSUPP),
            _ => Ok(()),
        };
        assert_eq!(negotiate(&mut event, kernel), Ok(()));
        assert_eq!((event.name.as_str(), event.attr.precise_ip(), event.attr.config), ("cpu_atom/cycles/Pu", 2, 0));
        assert!(event.attr.has(flag::BUILD_ID) && event.attr.has(flag::KSYMBOL));
    }

    #[test]
    fn levels_that_the_user_chose_are_kept() {
        let mut event = Encoded { has_levels: true, ..cycles_on_pmu_7() };
        assert_eq!(negotiate(&mut event, |_| Err(libc::EACCES)), Err(libc::EACCES));
        assert!(!event.attr.has(flag::EXCLUDE_KERNEL));
    }
}
