//! Reading snapshots and `DUMP` payloads.

use std::io::Read;
use std::sync::Arc;

use super::skip::{skip_module_data, skip_value};
use super::{COMPACT_MAGIC, COMPACT_VERSION, NEWEST_REDIS_VERSION, Usage, VALKEY_VERSION, opcode};
use crate::codec::{Dialect, Input, RdbError, Result, crc64};
use crate::config::Packing;
use crate::text::{for_log, quoted};
use crate::types::Value;

const BUFFER: usize = 256 * 1024;
/// Older files have no checksum.
const CHECKSUM_VERSION: u32 = 5;

pub enum Record<'a> {
    Aux {
        name: Vec<u8>,
        value: Vec<u8>,
    },
    Key {
        db: u64,
        key: &'a [u8],
        value: Value,
        deadline: Option<i64>,
        usage: Option<Usage>,
    },
    /// How many keys the file says that a database has.
    Size {
        db: u64,
        keys: u64,
    },
    /// The source of a function library.
    Library(Vec<u8>),
    /// Something that we do not store, and have read past.
    Skipped(RdbError),
}

pub struct Reader<'a> {
    input: Input<'a>,
    /// The limits under which values are packed.
    pub packing: Packing,
    version: u32,
    db: u64,
    key: Vec<u8>,
}

impl<'a> Reader<'a> {
    pub fn open(source: impl Read + 'a) -> Result<Self> {
        let mut input = Input::new(source, BUFFER);
        let mut header = input.array::<9>()?.to_vec();
        let (dialect, magic, versions) = if header.starts_with(COMPACT_MAGIC) {
            header.extend(input.array::<3>()?);
            (Dialect::Compact, COMPACT_MAGIC, 1..=COMPACT_VERSION)
        } else if header.starts_with(b"VALKEY") {
            (
                Dialect::Valkey,
                &b"VALKEY"[..],
                VALKEY_VERSION..=VALKEY_VERSION,
            )
        } else {
            (Dialect::Redis, &b"REDIS"[..], 1..=NEWEST_REDIS_VERSION)
        };
        input.dialect = dialect;
        let version = header
            .strip_prefix(magic)
            .and_then(|digits| str::from_utf8(digits).ok()?.parse().ok());
        match version.ok_or(RdbError::NotASnapshot)? {
            version if versions.contains(&version) => Ok(Self {
                input,
                packing: Packing::default(),
                version,
                db: 0,
                key: Vec::new(),
            }),
            version => Err(RdbError::Version(version)),
        }
    }

    pub fn format(&self) -> String {
        let name = match self.input.dialect {
            Dialect::Compact => "Tallybit snapshot",
            Dialect::Redis => "Redis RDB",
            Dialect::Valkey => "Valkey RDB",
        };
        format!("{name}, version {}", self.version)
    }

    /// The bytes consumed so far.
    pub fn offset(&self) -> u64 {
        self.input.offset()
    }

    /// Bytes past the end of the snapshot that were taken from the source.
    pub fn surplus(&self) -> &[u8] {
        self.input.surplus()
    }

    /// The next record, or `None` once the end and its checksum have been read.
    pub fn next(&mut self) -> Result<Option<Record<'_>>> {
        let mut deadline = None;
        let mut usage = None;
        loop {
            let input = &mut self.input;
            match input.byte()? {
                opcode::DEADLINE_MS => deadline = Some(i64::from_le_bytes(input.array()?)),
                opcode::DEADLINE_SECONDS => {
                    deadline = Some(i64::from(i32::from_le_bytes(input.array()?)) * 1000)
                }
                opcode::SELECT => self.db = input.length()?,
                opcode::RESIZE => {
                    let keys = input.length()?;
                    let _deadlines = input.length()?;
                    return Ok(Some(Record::Size { db: self.db, keys }));
                }
                opcode::SLOT_INFO => _ = (input.length()?, input.length()?, input.length()?),
                opcode::IDLE => usage = Some(Usage::Idle(input.length()?)),
                opcode::FREQUENCY => usage = Some(Usage::Frequency(input.byte()?)),
                opcode::MODULE_AUX => _ = skip_module_data(input)?,
                opcode::AUX => {
                    return Ok(Some(Record::Aux {
                        name: input.string()?,
                        value: input.string()?,
                    }));
                }
                opcode::FUNCTION => return Ok(Some(Record::Library(input.string()?))),
                opcode::END
                    if input.dialect == Dialect::Redis && self.version < CHECKSUM_VERSION =>
                {
                    return Ok(None);
                }
                opcode::END => {
                    let expected = input.checksum();
                    let stored = u64::from_le_bytes(input.array()?);
                    // Redis stores zero under `rdbchecksum no`.
                    let unchecked = stored == 0 && self.input.dialect != Dialect::Compact;
                    return (stored == expected || unchecked)
                        .then_some(None)
                        .ok_or(RdbError::Checksum);
                }
                kind => {
                    input.string_in(&mut self.key)?;
                    match Value::read(kind, input, self.packing)? {
                        // Old versions of Redis could save an empty collection, and all skip one.
                        Some(value) if value.view().is_void() => {
                            deadline = None;
                            usage = None;
                        }
                        Some(value) => {
                            return Ok(Some(Record::Key {
                                db: self.db,
                                key: &self.key,
                                value,
                                deadline,
                                usage,
                            }));
                        }
                        None => return self.unsupported(kind).map(Some),
                    }
                }
            }
        }
    }

    fn unsupported(&mut self, rdb_type: u8) -> Result<Record<'_>> {
        let kind = match self.input.dialect {
            Dialect::Compact => None,
            _ => skip_value(&mut self.input, rdb_type)?,
        };
        Ok(Record::Skipped(RdbError::Unsupported {
            key: for_log(quoted(&self.key)),
            kind: kind.ok_or(RdbError::Damaged("a value has an unknown type"))?,
        }))
    }
}

/// A checked payload's content, and the length of that.
fn open_payload(payload: &[u8]) -> Result<(Input<'_>, u64)> {
    let (signed, stored) = payload.split_last_chunk().ok_or(RdbError::Checksum)?;
    let (body, version) = signed.split_last_chunk().ok_or(RdbError::Checksum)?;
    let version = u16::from_le_bytes(*version).into();
    if version > NEWEST_REDIS_VERSION && version != VALKEY_VERSION {
        return Err(RdbError::Version(version));
    }
    let mut checksum = crc64();
    checksum.update(signed);
    // As in a file, zero stands for no checksum.
    if ![0, checksum.finalize()].contains(&u64::from_le_bytes(*stored)) {
        return Err(RdbError::Checksum);
    }
    let mut input = Input::new(body, body.len().min(BUFFER));
    if version == VALKEY_VERSION {
        input.dialect = Dialect::Valkey;
    }
    Ok((input, body.len() as u64))
}

/// The sources in a `FUNCTION DUMP` payload.
pub fn parse_libraries(payload: &[u8]) -> Result<Vec<Arc<[u8]>>> {
    let (mut input, len) = open_payload(payload)?;
    let mut sources = Vec::new();
    while input.offset() < len {
        if input.byte()? != opcode::FUNCTION {
            return Err(RdbError::Damaged(
                "the payload has something other than libraries",
            ));
        }
        sources.push(input.string()?.into());
    }
    Ok(sources)
}

/// The value in a `DUMP` payload.
pub fn parse_dump(payload: &[u8], packing: Packing) -> Result<Value> {
    let (mut input, len) = open_payload(payload)?;
    match Value::read(input.byte()?, &mut input, packing)? {
        Some(value) if input.offset() == len && !value.view().is_void() => Ok(value),
        _ => Err(RdbError::Damaged("the payload is not one value")),
    }
}
