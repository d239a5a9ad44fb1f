//! The colors of flame graphs, in SVG and in the page. Black text is legible on all, and none is told from another as
//! red from green.

use inferno::flamegraph::color::Color;

/// Each is `0xRRGGBB`.
pub type Shades = &'static [u32];

pub const CODE: Shades = &[0xf6b04e, 0xf29d4b, 0xf8c163, 0xf4a864, 0xeea53f, 0xf9b878];
pub const KERNEL: Shades = &[0xc3a9ee, 0xb79ce8, 0xcdb8f2];
pub const INLINED: Shades = &[0xf7e3a1, 0xf3da8c, 0xfaeab8];
pub const WAITING: Shades = &[0x8fc1f0];
/// From the smallest change to the largest.
pub const GREW: Shades = &[0xfdd0b5, 0xfcb48c, 0xf9945f, 0xf5763c];
pub const SHRANK: Shades = &[0xc6def7, 0xa3c9f3, 0x7fb2ee, 0x5c9be8];
pub const UNCHANGED: Shades = &[0xdcdcdc];

pub(crate) fn color(rgb: u32) -> Color {
    let [_, red, green, blue] = rgb.to_be_bytes();
    Color::new(red, green, blue)
}

/// A function has the same shade wherever it appears.
pub(crate) fn shade_of(name: &str, shades: Shades) -> Color {
    let hash = name.chars().fold(0u32, |hash, letter| hash.wrapping_mul(31).wrapping_add(letter.into()));
    color(shades[hash as usize % shades.len()])
}
