//! The functions that are loaded. They share one engine, since a library may keep state between calls.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, RwLock};

use super::context::{Function, Lasting, Purpose};
use super::engine::{Engine, Invocation, ScriptLimits, Sent};
use super::error::ScriptError;
use super::library::{self, Library, error};
use super::watchdog::Watchdog;
use crate::resp::{Args, OwnedArgs, Reply};

/// What becomes of the libraries that are there when others are loaded.
#[derive(Clone, Copy, PartialEq)]
pub enum Existing {
    /// A library of the same name is an error.
    Kept,
    Replaced,
    Flushed,
}

#[derive(Default)]
struct Registry {
    libraries: BTreeMap<String, Arc<Library>>,
    /// By name in lower case.
    functions: HashMap<Vec<u8>, Arc<Function>>,
}

impl Registry {
    fn of(libraries: BTreeMap<String, Arc<Library>>) -> Result<Self, ScriptError> {
        let mut functions = HashMap::new();
        for function in libraries.values().flat_map(|library| &library.functions) {
            if functions
                .insert(function.name.to_ascii_lowercase().into(), function.clone())
                .is_some()
            {
                return Err(error(format_args!(
                    "Function {} already exists",
                    function.name
                )));
            }
        }
        Ok(Self {
            libraries,
            functions,
        })
    }
}

#[derive(Default)]
struct LatestCall {
    request: OwnedArgs,
    /// `None` once it has ended.
    started: Option<std::time::Instant>,
}

pub struct Functions {
    watchdog: Arc<Watchdog>,
    engine: Mutex<Option<Engine>>,
    registry: RwLock<Registry>,
    running: Mutex<LatestCall>,
}

impl Functions {
    pub(super) fn new(watchdog: Arc<Watchdog>) -> Self {
        Self {
            watchdog,
            engine: Mutex::default(),
            registry: RwLock::default(),
            running: Mutex::default(),
        }
    }

    #[inline]
    pub fn find(&self, name: &[u8]) -> Option<Arc<Function>> {
        let functions = &self.registry.read().functions;
        functions
            .get(name)
            .or_else(|| functions.get(&name.to_ascii_lowercase()))
            .cloned()
    }

    pub fn libraries(&self) -> Vec<Arc<Library>> {
        self.registry.read().libraries.values().cloned().collect()
    }

    pub fn sources(&self) -> Vec<Arc<[u8]>> {
        self.registry
            .read()
            .libraries
            .values()
            .map(|library| library.source.clone())
            .collect()
    }

    /// The request that is running, and for how long it has been.
    pub fn running(&self) -> Option<(OwnedArgs, Duration)> {
        let call = self.running.lock();
        let elapsed = call.started?.elapsed();
        Some((call.request.clone(), elapsed))
    }

    pub fn used_memory(&self) -> usize {
        self.engine
            .try_lock()
            .and_then(|mut engine| engine.as_mut().map(Engine::used_memory))
            .unwrap_or(0)
    }

    /// Loads all of the sources or none, and returns the name of the last. No function may be running.
    pub fn load(
        &self,
        sources: &[Arc<[u8]>],
        existing: Existing,
        limits: ScriptLimits,
        has_timeout: bool,
    ) -> Result<String, ScriptError> {
        let mut engine = self.engine.lock();
        let engine = engine.get_or_insert_with(|| {
            Engine::new(
                self.watchdog.clone(),
                Arc::new(Lasting::default()),
                Purpose::Functions,
            )
        });
        let before = self.libraries();
        let mut libraries = BTreeMap::new();
        if existing != Existing::Flushed {
            libraries = self.registry.read().libraries.clone();
        }
        let mut loaded = Vec::new();
        let load = |source: &Arc<[u8]>| {
            let (name, code) = library::split(source)?;
            if existing == Existing::Kept && libraries.contains_key(&name) {
                return Err(error(format_args!("Library '{name}' already exists")));
            }
            let functions = engine.load_library(code, limits, has_timeout)?;
            let library = Arc::new(Library {
                name: name.clone(),
                source: source.clone(),
                functions,
            });
            loaded.push(library.clone());
            libraries.insert(name, library);
            Ok(())
        };
        let outcome = sources
            .iter()
            .try_for_each(load)
            .and_then(|()| Registry::of(libraries));
        let outcome = outcome.map(|registry| *self.registry.write() = registry);
        let name = loaded.last().map(|library| library.name.clone());
        self.release_unlisted(engine, before.into_iter().chain(loaded));
        outcome.map(|()| name.unwrap_or_default())
    }

    /// Returns whether there was such a library.
    pub fn delete(&self, name: &str) -> bool {
        let mut libraries = self.registry.read().libraries.clone();
        let Some(library) = libraries.remove(name) else {
            return false;
        };
        *self.registry.write() = Registry::of(libraries).expect("fewer functions do not clash");
        if let Some(engine) = &mut *self.engine.lock() {
            self.release_unlisted(engine, [library].into_iter());
        }
        true
    }

    fn release_unlisted(&self, engine: &mut Engine, libraries: impl Iterator<Item = Arc<Library>>) {
        let listed = &self.registry.read().libraries;
        for library in libraries.filter(|library| {
            listed
                .get(&library.name)
                .is_none_or(|own| !Arc::ptr_eq(own, library))
        }) {
            library
                .functions
                .iter()
                .for_each(|function| engine.release(function));
        }
    }

    /// As [`Engine::run`]. `request` is what `FUNCTION STATS` shows meanwhile.
    pub fn call(
        &self,
        request: Args,
        invocation: Invocation<Function>,
        reply: &mut Reply,
        dispatch: impl FnMut(Sent, &mut Reply),
    ) -> Result<(), ScriptError> {
        let mut engine = self.engine.lock();
        let engine = engine.as_mut().expect("the function was loaded there");
        let mut running = self.running.lock();
        running.request.clear();
        running.request.append(request);
        running.started = Some(std::time::Instant::now());
        drop(running);
        let outcome = engine.call(invocation, reply, dispatch);
        self.running.lock().started = None;
        outcome
    }
}
