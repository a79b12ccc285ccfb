//! Writing snapshots and `DUMP` payloads.

use std::io::{self, Write};
use std::sync::Arc;

use super::{COMPACT_MAGIC, FUNCTIONS_VERSION, LAST_SHARED_VERSION, Usage, VALKEY_VERSION, opcode};
use crate::codec::{BASE_VERSION, Dialect, Output, payload};
use crate::types::ValueRef;

/// The oldest versions that can hold some values, which are the ones that most servers load.
#[derive(Clone, Copy)]
pub struct Needs {
    pub compact: u32,
    pub redis: u32,
}

impl Needs {
    pub fn of<'a>(values: impl Iterator<Item = ValueRef<'a>>, has_functions: bool) -> Self {
        let mut needs = if has_functions {
            Self {
                compact: 2,
                redis: FUNCTIONS_VERSION,
            }
        } else {
            Self {
                compact: 1,
                redis: BASE_VERSION,
            }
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
            Dialect::Valkey if needs.redis > LAST_SHARED_VERSION => {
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

    pub fn library(&mut self, source: &[u8]) {
        write_library(&mut self.output, source);
    }

    /// Says how the next key has been used.
    fn usage(&mut self, usage: Usage) {
        match usage {
            Usage::Idle(seconds) => {
                self.output.buffer.push(opcode::IDLE);
                self.output.length(seconds as usize);
            }
            Usage::Frequency(count) => self.output.buffer.extend([opcode::FREQUENCY, count]),
        }
    }

    /// Starts a database. The counts let Redis size its tables.
    pub fn select(&mut self, db: usize, keys: usize, deadlines: usize) {
        self.output.buffer.push(opcode::SELECT);
        self.output.length(db);
        self.output.buffer.push(opcode::RESIZE);
        self.output.length(keys);
        self.output.length(deadlines);
    }

    pub fn key(
        &mut self,
        key: &[u8],
        value: ValueRef,
        deadline: Option<i64>,
        usage: Option<Usage>,
    ) -> io::Result<()> {
        if let Some(deadline) = deadline {
            self.output.buffer.push(opcode::DEADLINE_MS);
            self.output.time(deadline);
        }
        if let Some(usage) = usage {
            self.usage(usage);
        }
        let output = &mut self.output;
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

fn write_library(output: &mut Output, source: &[u8]) {
    output.buffer.push(opcode::FUNCTION);
    output.string(source);
}

/// The reply to `DUMP`.
pub fn dump(value: ValueRef) -> Vec<u8> {
    payload(value.rdb_version(), |output| {
        output.buffer.push(value.rdb_type(output));
        value.write(output)
    })
}

/// The reply to `FUNCTION DUMP`.
pub fn dump_libraries<'a>(sources: impl Iterator<Item = &'a Arc<[u8]>>) -> Vec<u8> {
    payload(FUNCTIONS_VERSION, |output| {
        sources.for_each(|source| write_library(output, source));
        Ok(())
    })
}
