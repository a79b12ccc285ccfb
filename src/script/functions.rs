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
use crate::table::Directory;

/// What becomes of the libraries that are there when others are loaded.
#[derive(Clone, Copy, PartialEq)]
pub enum Existing {
    /// A library of the same name is an error.
    Kept,
    /// The same, but as in `FUNCTION RESTORE` that is found out after all have been compiled.
    Joined,
    Replaced,
    Flushed,
}

#[derive(Default)]
struct Registry {
    libraries: BTreeMap<String, Arc<Library>>,
    /// By name in lower case.
    functions: HashMap<Vec<u8>, Arc<Function>>,
    /// Those of the libraries, in a list that is cheap to clone.
    sources: Directory<Arc<[u8]>>,
}

fn key_of(function: &Function) -> Vec<u8> {
    function.name.to_ascii_lowercase().into()
}

impl Registry {
    /// Changes nothing if a name is taken.
    fn add(&mut self, library: &Arc<Library>) -> Result<(), ScriptError> {
        if self.libraries.contains_key(&library.name) {
            return Err(error(format_args!(
                "Library {} already exists",
                library.name
            )));
        }
        for (index, function) in library.functions.iter().enumerate() {
            if self.functions.contains_key(&key_of(function)) {
                for added in &library.functions[..index] {
                    self.functions.remove(&key_of(added));
                }
                return Err(error(format_args!(
                    "Function {} already exists",
                    function.name
                )));
            }
            self.functions.insert(key_of(function), function.clone());
        }
        self.libraries.insert(library.name.clone(), library.clone());
        self.sources.push(library.source.clone());
        Ok(())
    }

    /// Takes out those of these libraries that it has.
    fn remove<'a>(&mut self, names: impl IntoIterator<Item = &'a str>) -> Vec<Arc<Library>> {
        let names = names.into_iter();
        let removed: Vec<_> = names
            .filter_map(|name| self.libraries.remove(name))
            .collect();
        for function in removed.iter().flat_map(|library| &library.functions) {
            self.functions.remove(&key_of(function));
        }
        if !removed.is_empty() {
            let sources = self
                .libraries
                .values()
                .map(|library| library.source.clone());
            self.sources = sources.collect();
        }
        removed
    }

    /// Adds all the libraries or none. Returns those that have made way.
    fn add_all(
        &mut self,
        new: &[Arc<Library>],
        existing: Existing,
    ) -> Result<Vec<Arc<Library>>, ScriptError> {
        let old = match existing {
            Existing::Kept | Existing::Joined => Vec::new(),
            Existing::Replaced => self.remove(names_of(new)),
            Existing::Flushed => std::mem::take(self).libraries.into_values().collect(),
        };
        for (index, library) in new.iter().enumerate() {
            if let Err(error) = self.add(library) {
                self.remove(names_of(&new[..index]));
                for library in &old {
                    self.add(library).expect("they were here together");
                }
                return Err(error);
            }
        }
        Ok(old)
    }
}

fn names_of(libraries: &[Arc<Library>]) -> impl Iterator<Item = &str> {
    libraries.iter().map(|library| library.name.as_str())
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

    pub fn sources(&self) -> Directory<Arc<[u8]>> {
        self.registry.read().sources.clone()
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
        let mut loaded = Vec::new();
        let compile = |source: &Arc<[u8]>| {
            let (name, code) = library::split(source)?;
            if existing == Existing::Kept && self.registry.read().libraries.contains_key(&name) {
                return Err(error(format_args!("Library '{name}' already exists")));
            }
            let engine = engine.get_or_insert_with(|| {
                Engine::new(
                    self.watchdog.clone(),
                    Arc::new(Lasting::default()),
                    Purpose::Functions,
                )
            });
            loaded.push(Arc::new(Library {
                name,
                source: source.clone(),
                functions: engine.load_library(code, limits, has_timeout)?,
            }));
            Ok(())
        };
        let outcome = sources
            .iter()
            .try_for_each(compile)
            .and_then(|()| self.registry.write().add_all(&loaded, existing));
        self.release(&mut engine, outcome.as_ref().unwrap_or(&loaded));
        outcome?;
        Ok(names_of(&loaded).last().unwrap_or_default().into())
    }

    /// Returns whether there was such a library.
    pub fn delete(&self, name: &str) -> bool {
        let removed = self.registry.write().remove([name]);
        self.release(&mut self.engine.lock(), &removed);
        !removed.is_empty()
    }

    /// Frees the code of libraries that are not listed, and the engine once none is.
    fn release(&self, engine: &mut Option<Engine>, libraries: &[Arc<Library>]) {
        if self.registry.read().libraries.is_empty() {
            *engine = None;
        } else if let Some(engine) = engine {
            for function in libraries.iter().flat_map(|library| &library.functions) {
                engine.release(function);
            }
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
