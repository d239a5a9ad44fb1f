//! The command lines of the recorded processes.

use super::codec::{Field, sequences};
use crate::bytes::{Encoder, Reader};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct CommandLines {
    /// Which arguments the lines hold, and the recorder's own too. `None` in version 1, which kept all without being asked.
    pub kept: Option<Arguments>,
    pub lines: Vec<CommandLine>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Arguments {
    /// The arguments that the allow-list of [`crate::arguments`] admits.
    #[default]
    Admitted = 0,
    All = 1,
}

sequences! {
    /// A process's arguments from an exec on, with spaces between them. The time is 0 for one that was running already.
    CommandLine { pid: u32, time: u64, text: String }
}

impl Field for CommandLines {
    fn read(reader: &mut Reader) -> Option<Self> {
        let kept = match reader.u32()? {
            1 => None,
            _ => Some(*[Arguments::Admitted, Arguments::All].get(reader.u32()? as usize)?),
        };
        Some(CommandLines { kept, lines: Field::read(reader)? })
    }

    fn write(&self, out: &mut Encoder) {
        self.lines.write(match self.kept {
            None => out.u32(1),
            Some(kept) => out.u32(2).u32(kept as u32),
        });
    }
}
