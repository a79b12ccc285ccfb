//! Every file operation that durability rests on, behind traits so that tests can fail each one.

use std::fs::{self, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::system;

/// Held for as long as a lock should last.
pub type Lock = Box<dyn Send + Sync>;

pub trait Disk: Send + Sync {
    /// Creates a file, or empties it.
    fn create(&self, path: &Path) -> io::Result<Arc<dyn File>>;

    /// `None` if there is no such file.
    fn open(&self, path: &Path, writable: bool) -> io::Result<Option<Arc<dyn File>>>;

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;

    /// Gives a file's content a second name, which must be new.
    fn duplicate(&self, from: &Path, to: &Path) -> io::Result<()>;

    fn remove(&self, path: &Path) -> io::Result<()>;

    fn create_dir(&self, path: &Path) -> io::Result<()>;

    fn sync_dir(&self, path: &Path) -> io::Result<()>;

    /// The files in a directory, if it exists.
    fn list(&self, path: &Path) -> Vec<PathBuf>;

    /// Fails with [`ErrorKind::WouldBlock`] if another process holds the lock.
    fn lock(&self, path: &Path) -> io::Result<Lock>;
}

pub trait File: Send + Sync {
    fn len(&self) -> io::Result<u64>;

    fn read(&self, offset: u64, out: &mut [u8]) -> io::Result<()>;

    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;

    /// Makes sure that a later write to this range finds room.
    fn reserve(&self, offset: u64, len: u64) -> io::Result<()>;

    fn truncate(&self, len: u64) -> io::Result<()>;

    fn sync(&self) -> io::Result<()>;
}

pub struct SystemDisk;

impl Disk for SystemDisk {
    fn create(&self, path: &Path) -> io::Result<Arc<dyn File>> {
        Ok(Arc::new(
            OpenOptions::new()
                .read(true)
                .write(true)
                .create(true)
                .truncate(true)
                .mode(0o644)
                .open(path)?,
        ))
    }

    fn open(&self, path: &Path, writable: bool) -> io::Result<Option<Arc<dyn File>>> {
        match OpenOptions::new().read(true).write(writable).open(path) {
            Ok(file) => Ok(Some(Arc::new(file))),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn duplicate(&self, from: &Path, to: &Path) -> io::Result<()> {
        // Some file systems have no hard links.
        fs::hard_link(from, to).or_else(|_| {
            let mut copy = fs::File::create_new(to)?;
            io::copy(&mut fs::File::open(from)?, &mut copy)?;
            copy.sync_all()
        })
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        fs::create_dir_all(path)
    }

    fn sync_dir(&self, path: &Path) -> io::Result<()> {
        fs::File::open(path)?.sync_all()
    }

    fn list(&self, path: &Path) -> Vec<PathBuf> {
        fs::read_dir(path)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
            .collect()
    }

    fn lock(&self, path: &Path) -> io::Result<Lock> {
        let file = OpenOptions::new().append(true).create(true).open(path)?;
        file.try_lock()?;
        Ok(Box::new(file))
    }
}

impl File for fs::File {
    fn len(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        self.read_exact_at(out, offset)
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.write_all_at(bytes, offset)
    }

    fn reserve(&self, offset: u64, len: u64) -> io::Result<()> {
        match system::preallocate(self, offset, len) {
            Err(error) if error.kind() == ErrorKind::Unsupported => Ok(()),
            outcome => outcome,
        }
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        self.set_len(len)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }
}

/// Reads a range of a file in order, and tells `progress` how far it has come.
pub struct Section<'a> {
    pub file: &'a dyn File,
    pub range: std::ops::Range<u64>,
    pub progress: &'a dyn Fn(u64),
}

impl io::Read for Section<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = self
            .range
            .end
            .saturating_sub(self.range.start)
            .min(out.len() as u64) as usize;
        self.file.read(self.range.start, &mut out[..count])?;
        self.range.start += count as u64;
        (self.progress)(self.range.start);
        Ok(count)
    }
}
