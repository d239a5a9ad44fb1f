//! Recognises the instruction before a return address.

use object::elf;

use crate::elf::Elf;

/// Whether the code that ends at `address` is a call. False if the code is not available.
pub(crate) fn follows_call(file: &Elf, address: u64) -> bool {
    let before = |len: u8| file.bytes_from(address.checked_sub(len.into())?)?.part(0, len.into());
    match file.machine {
        elf::EM_X86_64 | elf::EM_386 => (2..=7).filter_map(before).any(|code| is_x86_call(&code)),
        elf::EM_AARCH64 => before(4)
            .and_then(|code| code.first_chunk().copied())
            .is_some_and(|word| is_aarch64_call(u32::from_le_bytes(word))),
        _ => false,
    }
}

/// Whether `code` is exactly one call, without prefixes.
fn is_x86_call(code: &[u8]) -> bool {
    match *code {
        [0xe8, _, _, _, _] => true,
        [0xff, modrm, ref rest @ ..] if modrm >> 3 & 7 == 2 => {
            let (mode, register) = (modrm >> 6, modrm & 7);
            let has_sib = mode != 3 && register == 4;
            let base = if has_sib { rest.first().map_or(0, |sib| sib & 7) } else { register };
            let displacement = match (mode, base) {
                (1, _) => 1,
                (2, _) | (0, 5) => 4,
                _ => 0,
            };
            rest.len() == usize::from(has_sib) + displacement
        }
        _ => false,
    }
}

/// `bl`, or `blr` with or without pointer authentication.
fn is_aarch64_call(word: u32) -> bool {
    word >> 26 == 0b10_0101 || word & 0xfeff_f000 == 0xd63f_0000
}
