//! Writing snapshots and `DUMP` payloads.

use std::io::{self, Write};

use super::output::Output;
use super::{COMPACT_MAGIC, COMPACT_VERSION, WRITTEN_VERSION, compact, opcode};
use crate::config::SnapshotFormat;
use crate::value::Value;
use crate::value::string::{PAGE_BYTES, Paged, StrView};
use crate::value::zset::End;

pub struct Writer<W> {
    output: Output<W>,
    format: SnapshotFormat,
}

impl<W: Write> Writer<W> {
    pub fn new(sink: W, format: SnapshotFormat, compress: bool) -> Self {
        let mut output = Output::new(sink, compress);
        output.buffer = match format {
            SnapshotFormat::Compact => {
                [COMPACT_MAGIC, format!("{COMPACT_VERSION:04}").as_bytes()].concat()
            }
            SnapshotFormat::Redis => format!("REDIS{WRITTEN_VERSION:04}").into(),
        };
        Self { output, format }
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

    pub fn key(&mut self, key: &[u8], value: &Value, deadline: Option<i64>) -> io::Result<()> {
        if let Some(deadline) = deadline {
            self.output.buffer.push(opcode::DEADLINE_MS);
            self.output.buffer.extend(deadline.to_le_bytes());
        }
        self.output.buffer.push(self.opcode(value));
        self.output.string(key);
        self.value(value)
    }

    pub fn finish(mut self) -> io::Result<W> {
        self.output.buffer.push(opcode::END);
        self.output.finish()
    }

    fn opcode(&self, value: &Value) -> u8 {
        let compact = self.format == SnapshotFormat::Compact;
        match value {
            Value::String(string) if compact && matches!(string.view(), StrView::Paged(_)) => {
                opcode::PAGED_STRING
            }
            Value::String(_) => opcode::STRING,
            Value::SortedSet(_) if compact => opcode::COMPACT_ZSET,
            Value::SortedSet(_) => opcode::ZSET,
        }
    }

    fn value(&mut self, value: &Value) -> io::Result<()> {
        let (output, compact) = (&mut self.output, self.format == SnapshotFormat::Compact);
        match value {
            Value::String(string) => match string.view() {
                StrView::Flat(bytes) => _ = output.string(bytes),
                StrView::Paged(paged) if compact => compact::write_paged(output, paged)?,
                StrView::Paged(paged) => write_flattened(output, paged)?,
            },
            Value::SortedSet(set) if compact => compact::write_set(output, set)?,
            Value::SortedSet(set) => {
                output.length(set.len());
                // Redis builds its skiplist fastest from the highest score down.
                for entry in set.range(0..set.len(), End::Max) {
                    output.string(entry.member.text(&mut itoa::Buffer::new()));
                    output.buffer.extend(entry.score.to_le_bytes());
                    output.flush_if_full()?;
                }
            }
        }
        output.flush_if_full()
    }
}

/// Writes a paged string as Redis's flat one. The compressed length has to come first, so only a
/// string that is already small in memory is compressed.
fn write_flattened(output: &mut Output<impl Write>, paged: &Paged) -> io::Result<()> {
    let mut buffer = [0; PAGE_BYTES];
    let pages = (0..paged.len())
        .step_by(PAGE_BYTES)
        .map(|start| (start, PAGE_BYTES.min(paged.len() - start)));
    let Some(compressor) = output
        .compressor
        .as_mut()
        .filter(|_| paged.heap_bytes() < paged.len() / 2)
    else {
        output.length(paged.len());
        for (start, len) in pages {
            paged.read(start, &mut buffer[..len]);
            output.buffer.extend_from_slice(&buffer[..len]);
            output.flush_if_full()?;
        }
        return Ok(());
    };
    let (mut packed, mut empty_page) = (Vec::new(), Vec::new());
    compressor.compress(&buffer, &mut empty_page);
    for (start, len) in pages {
        if len == PAGE_BYTES && paged.page(start / PAGE_BYTES).ones() == 0 {
            packed.extend_from_slice(&empty_page);
        } else {
            paged.read(start, &mut buffer[..len]);
            compressor.compress(&buffer[..len], &mut packed);
        }
    }
    output.compressed_string(&packed, paged.len());
    Ok(())
}

/// The reply to `DUMP`: a type, a value, the RDB version and a checksum.
pub fn dump(value: &Value) -> Vec<u8> {
    let mut writer = Writer {
        output: Output::new(Vec::new(), true),
        format: SnapshotFormat::Redis,
    };
    writer.output.buffer.push(writer.opcode(value));
    let payload = writer.value(value).and_then(|()| {
        writer
            .output
            .buffer
            .extend((WRITTEN_VERSION as u16).to_le_bytes());
        writer.output.finish()
    });
    payload.expect("a vector takes any write")
}
