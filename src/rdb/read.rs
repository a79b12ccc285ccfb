//! Reading snapshots and `DUMP` payloads.

use std::io::Read;

use super::input::Input;
use super::packed::{self, Element};
use super::{
    COMPACT_MAGIC, COMPACT_VERSION, NEWEST_REDIS_VERSION, RdbError, Result, VALKEY_VERSION,
    compact, crc64, opcode,
};
use crate::text::{parse_double, quoted};
use crate::value::zset::{Entry, Member};
use crate::value::{SortedSet, Str, Value};

const BUFFER: usize = 256 * 1024;
/// Older files have no checksum, and encodings that no supported server writes.
const OLDEST_REDIS_VERSION: u32 = 6;
const MALFORMED_SET: RdbError = RdbError::Damaged("a sorted set is malformed");

#[derive(Clone, Copy, PartialEq)]
enum Dialect {
    Compact,
    Redis,
    Valkey,
}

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
    },
    /// Something that we do not store, and have read past.
    Skipped(RdbError),
}

pub struct Reader<R> {
    input: Input<R>,
    dialect: Dialect,
    version: u32,
    db: u64,
    key: Vec<u8>,
}

impl<R: Read> Reader<R> {
    pub fn open(source: R) -> Result<Self> {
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
            (
                Dialect::Redis,
                &b"REDIS"[..],
                OLDEST_REDIS_VERSION..=NEWEST_REDIS_VERSION,
            )
        };
        let version = header
            .strip_prefix(magic)
            .and_then(|digits| str::from_utf8(digits).ok()?.parse().ok());
        match version.ok_or(RdbError::NotASnapshot)? {
            version if versions.contains(&version) => Ok(Self {
                input,
                dialect,
                version,
                db: 0,
                key: Vec::new(),
            }),
            version => Err(RdbError::Version(version)),
        }
    }

    pub fn format(&self) -> String {
        let name = match self.dialect {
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
        loop {
            let input = &mut self.input;
            match input.byte()? {
                opcode::DEADLINE_MS => deadline = Some(i64::from_le_bytes(input.array()?)),
                opcode::DEADLINE_SECONDS => {
                    deadline = Some(i64::from(i32::from_le_bytes(input.array()?)) * 1000)
                }
                opcode::SELECT => self.db = input.length()?,
                opcode::RESIZE => _ = (input.length()?, input.length()?),
                opcode::SLOT_INFO => _ = (input.length()?, input.length()?, input.length()?),
                opcode::IDLE => _ = input.length()?,
                opcode::FREQUENCY => _ = input.byte()?,
                opcode::MODULE_AUX => skip_module_data(input)?,
                opcode::AUX => {
                    return Ok(Some(Record::Aux {
                        name: input.string()?,
                        value: input.string()?,
                    }));
                }
                opcode::FUNCTION => {
                    let code = input.string()?;
                    let key = quoted(code.split(|&byte| byte == b'\n').next().unwrap_or_default());
                    return Ok(Some(Record::Skipped(RdbError::Unsupported {
                        key,
                        kind: "function library",
                    })));
                }
                opcode::END => {
                    let (expected, stored) = (input.checksum(), u64::from_le_bytes(input.array()?));
                    // Redis stores zero under `rdbchecksum no`.
                    let unchecked = stored == 0 && self.dialect != Dialect::Compact;
                    return (stored == expected || unchecked)
                        .then_some(None)
                        .ok_or(RdbError::Checksum);
                }
                kind => return self.key_record(kind, deadline).map(Some),
            }
        }
    }

    fn key_record(&mut self, kind: u8, deadline: Option<i64>) -> Result<Record<'_>> {
        self.key.clear();
        self.input.append_string(&mut self.key)?;
        if let Some(value) = read_value(&mut self.input, kind, self.dialect)? {
            return Ok(Record::Key {
                db: self.db,
                key: &self.key,
                value,
                deadline,
            });
        }
        let name = match kind {
            _ if self.dialect == Dialect::Compact => None,
            1 | 10 | 14 | 18 => Some("list"),
            2 | 11 | 20 => Some("set"),
            4 | 9 | 13 | 16 | 22..=25 => Some("hash"),
            6 | 7 => Some("module value"),
            15 | 19 | 21 | 26 | 27 => Some("stream"),
            28 => Some("array"),
            _ => None,
        };
        let name = name.ok_or(RdbError::Damaged("a value has an unknown type"))?;
        let unsupported = RdbError::Unsupported {
            key: quoted(&self.key),
            kind: name,
        };
        if skip_value(&mut self.input, kind, self.dialect)? {
            Ok(Record::Skipped(unsupported))
        } else {
            Err(unsupported)
        }
    }
}

/// Reads a value of one of our types. For another type, reads nothing and returns `None`.
fn read_value(input: &mut Input<impl Read>, kind: u8, dialect: Dialect) -> Result<Option<Value>> {
    let set = match kind {
        opcode::STRING => return read_string(input).map(|string| Some(string.into())),
        opcode::PAGED_STRING if dialect == Dialect::Compact => {
            return compact::read_paged(input).map(|string| Some(string.into()));
        }
        opcode::COMPACT_ZSET if dialect == Dialect::Compact => compact::read_set(input)?,
        opcode::ZSET | opcode::ZSET_TEXT_SCORES => read_pairs(input, kind)?,
        opcode::ZSET_ZIPLIST => packed::ziplist(&input.string()?)
            .and_then(set_of_elements)
            .ok_or(MALFORMED_SET)?,
        opcode::ZSET_LISTPACK => packed::listpack(&input.string()?)
            .and_then(set_of_elements)
            .ok_or(MALFORMED_SET)?,
        _ => return Ok(None),
    };
    if set.len() == 0 {
        Err(MALFORMED_SET)
    } else {
        Ok(Some(set.into()))
    }
}

fn read_string(input: &mut Input<impl Read>) -> Result<Str> {
    let mut string = Str::default();
    input.stream_string(|piece| match string.len() {
        0 => string = piece.into(),
        len => string.write(len, piece),
    })?;
    Ok(string)
}

/// Members and their scores, gathered in one buffer.
#[derive(Default)]
struct Pairs {
    text: Vec<u8>,
    ends: Vec<(usize, f64)>,
}

impl Pairs {
    fn end_member(&mut self, score: f64) {
        self.ends.push((self.text.len(), score));
    }

    fn into_set(self) -> Option<SortedSet> {
        let mut start = 0;
        let entry = |(end, score)| Entry {
            score,
            member: Member::new(&self.text[std::mem::replace(&mut start, end)..end]),
        };
        SortedSet::from_untrusted(&mut self.ends.into_iter().map(entry).collect::<Vec<_>>())
    }
}

fn read_pairs(input: &mut Input<impl Read>, kind: u8) -> Result<SortedSet> {
    let mut pairs = Pairs::default();
    for _ in 0..input.length()? {
        input.append_string(&mut pairs.text)?;
        let score = if kind == opcode::ZSET {
            f64::from_le_bytes(input.array()?)
        } else {
            match input.byte()? {
                253 => f64::NAN,
                254 => f64::INFINITY,
                255 => f64::NEG_INFINITY,
                len => {
                    let text = &mut [0; 256][..len.into()];
                    input.fill(text)?;
                    parse_double(text).ok_or(MALFORMED_SET)?
                }
            }
        };
        pairs.end_member(score);
    }
    pairs.into_set().ok_or(MALFORMED_SET)
}

fn set_of_elements(elements: Vec<Element>) -> Option<SortedSet> {
    let mut pairs = Pairs::default();
    for pair in elements.chunks(2) {
        match pair[0] {
            Element::Text(text) => pairs.text.extend_from_slice(text),
            Element::Integer(integer) => pairs
                .text
                .extend(itoa::Buffer::new().format(integer).bytes()),
        }
        pairs.end_member(pair.get(1)?.score()?);
    }
    pairs.into_set()
}

/// Reads past a list, set or hash. Returns `false` for any other type.
fn skip_value(input: &mut Input<impl Read>, kind: u8, dialect: Dialect) -> Result<bool> {
    /// What each element of a counted collection consists of.
    enum Part {
        Length,
        String,
        Deadline,
    }
    use Part::*;
    if matches!(kind, 24 | 25) {
        input.array::<8>()?;
    }
    let parts: &[Part] = match kind {
        9 | 10 | 11 | 13 | 16 | 20 | 23 | 25 => return input.skip_strings(1).map(|()| true),
        1 | 2 | 14 => &[String],
        4 => &[String, String],
        18 => &[Length, String],
        22 if dialect == Dialect::Valkey => &[String, String, Deadline],
        22 | 24 => &[Length, String, String],
        _ => return Ok(false),
    };
    for part in (0..input.length()?).flat_map(|_| parts) {
        match part {
            Length => _ = input.length()?,
            String => input.skip_strings(1)?,
            Deadline => _ = input.array::<8>()?,
        }
    }
    Ok(true)
}

/// A module's own settings: its id, then tagged fields up to a zero tag.
fn skip_module_data(input: &mut Input<impl Read>) -> Result<()> {
    input.length()?;
    loop {
        match input.length()? {
            0 => return Ok(()),
            1 | 2 => _ = input.length()?,
            3 => _ = input.array::<4>()?,
            4 => _ = input.array::<8>()?,
            5 => input.skip_strings(1)?,
            _ => return Err(RdbError::Damaged("a module's data is malformed")),
        }
    }
}

/// The value in a `DUMP` payload.
pub fn parse_dump(payload: &[u8]) -> Result<Value> {
    let (signed, stored) = payload.split_last_chunk().ok_or(RdbError::Checksum)?;
    let (body, version) = signed.split_last_chunk().ok_or(RdbError::Checksum)?;
    let (version, stored, mut checksum) = (
        u16::from_le_bytes(*version).into(),
        u64::from_le_bytes(*stored),
        crc64(),
    );
    checksum.update(signed);
    if version > NEWEST_REDIS_VERSION && version != VALKEY_VERSION {
        return Err(RdbError::Version(version));
    } else if stored != checksum.finalize() {
        return Err(RdbError::Checksum);
    }
    let mut input = Input::new(body, body.len().min(BUFFER));
    let kind = input.byte()?;
    let value = read_value(&mut input, kind, Dialect::Redis)?
        .filter(|_| input.offset() == body.len() as u64);
    value.ok_or(RdbError::Damaged(
        "the payload is not one string or sorted set",
    ))
}
