//! Writing snapshots and `DUMP` payloads.

use std::io::{self, Write};

use super::{COMPACT_MAGIC, VALKEY_VERSION, opcode};
use crate::codec::{BASE_VERSION, Dialect, Output};
use crate::types::ValueRef;

/// The oldest versions that can hold some values, which are the ones that most servers load.
#[derive(Clone, Copy)]
pub struct Needs {
    pub compact: u32,
    pub redis: u32,
}

impl Needs {
    pub fn of<'a>(values: impl Iterator<Item = ValueRef<'a>>) -> Self {
        let mut needs = Self {
            compact: 1,
            redis: BASE_VERSION,
        };
        for value in values {
            needs.compact = needs.compact.max(value.kind().compact_version());
            needs.redis = needs.redis.max(value.rdb_version());
        }
        needs
    }
}

pub struct Writer<'a> {
    output: Output<'a>,
}

impl<'a> Writer<'a> {
    pub fn new(sink: &'a mut dyn Write, dialect: Dialect, needs: Needs, compress: bool) -> Self {
        let (dialect, header) = match dialect {
            Dialect::Compact => (
                dialect,
                [COMPACT_MAGIC, format!("{:04}", needs.compact).as_bytes()].concat(),
            ),
            Dialect::Valkey if needs.redis > BASE_VERSION => {
                (dialect, format!("VALKEY{VALKEY_VERSION:03}").into())
            }
            _ => (Dialect::Redis, format!("REDIS{:04}", needs.redis).into()),
        };
        let mut output = Output::new(sink, dialect, needs.redis, compress);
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
