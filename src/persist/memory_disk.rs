//! A disk in memory that can fail any one operation, and can lose power.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::disk::{Disk, File, Lock};

#[derive(Default)]
pub struct Faults {
    /// The operations so far that change the disk.
    pub operations: usize,
    /// The numbers of those that fail.
    pub failing: std::ops::Range<usize>,
    /// How long a sync that has failed takes to say so.
    pub delay: std::time::Duration,
}

#[derive(Default)]
pub struct MemoryDisk {
    pub faults: Arc<Mutex<Faults>>,
    names: Mutex<BTreeMap<PathBuf, Arc<MemoryFile>>>,
    synced_names: Mutex<BTreeMap<PathBuf, Arc<MemoryFile>>>,
}

struct MemoryFile {
    faults: Arc<Mutex<Faults>>,
    bytes: Mutex<Vec<u8>>,
    synced: Mutex<Vec<u8>>,
}

fn operate(faults: &Mutex<Faults>) -> io::Result<()> {
    let mut faults = faults.lock();
    faults.operations += 1;
    if faults.failing.contains(&(faults.operations - 1)) {
        Err(ErrorKind::StorageFull.into())
    } else {
        Ok(())
    }
}

impl MemoryDisk {
    pub fn put(&self, path: &Path, bytes: &[u8]) {
        let file = Arc::new(MemoryFile {
            faults: self.faults.clone(),
            bytes: bytes.to_vec().into(),
            synced: bytes.to_vec().into(),
        });
        self.names.lock().insert(path.into(), file.clone());
        self.synced_names.lock().insert(path.into(), file);
    }

    #[cfg(test)]
    pub fn get(&self, path: &Path) -> Option<Vec<u8>> {
        self.names
            .lock()
            .get(path)
            .map(|file| file.bytes.lock().clone())
    }

    /// What is left after a crash. Names and contents reach the disk independently of each other.
    #[cfg(test)]
    pub fn after_crash(&self, keeps_names: bool, keeps_contents: bool) -> Self {
        let disk = Self::default();
        for (path, file) in if keeps_names {
            &self.names
        } else {
            &self.synced_names
        }
        .lock()
        .iter()
        {
            disk.put(
                path,
                &if keeps_contents {
                    &file.bytes
                } else {
                    &file.synced
                }
                .lock(),
            );
        }
        disk
    }
}

impl Disk for MemoryDisk {
    fn create(&self, path: &Path) -> io::Result<Arc<dyn File>> {
        operate(&self.faults)?;
        let file = Arc::new(MemoryFile {
            faults: self.faults.clone(),
            bytes: Mutex::default(),
            synced: Mutex::default(),
        });
        self.names.lock().insert(path.into(), file.clone());
        Ok(file)
    }

    fn open(&self, path: &Path, _: bool) -> io::Result<Option<Arc<dyn File>>> {
        Ok(self
            .names
            .lock()
            .get(path)
            .map(|file| file.clone() as Arc<dyn File>))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.duplicate(from, to)?;
        self.names.lock().remove(from);
        Ok(())
    }

    fn duplicate(&self, from: &Path, to: &Path) -> io::Result<()> {
        operate(&self.faults)?;
        let mut names = self.names.lock();
        let file = names.get(from).ok_or(ErrorKind::NotFound)?.clone();
        names.insert(to.into(), file);
        Ok(())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        operate(&self.faults)?;
        self.names
            .lock()
            .remove(path)
            .map(drop)
            .ok_or(ErrorKind::NotFound.into())
    }

    fn create_dir(&self, _: &Path) -> io::Result<()> {
        operate(&self.faults)
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        operate(&self.faults)?;
        let mut synced = self.synced_names.lock();
        let mut names = self.names.lock().clone();
        synced.retain(|path, _| path.parent() != Some(dir));
        names.retain(|path, _| path.parent() == Some(dir));
        synced.append(&mut names);
        Ok(())
    }

    fn list(&self, dir: &Path) -> Vec<PathBuf> {
        self.names
            .lock()
            .keys()
            .filter(|path| path.parent() == Some(dir))
            .cloned()
            .collect()
    }

    fn lock(&self, _: &Path) -> io::Result<Lock> {
        Ok(Box::new(()))
    }
}

impl File for MemoryFile {
    fn len(&self) -> io::Result<u64> {
        Ok(self.bytes.lock().len() as u64)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        let bytes = self.bytes.lock();
        out.copy_from_slice(
            bytes
                .get(offset as usize..offset as usize + out.len())
                .ok_or(ErrorKind::UnexpectedEof)?,
        );
        Ok(())
    }

    /// A write that fails gets halfway.
    fn write(&self, offset: u64, new: &[u8]) -> io::Result<()> {
        let outcome = operate(&self.faults);
        let mut bytes = self.bytes.lock();
        let new = if outcome.is_ok() {
            new
        } else {
            &new[..new.len() / 2]
        };
        let len = bytes.len().max(offset as usize + new.len());
        bytes.resize(len, 0);
        bytes[offset as usize..][..new.len()].copy_from_slice(new);
        outcome
    }

    fn reserve(&self, _: u64, _: u64) -> io::Result<()> {
        operate(&self.faults)
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        operate(&self.faults).map(|()| self.bytes.lock().truncate(len as usize))
    }

    /// As in Linux, a sync that fails drops what it did not write, and the next one succeeds.
    fn sync(&self) -> io::Result<()> {
        let outcome = operate(&self.faults);
        let bytes = self.bytes.lock();
        let mut synced = self.synced.lock();
        let done = synced.len().min(bytes.len());
        synced.resize(bytes.len(), 0);
        if outcome.is_ok() {
            synced[done..].copy_from_slice(&bytes[done..]);
        } else {
            drop((bytes, synced));
            let delay = self.faults.lock().delay;
            std::thread::sleep(delay);
        }
        outcome
    }
}
