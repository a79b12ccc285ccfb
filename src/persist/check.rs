//! `tallybit check`: what a snapshot or log holds, and where it is damaged.

use std::collections::BTreeMap;
use std::fmt::Write;

use super::disk::File;
use super::image::ImageError;
use super::log_file::{Cause, Fault, check_magic, read_records, with_image, with_snapshot};
use crate::rdb::{Reader, Record};
use crate::types::Type;

#[derive(Default)]
struct DbContents {
    keys: BTreeMap<Type, u64>,
    deadlines: u64,
}

#[derive(Default)]
struct Contents {
    format: String,
    dbs: BTreeMap<u64, DbContents>,
    libraries: u64,
    unsupported: u64,
    first_unsupported: String,
    records: Option<u64>,
}

impl Contents {
    fn read_image(&mut self, reader: &mut Reader) -> Result<(), ImageError> {
        self.format += &reader.format();
        while let Some(record) = reader.next()? {
            match record {
                Record::Aux { .. } | Record::Size { .. } => {}
                Record::Library(_) => self.libraries += 1,
                Record::Skipped(reason) => {
                    if self.unsupported == 0 {
                        self.first_unsupported = reason.to_string();
                    }
                    self.unsupported += 1;
                }
                Record::Key {
                    db,
                    value,
                    deadline,
                    ..
                } => {
                    let db = self.dbs.entry(db).or_default();
                    *db.keys.entry(value.view().kind()).or_default() += 1;
                    db.deadlines += u64::from(deadline.is_some());
                }
            }
        }
        Ok(())
    }

    fn read(&mut self, file: &dyn File) -> Result<(), Fault> {
        let start = match check_magic(file) {
            Err(Fault {
                cause: Cause::NotALog,
                ..
            }) => return with_snapshot(file, &|_| {}, |reader| self.read_image(reader)),
            start => start?,
        };
        self.format = "Tallybit log, version 1, which starts with a ".into();
        let ((), records) = with_image(file, start, &|_| {}, |reader| self.read_image(reader))?;
        let count = self.records.insert(0);
        read_records(file, records, &|_| {}, |_, _| {
            *count += 1;
            Ok(())
        })
    }
}

/// Describes as much of the file as can be read, and says what stopped the reading.
pub fn check(file: &dyn File) -> (String, Result<(), Fault>) {
    let mut contents = Contents::default();
    let outcome = contents.read(file);
    let mut text = if contents.format.is_empty() {
        String::new()
    } else {
        format!("Format: {}\n", contents.format)
    };
    for (number, DbContents { keys, deadlines }) in contents.dbs {
        let total: u64 = keys.values().sum();
        let counts: Vec<_> = keys
            .iter()
            .map(|(kind, count)| format!("{count} {}", kind.plural()))
            .collect();
        _ = writeln!(
            text,
            "Database {number}: {total} keys ({}), {deadlines} with an expiry time",
            counts.join(", ")
        );
    }
    if contents.libraries > 0 {
        _ = writeln!(text, "Function libraries: {}", contents.libraries);
    }
    if contents.unsupported > 0 {
        _ = writeln!(
            text,
            "Unsupported: {} keys; the first {}",
            contents.unsupported, contents.first_unsupported
        );
    }
    if let Some(records) = contents.records {
        _ = writeln!(text, "Records: {records}");
    }
    (text, outcome)
}
