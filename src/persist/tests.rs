//! Durability under failing disks and damaged files.
//!
//! The workload is transaction 1, 2, 3..., each of which sets keys `a` and `b` to its number and
//! adds a key named after it. So any state that is not a whole prefix shows.

use std::sync::Arc;

use super::memory_disk::MemoryDisk;
use super::recover::RecoveryError;
use super::*;
use crate::keyspace::{Event, Key, Ttl};
use crate::resp::{Limits, Requests};
use crate::types::string::Str;

struct Store {
    persistence: Arc<Persistence>,
    config: Arc<Config>,
    applied: usize,
    /// The latest transaction whose reply has gone out under `appendfsync always`.
    acknowledged: usize,
}

fn config(appendonly: bool) -> Arc<Config> {
    let mut config = Config::with_defaults();
    config.appendonly = appendonly;
    Arc::new(config)
}

fn locked<R>(keyspace: &Keyspace, work: impl FnOnce(&mut LockedKeys) -> R) -> R {
    keyspace.with_all_locks(true, work)
}

fn set(keys: &mut LockedKeys, key: &[u8], value: &[u8]) {
    keys.put(
        Key::new(key),
        Str::from(value).into(),
        Ttl::Clear,
        Event::string("set"),
    );
    keys.journal([b"SET", key, value]);
}

impl Store {
    fn open(disk: Arc<MemoryDisk>, appendonly: bool) -> Result<Self, RecoveryError> {
        let keyspace = Arc::new(Keyspace::new(1));
        let config = config(appendonly);
        let persistence = Persistence::new(keyspace.clone(), disk);
        persistence.prepare(&config)?;
        persistence.recover(&config, |_, commands| {
            let mut requests = Requests::default();
            requests.buffer().extend_from_slice(commands);
            requests.parse(Limits::TRUSTED).unwrap();
            locked(&keyspace, |keys| {
                requests
                    .ready(&mut Default::default())
                    .for_each(|words| set(keys, words.get(1).unwrap(), words.get(2).unwrap()))
            });
            Ok(())
        })?;
        let applied = locked(&keyspace, |keys| {
            let mut number = |key: &[u8]| {
                let value = keys.get::<Str>(Key::new(key)).unwrap();
                value.map_or(0, |value| {
                    String::from_utf8_lossy(&value.bytes(9).unwrap())
                        .parse()
                        .unwrap()
                })
            };
            let applied = number(b"a");
            assert_eq!(number(b"b"), applied);
            assert!((1..=applied).all(|step| number(step.to_string().as_bytes()) == step));
            assert_eq!(
                keys.count_keys().unwrap(),
                if applied == 0 { 0 } else { applied + 2 }
            );
            applied
        });
        Ok(Self {
            persistence,
            config,
            applied,
            acknowledged: applied,
        })
    }

    fn write(&mut self) {
        let Persistence { keyspace, log, .. } = &*self.persistence;
        if log.admit(200, 1).is_ok() {
            self.applied += 1;
            let number = self.applied.to_string();
            locked(keyspace, |keys| {
                ["a", &number, "b"].map(|key| set(keys, key.as_bytes(), number.as_bytes()))
            });
        }
        log.sync();
        if log.is_attached() && log.synced() >= keyspace.journal.logged() {
            self.acknowledged = self.applied;
        }
    }

    fn rewrite(&mut self) {
        let task = locked(&self.persistence.keyspace, |keys| {
            self.persistence.begin_rewrite(keys, &self.config)
        });
        self.write();
        _ = task.unwrap().run();
    }

    fn save(&mut self) {
        let task = locked(&self.persistence.keyspace, |keys| {
            self.persistence.begin_save(keys, &self.config)
        });
        let point = self.applied;
        self.write();
        if task.unwrap().run().is_ok() {
            self.acknowledged = self.acknowledged.max(point);
        }
    }
}

fn assert_survives_any_crash(disk: &MemoryDisk, store: &Store) {
    for (names, contents) in [(false, false), (true, false), (false, true), (true, true)] {
        let disk = Arc::new(disk.after_crash(names, contents));
        let mut reopened = Store::open(disk.clone(), store.config.appendonly).unwrap();
        assert!((store.acknowledged..=store.applied).contains(&reopened.applied));
        reopened.write();
        if store.config.appendonly {
            assert_eq!(
                Store::open(Arc::new(disk.after_crash(false, false)), true)
                    .unwrap()
                    .applied,
                reopened.applied
            );
        }
    }
}

/// Runs `steps` with each operation failing in turn: once, and from then on.
fn fail_each_operation(appendonly: bool, steps: &[fn(&mut Store)]) {
    for first in 0.. {
        for count in [1, 1000] {
            let disk = Arc::new(MemoryDisk::default());
            disk.faults.lock().failing = first..first + count;
            let Ok(mut store) = Store::open(disk.clone(), appendonly) else {
                assert_eq!(
                    Store::open(Arc::new(disk.after_crash(true, false)), appendonly)
                        .unwrap()
                        .applied,
                    0
                );
                continue;
            };
            for step in steps {
                step(&mut store);
                assert_survives_any_crash(&disk, &store);
            }
            if disk.faults.lock().operations <= first {
                assert!(first > 10 && store.acknowledged >= steps.len() - 1);
                return;
            }
            disk.faults.lock().failing = 0..0;
            let before = store.applied;
            steps.iter().for_each(|step| step(&mut store));
            assert!(
                store.acknowledged > before,
                "writes resume after operation {first} failed"
            );
            assert_survives_any_crash(&disk, &store);
        }
    }
}

#[test]
fn the_log_keeps_every_acknowledged_transaction_whichever_operation_fails() {
    fail_each_operation(
        true,
        &[
            Store::write,
            Store::write,
            Store::rewrite,
            Store::write,
            Store::rewrite,
            Store::write,
        ],
    );
}

#[test]
fn a_sync_does_not_vouch_for_what_another_is_losing() {
    let disk = Arc::new(MemoryDisk::default());
    let store = Store::open(disk.clone(), true).unwrap();
    let Persistence { keyspace, log, .. } = &*store.persistence;
    locked(keyspace, |keys| set(keys, b"lost", b"1"));
    log.flush();
    let next = disk.faults.lock().operations;
    disk.faults.lock().failing = next..next + 1;
    disk.faults.lock().delay = std::time::Duration::from_millis(50);
    std::thread::scope(|scope| {
        scope.spawn(|| log.sync());
        while disk.faults.lock().operations == next {
            std::thread::yield_now();
        }
        log.sync();
    });
    assert!(log.synced() < log.written() && log.health().is_err());
}

#[test]
fn a_snapshot_is_whole_or_absent_whichever_operation_fails() {
    fail_each_operation(
        false,
        &[Store::write, Store::save, Store::write, Store::save],
    );
}

/// A file with three transactions in its image, and for a log three more as records.
fn small_file(appendonly: bool) -> (std::path::PathBuf, Vec<u8>) {
    let disk = Arc::new(MemoryDisk::default());
    let mut store = Store::open(disk.clone(), appendonly).unwrap();
    (0..3).for_each(|_| store.write());
    if appendonly {
        store.rewrite()
    } else {
        store.save()
    }
    (0..2).for_each(|_| store.write());
    let path = if appendonly {
        store.config.log_path()
    } else {
        store.config.snapshot_path()
    };
    let bytes = disk.get(&path).unwrap();
    (path, bytes)
}

/// How many transactions load from the bytes. A file that is refused has to stay as it was.
fn load(path: &std::path::Path, bytes: &[u8], appendonly: bool) -> Option<usize> {
    let disk = Arc::new(MemoryDisk::default());
    disk.put(path, bytes);
    let outcome = Store::open(disk.clone(), appendonly);
    if let Err(error) = &outcome {
        assert!(
            error
                .to_string()
                .contains(&format!("{} at offset", path.display())),
            "{error}"
        );
        assert_eq!(disk.get(path).unwrap(), bytes);
    }
    outcome.ok().map(|store| store.applied)
}

#[test]
fn a_log_cut_at_any_byte_loads_the_whole_transactions_before_the_cut() {
    let (path, bytes) = small_file(true);
    for padding in [0, 5000] {
        let cut = |len| [&bytes[..len], &vec![0; padding]].concat();
        let mut loaded: Vec<_> = (0..=bytes.len())
            .map(|len| load(&path, &cut(len), true))
            .collect();
        loaded.dedup();
        assert_eq!(loaded, [None, Some(3), Some(4), Some(5), Some(6)]);
    }
}

#[test]
fn a_snapshot_cut_at_any_byte_is_refused() {
    let (path, bytes) = small_file(false);
    assert_eq!(load(&path, &bytes, false), Some(3));
    assert!((0..bytes.len()).all(|len| load(&path, &bytes[..len], false).is_none()));
}

#[test]
fn any_flipped_byte_is_refused() {
    for appendonly in [true, false] {
        let (path, bytes) = small_file(appendonly);
        for at in 0..bytes.len() {
            for flip in [0x01, 0x80, 0xff, bytes[at]]
                .into_iter()
                .filter(|&flip| flip != 0)
            {
                let mut damaged = bytes.clone();
                damaged[at] ^= flip;
                assert_eq!(
                    load(&path, &damaged, appendonly),
                    None,
                    "byte {at} ^ {flip}"
                );
            }
        }
    }
}

#[test]
fn a_damaged_snapshot_beside_the_log_is_kept_when_a_save_replaces_it() {
    let (log_path, log) = small_file(true);
    let (path, mut snapshot) = small_file(false);
    snapshot.pop();
    let disk = Arc::new(MemoryDisk::default());
    disk.put(&log_path, &log);
    disk.put(&path, &snapshot);
    Store::open(disk.clone(), true).unwrap().save();
    assert_eq!(
        disk.get(&path.with_added_extension("original")),
        Some(snapshot)
    );
}
