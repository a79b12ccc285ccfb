//! The scripts that the server knows, whichever engines have compiled them.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::RwLock;

use super::bytecode::Function;
use super::header::ScriptFlags;
use super::manners::Manners;
use super::reach::Reach;

/// As in Redis. Programs that put values into their scripts would otherwise fill memory.
const KEPT_FROM_EVAL: usize = 500;
/// The last use of a script that `SCRIPT LOAD` asked to keep.
const FOREVER: u64 = u64::MAX;

/// A script's name: its SHA-1 in lower-case hexadecimal.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Sha([u8; 40]);

impl Sha {
    pub const DIGITS: usize = 40;
    pub fn of(source: &[u8]) -> Self {
        Self::parse(sha1_smol::Sha1::from(source).hexdigest().as_bytes()).expect("forty digits")
    }

    pub fn parse(text: &[u8]) -> Option<Self> {
        let mut digits: [u8; 40] = text.try_into().ok()?;
        digits.make_ascii_lowercase();
        Some(Self(digits))
    }

    #[inline]
    pub fn digits(&self) -> &[u8] {
        &self.0
    }
}

impl std::fmt::Display for Sha {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.0.escape_ascii().fmt(out)
    }
}

pub struct Script {
    pub sha: Sha,
    pub source: Vec<u8>,
    pub flags: ScriptFlags,
    /// The commands that it can send, if they are known.
    pub reach: Option<Reach>,
    /// Whether those use no keys but the declared ones, which takes the command table to tell.
    pub keeps_to_its_keys: OnceLock<bool>,
    pub(super) manners: Manners,
    is_cached: AtomicBool,
    last_use: AtomicU64,
}

impl Script {
    pub(super) fn new(sha: Sha, source: &[u8], flags: ScriptFlags, bytecode: &[u8]) -> Self {
        let function = Function::parse(bytecode);
        Self {
            sha,
            source: source.into(),
            flags,
            reach: function.as_ref().and_then(Reach::of),
            manners: function.as_ref().map(Manners::of).unwrap_or_default(),
            keeps_to_its_keys: OnceLock::new(),
            is_cached: AtomicBool::new(true),
            last_use: AtomicU64::new(0),
        }
    }

    #[inline]
    pub fn is_cached(&self) -> bool {
        self.is_cached.load(Relaxed)
    }
}

#[derive(Default)]
struct Contents {
    all: HashMap<Sha, Arc<Script>>,
    /// Those that may make way for others, by some earlier use and then by when they were added.
    from_eval: BTreeMap<(u64, u64), Arc<Script>>,
}

#[derive(Default)]
pub struct Cache {
    contents: RwLock<Contents>,
    /// Counts additions. It is the clock of last uses, which therefore seldom need a store.
    additions: AtomicU64,
}

impl Cache {
    pub fn get(&self, sha: Sha) -> Option<Arc<Script>> {
        self.contents.read().all.get(&sha).cloned()
    }

    pub fn len(&self) -> usize {
        self.contents.read().all.len()
    }

    #[inline]
    pub fn note_use(&self, script: &Script) {
        let now = 2 * self.additions.load(Relaxed) + 1;
        if script.last_use.load(Relaxed) < now {
            script.last_use.fetch_max(now, Relaxed);
        }
    }

    /// Adds a script, unless another thread has just done so.
    pub(super) fn add(&self, script: Script) -> Arc<Script> {
        let contents = &mut *self.contents.write();
        if let Some(known) = contents.all.get(&script.sha) {
            return known.clone();
        }
        let now = 2 * (self.additions.fetch_add(1, Relaxed) + 1);
        script.last_use.store(now, Relaxed);
        let script = Arc::new(script);
        contents.all.insert(script.sha, script.clone());
        contents.from_eval.insert((now, now), script.clone());
        script
    }

    /// Drops the least recently used scripts that nobody asked to keep, if there are too many.
    pub(super) fn trim(&self) {
        let contents = &mut *self.contents.write();
        while contents.from_eval.len() > KEPT_FROM_EVAL
            && let Some(((listed_use, added), script)) = contents.from_eval.pop_first()
        {
            let last_use = script.last_use.load(Relaxed);
            if last_use > listed_use {
                contents.from_eval.insert((last_use, added), script);
            } else {
                script.is_cached.store(false, Relaxed);
                contents.all.remove(&script.sha);
            }
        }
    }

    pub(super) fn keep(&self, script: &Script) {
        if script.last_use.swap(FOREVER, Relaxed) != FOREVER {
            let from_eval = &mut self.contents.write().from_eval;
            from_eval.retain(|_, other| !std::ptr::eq(&**other, script));
        }
    }

    pub(super) fn clear(&self) {
        let mut contents = self.contents.write();
        for script in std::mem::take(&mut *contents).all.values() {
            script.is_cached.store(false, Relaxed);
        }
    }
}
