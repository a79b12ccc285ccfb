//! All data as one stream, for snapshot files, the start of the log, and full syncs.

use std::io::{self, Write};

use crate::codec::{Dialect, RdbError};
use crate::config::{Config, Packing, Policy, SnapshotFormat};
use crate::keyspace::{Dataset, Key, Snapshot, UsagePolicy};
use crate::rdb::{COMPACT_VERSION, Needs, Reader, Record, Writer};
use crate::system::{unix_millis, unix_time};
use crate::text::parse_digits;

/// The first field of every image that Tallybit writes, in either format.
pub(super) const OWN_FIELD: &str = "tallybit-ver";
const STREAM_DB_FIELD: &str = "repl-stream-db";
const HISTORY_FIELD: &str = "repl-id";
const OFFSET_FIELD: &str = "repl-offset";

pub struct ImageOptions {
    pub dialect: Dialect,
    /// A snapshot that needs a newer compact version than this is written as Redis's.
    pub newest_compact: u32,
    pub newest_redis: u32,
    pub compress: bool,
    /// How keys' usage is tracked, if eviction goes by that.
    pub usage_policy: Option<UsagePolicy>,
    /// For a replica: the database that the stream after the image starts in.
    pub stream_db: Option<usize>,
}

impl ImageOptions {
    pub fn new(format: SnapshotFormat, config: &Config) -> Self {
        Self {
            dialect: match format {
                SnapshotFormat::Compact => Dialect::Compact,
                SnapshotFormat::Redis => Dialect::Redis,
                SnapshotFormat::Valkey => Dialect::Valkey,
            },
            newest_redis: config.rdb_version_limit,
            usage_policy: match config.maxmemory_policy {
                Policy::NoEviction
                | Policy::VolatileTtl
                | Policy::VolatileRandom
                | Policy::AllKeysRandom => None,
                _ => Some(UsagePolicy::of(config)),
            },
            newest_compact: COMPACT_VERSION,
            compress: config.rdbcompression,
            stream_db: None,
        }
    }
}

pub fn write_image(
    mut sink: impl Write,
    snapshot: Snapshot,
    options: &ImageOptions,
) -> io::Result<()> {
    let values = snapshot
        .dbs
        .iter()
        .flat_map(|db| db.items())
        .map(|item| item.value());
    let mut needs = Needs::of(values, snapshot.libraries.len() > 0);
    needs.redis = needs.redis.min(options.newest_redis);
    let is_too_new = options.dialect == Dialect::Compact && needs.compact > options.newest_compact;
    let mut writer = Writer::new(
        &mut sink,
        if is_too_new {
            Dialect::Redis
        } else {
            options.dialect
        },
        needs,
        options.compress,
    );
    writer.aux(OWN_FIELD, env!("CARGO_PKG_VERSION"));
    writer.aux("ctime", unix_time().as_secs());
    if let Some(db) = options.stream_db {
        writer.aux(STREAM_DB_FIELD, db);
    } else if let Some((history, db)) = &snapshot.position {
        writer.aux(STREAM_DB_FIELD, db);
        writer.aux(HISTORY_FIELD, &history.id);
        writer.aux(OFFSET_FIELD, history.offset);
    }
    for source in snapshot.libraries.iter() {
        writer.library(source);
    }
    let now = unix_millis();
    for db in snapshot.dbs {
        writer.select(db.number, db.keys, db.deadlines);
        db.try_drain(|item| {
            let usage = options
                .usage_policy
                .map(|policy| policy.described(item.usage(), now));
            writer.key(item.key(), item.value(), item.deadline(), usage)
        })?;
    }
    writer.finish()
}

#[derive(Debug, thiserror::Error)]
pub enum ImageError {
    #[error(transparent)]
    Rdb(#[from] RdbError),
    #[error("it has keys in database {0}, which is beyond the `databases` setting")]
    Database(u64),
}

const REPEATED_KEY: RdbError = RdbError::Damaged("a key appears twice");

#[derive(Default)]
pub struct Image {
    pub dataset: Dataset,
    pub keys: u64,
    pub expired: u64,
    /// Whether Tallybit wrote it.
    pub is_own: bool,
    /// Where it stands in a replication stream, if it says.
    pub history: Option<String>,
    pub offset: Option<u64>,
    pub stream_db: usize,
}

/// Keys that expired before `cutoff` are left out. Commands that follow an image may still use
/// such keys, so an image with a log or a primary behind it has no cutoff.
pub fn read_image(
    reader: &mut Reader,
    config: &Config,
    cutoff: Option<i64>,
) -> Result<Image, ImageError> {
    let mut image = Image::default();
    let mut skipped = 0u64;
    reader.packing = Packing::of(config);
    let policy = UsagePolicy::of(config);
    let now = unix_millis();
    while let Some(record) = reader.next()? {
        match record {
            Record::Aux { name, value } if name == STREAM_DB_FIELD.as_bytes() => {
                let db = parse_digits(&value).unwrap_or(0);
                image.stream_db = if db < config.databases.into() {
                    db as usize
                } else {
                    return Err(ImageError::Database(db));
                };
            }
            Record::Aux { name, value } if name == HISTORY_FIELD.as_bytes() => {
                image.history = String::from_utf8(value).ok()
            }
            Record::Aux { name, value } if name == OFFSET_FIELD.as_bytes() => {
                image.offset = parse_digits(&value)
            }
            Record::Size { db, .. } if db >= config.databases.into() => {}
            Record::Size { db, keys } => image.dataset.expect(db as usize, keys),
            Record::Library(source) => image.dataset.libraries.push(source.into()),
            Record::Aux { name, .. } => image.is_own |= name == OWN_FIELD.as_bytes(),
            Record::Skipped(_) if config.skip_unsupported_types => skipped += 1,
            Record::Skipped(reason) => return Err(reason.into()),
            Record::Key { db, .. } if db >= config.databases.into() => {
                return Err(ImageError::Database(db));
            }
            Record::Key {
                deadline: Some(deadline),
                ..
            } if cutoff.is_some_and(|now| deadline < now) => image.expired += 1,
            Record::Key {
                db,
                key,
                value,
                deadline,
                usage,
            } => {
                let usage = usage
                    .and_then(|usage| policy.restored(usage, now))
                    .unwrap_or(policy.first(now));
                if !image
                    .dataset
                    .insert(db as usize, Key::new(key), value, deadline, usage)
                {
                    return Err(REPEATED_KEY.into());
                }
                image.keys += 1;
            }
        }
    }
    if !image.dataset.finish() {
        return Err(REPEATED_KEY.into());
    }
    if skipped > 0 {
        tracing::warn!("Skipped {skipped} keys of unsupported types");
    }
    Ok(image)
}
