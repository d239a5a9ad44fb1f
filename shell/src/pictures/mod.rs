//! The subcommands that draw.

pub mod flamegraph;
pub mod timeline;
mod timeline_svg;
mod timeline_text;
