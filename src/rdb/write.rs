//! Writing snapshots and `DUMP` payloads.

use std::io::{self, Write};

use super::{COMPACT_MAGIC, COMPACT_VERSION, opcode};
use crate::codec::{Dialect, Output};
use crate::config::SnapshotFormat;
use crate::types::ValueRef;

pub struct Writer<'a> {
    output: Output<'a>,
}

impl<'a> Writer<'a> {
    /// `version` is the oldest RDB version that can hold every value.
    pub fn new(
        sink: &'a mut dyn Write,
        format: SnapshotFormat,
        version: u32,
        compress: bool,
    ) -> Self {
        let (dialect, header) = match format {
            SnapshotFormat::Compact => (
                Dialect::Compact,
                [COMPACT_MAGIC, format!("{COMPACT_VERSION:04}").as_bytes()].concat(),
            ),
            SnapshotFormat::Redis => (Dialect::Redis, format!("REDIS{version:04}").into()),
        };
        let mut output = Output::new(sink, dialect, version, compress);
        output.buffer = header;
        Self { output }
    }

    /// A named fact about the whole snapshot.
    pub fn aux(&mut self, name: &str, value: impl ToString) {
        self.output.buffer.push(opcode::AUX);
        self.output.string(name.as_bytes());
        self.output.string(value.to_string().as_bytes());
    }

    /// Starts a database. The counts let Redis size its tables.
    pub fn select(&mut self, db: usize, keys: usize, deadlines: usize) {
        self.output.buffer.push(opcode::SELECT);
        self.output.length(db);
        self.output.buffer.push(opcode::RESIZE);
        self.output.length(keys);
        self.output.length(deadlines);
    }

    pub fn key(&mut self, key: &[u8], value: ValueRef, deadline: Option<i64>) -> io::Result<()> {
        let output = &mut self.output;
        if let Some(deadline) = deadline {
            output.buffer.push(opcode::DEADLINE_MS);
            output.time(deadline);
        }
        output.buffer.push(value.rdb_type(output));
        output.string(key);
        value.write(output)?;
        output.flush_if_full()
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.output.buffer.push(opcode::END);
        self.output.finish()
    }
}

/// The reply to `DUMP`: a type, a value, the RDB version and a checksum.
pub fn dump(value: ValueRef) -> Vec<u8> {
    let mut payload = Vec::new();
    let mut output = Output::new(&mut payload, Dialect::Redis, value.rdb_version(), true);
    output.buffer.push(value.rdb_type(&output));
    value.write(&mut output).expect("a vector takes any write");
    output.buffer.extend((output.version as u16).to_le_bytes());
    output.finish().expect("a vector takes any write");
    payload
}
