//! All data as one stream, for snapshot files, the start of the log, and full syncs.

use std::io::{self, Write};

use crate::codec::{Dialect, RdbError};
use crate::config::{Config, Packing, SnapshotFormat};
use crate::keyspace::{Dataset, Key, Snapshot, UsagePolicy};
use crate::rdb::{COMPACT_VERSION, Needs, Reader, Record, Writer};
use crate::system::{unix_millis, unix_time};
use crate::text::parse_digits;

/// The first field of every image that Tallybit writes, in either format.
pub(super) const OWN_FIELD: &str = "tallybit-ver";
const STREAM_DB_FIELD: &str = "repl-stream-db";

pub struct ImageOptions {
    pub dialect: Dialect,
    /// A snapshot that needs a newer compact version than this is written as Redis's.
    pub newest_compact: u32,
    pub compress: bool,
    /// For a replica: the database that the stream after the image starts in.
    pub stream_db: Option<usize>,
}

impl ImageOptions {
    pub fn new(format: SnapshotFormat, config: &Config) -> Self {
        Self {
            dialect: if format == SnapshotFormat::Compact {
                Dialect::Compact
            } else {
                Dialect::Redis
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
    let needs = Needs::of(
        snapshot
            .dbs
            .iter()
            .flat_map(|db| db.items())
            .map(|item| item.value()),
    );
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
    }
    for db in snapshot.dbs {
        writer.select(db.number, db.keys, db.deadlines);
        db.try_drain(|item| writer.key(item.key(), item.value(), item.deadline()))?;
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

#[derive(Default)]
pub struct Image {
    pub dataset: Dataset,
    pub keys: u64,
    pub expired: u64,
    /// Whether Tallybit wrote it.
    pub is_own: bool,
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
    let usage = UsagePolicy::of(config).first(unix_millis());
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
            } => {
                if !image
                    .dataset
                    .insert(db as usize, Key::new(key), value, deadline, usage)
                {
                    return Err(RdbError::Damaged("a key appears twice").into());
                }
                image.keys += 1;
            }
        }
    }
    if skipped > 0 {
        tracing::warn!("Skipped {skipped} keys of unsupported types");
    }
    Ok(image)
}
