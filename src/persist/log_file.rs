//! Reading a log: its magic, an image, then records to the end of the file.

use std::io::{self, BufReader, Read};

use super::disk::{File, Section};
use super::image::{ImageError, OWN_FIELD};
use crate::codec::RdbError;
use crate::journal::record::{HEADER, Header};
use crate::rdb::{Reader, Record};

/// The last four bytes are the format's version.
pub const LOG_MAGIC: &[u8; 12] = b"TALLYLOG0001";
const BUFFER: usize = 256 * 1024;

#[derive(Debug, thiserror::Error)]
pub enum Cause {
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error(transparent)]
    Image(#[from] ImageError),
    #[error("it is not a log in a format that this release reads")]
    NotALog,
    #[error("it is damaged: a record's checksum does not match")]
    Record,
    #[error("it is damaged: what stands there is no command")]
    NotACommand,
    #[error("its last record is incomplete")]
    TornTail,
    #[error("a record cannot be applied: {0}")]
    Replay(String),
}

/// Why a file could not be read on from `offset`.
#[derive(Debug, thiserror::Error)]
#[error("at offset {offset}: {cause}")]
pub struct Fault {
    pub offset: u64,
    pub cause: Cause,
}

impl Fault {
    pub(super) fn at<E: Into<Cause>>(offset: u64) -> impl FnOnce(E) -> Self {
        move |cause| Self {
            offset,
            cause: cause.into(),
        }
    }
}

/// Hands `read` the image that starts at `start`. Returns its result, and where the image ends.
pub fn with_image<T>(
    file: &dyn File,
    start: u64,
    progress: &dyn Fn(u64),
    read: impl FnOnce(&mut Reader) -> Result<T, ImageError>,
) -> Result<(T, u64), Fault> {
    let section = Section {
        file,
        range: start..file.len().map_err(Fault::at(0))?,
        progress,
    };
    let mut reader = Reader::open(section)
        .map_err(ImageError::from)
        .map_err(Fault::at(start))?;
    let outcome = read(&mut reader);
    let end = start + reader.offset();
    Ok((outcome.map_err(Fault::at(end))?, end))
}

/// Hands `read` the image that is the whole of a snapshot file.
pub fn with_snapshot<T>(
    file: &dyn File,
    progress: &dyn Fn(u64),
    read: impl FnOnce(&mut Reader) -> Result<T, ImageError>,
) -> Result<T, Fault> {
    with_image(file, 0, progress, read).map(|(result, _)| result)
}

/// Whether Tallybit wrote a snapshot file, going by its first record.
pub fn is_own(file: &dyn File) -> bool {
    let is_marked = |reader: &mut Reader| {
        Ok(matches!(reader.next()?, Some(Record::Aux { name, .. }) if name == OWN_FIELD.as_bytes()))
    };
    with_snapshot(file, &|_| {}, is_marked).unwrap_or(false)
}

/// Where the log's image starts.
pub fn check_magic(file: &dyn File) -> Result<u64, Fault> {
    let mut magic = [0; LOG_MAGIC.len()];
    match file.read(0, &mut magic) {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
            Err(Fault::at(0)(ImageError::from(RdbError::Truncated)))
        }
        Err(error) => Err(Fault::at(0)(error)),
        Ok(()) if &magic == LOG_MAGIC => Ok(magic.len() as u64),
        Ok(()) => Err(Fault::at(0)(Cause::NotALog)),
    }
}

/// Hands `apply` the database and the commands of each record from `offset` on.
pub fn read_records(
    file: &dyn File,
    mut offset: u64,
    progress: &dyn Fn(u64),
    mut apply: impl FnMut(usize, &[u8]) -> Result<(), String>,
) -> Result<(), Fault> {
    let len = file.len().map_err(Fault::at(offset))?;
    let end = written_end(file, offset, len).map_err(Fault::at(offset))?;
    let mut source = BufReader::with_capacity(
        BUFFER,
        Section {
            file,
            range: offset..end,
            progress,
        },
    );
    let mut header = [0; HEADER];
    let mut commands = Vec::new();
    while offset < len {
        let mut next = || {
            let left = (end - offset)
                .checked_sub(HEADER as u64)
                .ok_or(Cause::TornTail)?;
            source.read_exact(&mut header)?;
            let header = Header::parse(&header).ok_or(Cause::Record)?;
            if header.len > left {
                return Err(Cause::TornTail);
            }
            commands.resize(header.len as usize, 0);
            source.read_exact(&mut commands)?;
            if !header.matches(&commands) {
                return Err(Cause::Record);
            }
            apply(header.db, &commands).map_err(Cause::Replay)?;
            Ok(HEADER as u64 + header.len)
        };
        offset += next().map_err(Fault::at(offset))?;
    }
    Ok(())
}

/// A power cut can leave a file longer than what reached it, with zeros at the end. A record ends
/// in a line break, so those are never data. A single zero is more likely a damaged byte.
fn written_end(file: &dyn File, start: u64, len: u64) -> io::Result<u64> {
    let mut end = len;
    let mut buffer = [0; 4096];
    while end > start {
        let block = &mut buffer[..(end - start).min(4096) as usize];
        file.read(end - block.len() as u64, block)?;
        let zeros = block.iter().rev().take_while(|&&byte| byte == 0).count();
        end -= zeros as u64;
        if zeros < block.len() {
            break;
        }
    }
    Ok(if len - end > 1 { end } else { len })
}
