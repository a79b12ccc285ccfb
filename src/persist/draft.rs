//! Replacing a file so that a crash leaves either all of the old one or all of the new.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::disk::{Disk, File};

/// A file on its way to `target`. Dropping it before that removes it.
pub struct Draft<'a> {
    disk: &'a dyn Disk,
    target: &'a Path,
    cancelled: &'a AtomicBool,
    pub file: Arc<dyn File>,
    pub len: u64,
    is_placed: bool,
}

/// The name is fixed, so what a crash leaves behind is reused rather than piling up.
pub fn draft_path(target: &Path) -> PathBuf {
    target.with_added_extension("tmp")
}

impl<'a> Draft<'a> {
    pub fn create(
        disk: &'a dyn Disk,
        target: &'a Path,
        cancelled: &'a AtomicBool,
    ) -> io::Result<Self> {
        Ok(Self {
            disk,
            target,
            cancelled,
            file: disk.create(&draft_path(target))?,
            len: 0,
            is_placed: false,
        })
    }

    /// Syncs the file and gives it its name. [`Self::sync_name`] has to follow.
    pub fn place(&mut self) -> io::Result<()> {
        self.file.sync()?;
        self.disk.rename(&draft_path(self.target), self.target)?;
        self.is_placed = true;
        Ok(())
    }

    pub fn sync_name(&self) -> io::Result<()> {
        self.disk
            .sync_dir(self.target.parent().unwrap_or(self.target))
    }

    /// Keeps the file that is about to be replaced, under a name that is not taken.
    pub fn keep_original(&self) -> io::Result<()> {
        let taken = self.disk.list(self.target.parent().unwrap_or(self.target));
        let mut name = self.target.with_added_extension("original");
        let mut number = 1;
        while taken.contains(&name) {
            number += 1;
            name = self
                .target
                .with_added_extension(format!("original-{number}"));
        }
        self.disk.duplicate(self.target, &name)?;
        tracing::warn!(
            "Kept the previous {} as {}",
            self.target.display(),
            name.display()
        );
        self.sync_name()
    }
}

impl Write for Draft<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.cancelled.load(Relaxed) {
            return Err(io::Error::other("it was cancelled"));
        }
        self.file.write(self.len, bytes)?;
        self.len += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        if !self.is_placed
            && let Err(error) = self.disk.remove(&draft_path(self.target))
        {
            tracing::warn!(
                "Could not remove {}: {error}",
                draft_path(self.target).display()
            );
        }
    }
}
