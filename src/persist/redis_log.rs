//! Reading Redis's own append-only files, which are never changed.

use std::io;
use std::path::{Path, PathBuf};

use super::disk::{Disk, File};
use super::log_file::{Cause, Fault};
use crate::config::Config;
use crate::resp::{Limits, Requests};
use crate::text::{parse_digits, split_words};

const CHUNK: u64 = 256 * 1024;
/// What the names of the files that a manifest lists end in.
const PART_ENDINGS: [&str; 3] = [".incr.aof", ".base.aof", ".base.rdb"];

pub struct RedisLog {
    /// The base, and then the increments.
    pub parts: Vec<PathBuf>,
}

fn read_all(file: &dyn File) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; file.len()? as usize];
    file.read(0, &mut bytes).map(|()| bytes)
}

/// A line is pairs of words, such as `file NAME seq 1 type b`. Type `h` is a file no longer in use.
fn parse_manifest(text: &[u8], dir: &Path) -> io::Result<Vec<PathBuf>> {
    let mut parts = Vec::new();
    for (number, line) in (1..).zip(text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii)) {
        if line.is_empty() || line.starts_with(b"#") {
            continue;
        }
        let malformed = || io::Error::other(format!("line {number} is not an entry of a manifest"));
        let words = split_words(line).map_err(|_| malformed())?;
        let field = |name: &str| {
            words
                .as_chunks()
                .0
                .iter()
                .find(|[own, _]| own == name.as_bytes())
                .map(|[_, value]| &value[..])
        };
        let name = field("file")
            .and_then(|name| str::from_utf8(name).ok())
            .filter(|name| !name.contains('/'));
        let path = dir.join(name.ok_or_else(malformed)?);
        match field("type") {
            Some(b"b") => parts.insert(0, path),
            Some(b"i") => parts.push(path),
            Some(b"h") => {}
            _ => return Err(malformed()),
        }
    }
    if parts.is_empty() {
        return Err(io::Error::other("it lists no files"));
    }
    Ok(parts)
}

impl RedisLog {
    pub fn manifest_path(config: &Config) -> PathBuf {
        config
            .log_dir()
            .join(&config.appendfilename.0)
            .with_added_extension("manifest")
    }

    pub fn find(disk: &dyn Disk, config: &Config) -> io::Result<Option<Self>> {
        if let Some(manifest) = disk.open(&Self::manifest_path(config), false)? {
            return Ok(Some(Self {
                parts: parse_manifest(&read_all(&*manifest)?, &config.log_dir())?,
            }));
        }
        // Up to version 6, Redis kept one file beside its snapshot.
        let single = config.dir.join(&config.appendfilename.0);
        if disk.open(&single, false)?.is_some() {
            return Ok(Some(Self {
                parts: vec![single],
            }));
        }
        let own = config.appendfilename.0.to_string_lossy();
        for path in disk.list(&config.log_dir()) {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            if name.starts_with(&*own) && PART_ENDINGS.iter().any(|ending| name.ends_with(ending)) {
                return Err(io::Error::other(format!(
                    "it is missing, although {} is there",
                    path.display()
                )));
            }
        }
        Ok(None)
    }

    /// The files' names and lengths. Redis only ever appends to them, or starts others.
    fn state(&self, disk: &dyn Disk) -> io::Result<Vec<u8>> {
        let mut state = String::new();
        for path in &self.parts {
            let len = disk.open(path, false)?.map_or(Ok(0), |file| file.len())?;
            state += &format!("{len} {}\n", path.file_name().unwrap_or_default().display());
        }
        Ok(state.into())
    }

    fn note_path(config: &Config) -> PathBuf {
        config.log_path().with_added_extension("supersedes")
    }

    /// Notes that the log which is about to be placed is newer than these files.
    pub fn note_superseded(&self, disk: &dyn Disk, config: &Config) -> io::Result<()> {
        let state = self.state(disk)?;
        if !self.is_superseded(disk, config) {
            let note = disk.create(&Self::note_path(config))?;
            note.write(0, &state)?;
            note.sync()?;
        }
        Ok(())
    }

    pub fn is_superseded(&self, disk: &dyn Disk, config: &Config) -> bool {
        let noted = disk
            .open(&Self::note_path(config), false)
            .ok()
            .flatten()
            .and_then(|note| read_all(&*note).ok());
        noted.is_some() && noted == self.state(disk).ok()
    }
}

pub fn starts_with_image(file: &dyn File) -> bool {
    let mut magic = [0; 5];
    file.read(0, &mut magic).is_ok() && [*b"REDIS", *b"VALKE"].contains(&magic)
}

/// Commands that are ready to be applied, up to a transaction that has yet to end.
#[derive(Default)]
struct Batch {
    /// Where it starts in the file, and in which database.
    offset: u64,
    db: usize,
    commands: Vec<u8>,
    /// The same for what follows its whole transactions, and their length.
    next_offset: u64,
    next_db: usize,
    whole: usize,
}

impl Batch {
    fn apply(
        &mut self,
        apply: &mut impl FnMut(usize, &[u8]) -> Result<(), String>,
    ) -> Result<(), Fault> {
        apply(self.db, &self.commands[..self.whole])
            .map_err(Cause::Replay)
            .map_err(Fault::at(self.offset))?;
        self.commands.drain(..std::mem::take(&mut self.whole));
        self.offset = self.next_offset;
        self.db = self.next_db;
        Ok(())
    }
}

/// Hands `apply` every whole transaction from `start` on, each time with the database to start in.
pub fn read_commands(
    file: &dyn File,
    start: u64,
    progress: &dyn Fn(u64),
    mut apply: impl FnMut(usize, &[u8]) -> Result<(), String>,
) -> Result<(), Fault> {
    let len = file.len().map_err(Fault::at(start))?;
    let mut requests = Requests::default();
    let mut batch = Batch {
        offset: start,
        next_offset: start,
        ..Batch::default()
    };
    let mut offset = start;
    let mut db = 0;
    let mut in_transaction = false;
    let mut chunk = Vec::new();
    for position in (start..len).step_by(CHUNK as usize) {
        chunk.resize(CHUNK.min(len - position) as usize, 0);
        file.read(position, &mut chunk)
            .map_err(Fault::at(position))?;
        requests.buffer().extend_from_slice(&chunk);
        while requests
            .parse(Limits::TRUSTED)
            .map_err(|_| Fault::at(offset)(Cause::NotACommand))?
        {
            let words = requests.next_words();
            let request = words.args();
            let raw = requests.next_raw();
            let is = |name: &str| {
                request
                    .get(0)
                    .is_some_and(|word| word.eq_ignore_ascii_case(name.as_bytes()))
            };
            match raw[0] {
                // An annotation, such as a timestamp.
                b'#' => {}
                b'*' if is("MULTI") || is("EXEC") => in_transaction = is("MULTI"),
                b'*' => batch.commands.extend_from_slice(raw),
                _ => return Err(Fault::at(offset)(Cause::NotACommand)),
            }
            if is("SELECT") {
                db = request.get(1).and_then(parse_digits).unwrap_or(0) as usize;
            }
            offset += raw.len() as u64;
            if !in_transaction {
                batch.whole = batch.commands.len();
                batch.next_offset = offset;
                batch.next_db = db;
            }
            drop(words);
            requests.take(1);
        }
        batch.apply(&mut apply)?;
        progress(offset);
    }
    if in_transaction || !requests.is_idle() {
        return Err(Fault::at(batch.offset)(Cause::TornTail));
    }
    Ok(())
}
