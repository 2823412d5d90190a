//! Lines that are written once and read once: in memory while they are few, then in a file.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read, Seek, Write};

const SPILL_AT: usize = 2 << 20;
/// The limit where there is no file to spill to. It is some three million orders.
const MOST_IN_MEMORY: usize = 64 << 20;

#[derive(Default)]
pub(super) struct Spool {
    file: Option<File>,
    /// How much of the file was written whole.
    spilled: u64,
    memory: Vec<u8>,
    /// Why the file takes no more.
    pub spill_error: Option<io::Error>,
}

impl Spool {
    /// Returns false, and keeps nothing, once there is no more room.
    pub fn push(&mut self, line: &str) -> bool {
        if self.memory.len() >= SPILL_AT && self.spill_error.is_none() {
            self.spill_error = self.spill().err();
        }
        let has_room = self.memory.len() < MOST_IN_MEMORY;
        if has_room {
            self.memory.extend(line.bytes().chain([b'\n']));
        }
        has_room
    }

    fn spill(&mut self) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?),
        };
        file.write_all(&self.memory)?;
        self.spilled += self.memory.len() as u64;
        self.memory.clear();
        Ok(())
    }

    pub fn into_reader(mut self) -> io::Result<Box<dyn BufRead>> {
        // Where there is a file, the rest goes there too, and leaves its memory to the reader's work.
        if self.file.is_some() && self.spill_error.is_none() && self.spill().is_ok() {
            self.memory = Vec::new();
        }
        let rest = Cursor::new(self.memory);
        let Some(mut file) = self.file else { return Ok(Box::new(rest)) };
        file.rewind()?;
        Ok(Box::new(BufReader::new(file.take(self.spilled)).chain(rest)))
    }
}
