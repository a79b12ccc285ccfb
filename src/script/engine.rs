//! The interpreter, and the scripts that it has compiled.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use mlua::chunk::ChunkMode;
use mlua::{
    Function, HookTriggers, IntoLua, Lua, LuaOptions, RegistryKey, StdLib, Table, Value, VmState,
};

use super::api::{self, Bridge};
use super::budget::Budget;
use super::convert::{ReplyWriter, script_line, text_field};
use super::{Dispatch, ScriptError, ScriptFlags, Watchdog, bit, header, json, msgpack};
use crate::resp::{Args, Protocol, Reply};

/// About a tenth of a millisecond of Lua.
const CHECK_EVERY: u32 = 20_000;
/// As in Redis. Programs that put values into their scripts would otherwise fill memory.
const KEPT_FROM_EVAL: usize = 500;

/// A script's name: its SHA-1 in lower-case hexadecimal.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Sha([u8; 40]);

impl Sha {
    pub fn of(source: &[u8]) -> Self {
        Self::parse(sha1_smol::Sha1::from(source).hexdigest().as_bytes()).expect("forty digits")
    }

    pub fn parse(text: &[u8]) -> Option<Self> {
        text.try_into()
            .ok()
            .map(|digits: [u8; 40]| Self(digits.map(|digit| digit.to_ascii_lowercase())))
    }
}

impl std::fmt::Display for Sha {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.0.escape_ascii().fmt(out)
    }
}

struct Script {
    function: RegistryKey,
    flags: ScriptFlags,
    /// Its place in [`Engine::evictable`], unless `SCRIPT LOAD` asked to keep it.
    last_use: Option<u64>,
}

/// The script's line when it last raised an error.
struct FailedAt(Option<usize>);

pub struct Engine {
    lua: Lua,
    environment: Table,
    globals: Table,
    redis: Table,
    xpcall: Function,
    on_error: Function,
    watchdog: Arc<Watchdog>,
    memory_limit: usize,
    scripts: HashMap<Sha, Script>,
    evictable: BTreeMap<u64, Sha>,
    uses: u64,
}

impl Engine {
    pub(super) fn new(watchdog: Arc<Watchdog>) -> mlua::Result<Self> {
        let lua = Lua::new_with(
            StdLib::TABLE | StdLib::STRING | StdLib::MATH | StdLib::OS,
            LuaOptions::new(),
        )?;
        let redis = api::library(&lua)?;
        let libraries = [
            ("redis", redis.clone()),
            ("cjson", json::library(&lua)?),
            ("cmsgpack", msgpack::library(&lua)?),
            ("bit", bit::library(&lua)?),
        ];
        let (for_hook, for_catch) = (watchdog.clone(), watchdog.clone());
        lua.set_global_hook(
            HookTriggers::new().every_nth_instruction(CHECK_EVERY),
            move |_, _| {
                for_hook.check()?;
                Ok(VmState::Continue)
            },
        )?;
        let check_killed = lua.create_function(move |_, ()| Ok(for_catch.check()?))?;
        let arguments = (
            lua.create_table_from(libraries)?,
            check_killed,
            lua.create_function(error_text)?,
        );
        let (environment, globals) = lua
            .load(include_str!("sandbox.lua"))
            .set_name("=sandbox")
            .call(arguments)?;
        let on_error = lua.create_function(|lua, problem: Value| {
            lua.set_app_data(FailedAt(script_line(lua)));
            Ok(problem)
        })?;
        let xpcall = lua.globals().raw_get("xpcall")?;
        let (scripts, evictable) = Default::default();
        Ok(Self {
            lua,
            environment,
            globals,
            redis,
            xpcall,
            on_error,
            watchdog,
            memory_limit: 0,
            scripts,
            evictable,
            uses: 0,
        })
    }

    pub(super) fn limit_memory(&mut self, limit: usize) -> mlua::Result<()> {
        if std::mem::replace(&mut self.memory_limit, limit) != limit {
            self.lua.set_memory_limit(limit)?;
        }
        Ok(())
    }

    pub(super) fn usage(&self) -> (usize, usize) {
        (self.scripts.len(), self.lua.used_memory())
    }

    /// The flags of a cached script.
    pub fn flags(&self, sha: Sha) -> Option<ScriptFlags> {
        self.scripts.get(&sha).map(|script| script.flags)
    }

    /// Compiles a script unless it is cached. One that is not `kept` may later make way for others.
    pub fn load(&mut self, source: &[u8], kept: bool) -> Result<Sha, ScriptError> {
        let sha = Sha::of(source);
        if !self.scripts.contains_key(&sha) {
            let (flags, code) = header::split(source)?;
            let chunk = self
                .lua
                .load(code)
                .set_name("@user_script")
                .set_mode(ChunkMode::Text);
            let function = chunk
                .set_environment(self.environment.clone())
                .into_function()
                .map_err(|error| match error {
                    mlua::Error::SyntaxError { message, .. } => ScriptError(format!(
                        "ERR Error compiling script (new function): {message}"
                    )),
                    other => other.into(),
                })?;
            self.scripts.insert(
                sha,
                Script {
                    function: self.lua.create_registry_value(function)?,
                    flags,
                    last_use: Some(0),
                },
            );
        }
        self.note_use(sha, kept);
        if self.evictable.len() > KEPT_FROM_EVAL
            && let Some(script) = self
                .evictable
                .pop_first()
                .and_then(|(_, sha)| self.scripts.remove(&sha))
        {
            self.lua.remove_registry_value(script.function)?;
        }
        Ok(sha)
    }

    fn note_use(&mut self, sha: Sha, kept: bool) {
        if let Some(script) = self.scripts.get_mut(&sha)
            && let Some(last) = script.last_use
        {
            self.evictable.remove(&last);
            self.uses += 1;
            script.last_use = (!kept).then_some(self.uses);
            self.evictable.extend(script.last_use.map(|now| (now, sha)));
        }
    }

    /// Runs a cached script, and returns its reply.
    pub fn run(
        &mut self,
        sha: Sha,
        [keys, arguments]: [Args; 2],
        protocol: Protocol,
        dispatch: Dispatch,
    ) -> Result<Vec<u8>, ScriptError> {
        self.note_use(sha, false);
        let outcome = self.watchdog.watch(|| {
            let lua = &self.lua;
            for (name, words) in [("KEYS", keys), ("ARGV", arguments)] {
                let list = lua.create_table_with_capacity(words.len(), 0)?;
                (1..)
                    .zip(words)
                    .try_for_each(|(index, word)| list.raw_set(index, lua.create_string(word)?))?;
                self.globals.raw_set(name, list)?;
            }
            let result = self.execute(sha, dispatch)?;
            let (script_protocol, budget) = (api::chosen_protocol(lua), Budget::new(lua));
            let mut writer = ReplyWriter {
                reply: Reply::new(protocol),
                script_protocol,
                budget,
            };
            writer.write(&result, 0)?;
            Ok(writer.reply.into_bytes())
        });
        // Lua 5.1 does not collect when an allocation fails, so leave the next script its room.
        if self.lua.used_memory() > self.memory_limit / 4 {
            self.lua.set_memory_limit(0)?;
            let collected = self.lua.gc_collect();
            self.lua
                .set_memory_limit(self.memory_limit)
                .and(collected)?;
        }
        outcome
    }

    fn execute(&self, sha: Sha, dispatch: Dispatch) -> Result<Value, ScriptError> {
        let lua = &self.lua;
        let function: Function = lua.registry_value(&self.scripts[&sha].function)?;
        let bridge = Bridge {
            dispatch: RefCell::new(dispatch),
            watchdog: &self.watchdog,
            memory_limit: self.memory_limit,
        };
        api::choose_protocol(lua, Protocol::Resp2);
        let (succeeded, result): (bool, Value) = lua.scope(|scope| {
            self.redis.raw_set(
                "call",
                scope.create_function(|lua, words| bridge.call(lua, words))?,
            )?;
            self.redis.raw_set(
                "pcall",
                scope.create_function(|lua, words| bridge.protected_call(lua, words))?,
            )?;
            self.xpcall.call((function, &self.on_error))
        })?;
        if succeeded {
            return Ok(result);
        }
        let ScriptError(text) = match result {
            Value::Error(error) => (*error).into(),
            Value::Table(table) => ScriptError(
                text_field(&table, "err")?
                    .map_or_else(|| "ERR unknown error".into(), |text| text.to_string_lossy()),
            ),
            other => ScriptError(format!(
                "ERR {}",
                other.to_string().unwrap_or_else(|_| "unknown error".into())
            )),
        };
        Err(ScriptError(match lua.remove_app_data() {
            Some(FailedAt(Some(line))) => format!("{text} script: {sha}, on @user_script:{line}."),
            _ => text,
        }))
    }
}

/// What a script sees of an error that it has caught.
fn error_text(lua: &Lua, problem: Value) -> mlua::Result<Value> {
    match problem {
        Value::Error(mut error) => {
            while let mlua::Error::CallbackError { cause, .. } = *error {
                *error = (*cause).clone();
            }
            match *error {
                mlua::Error::RuntimeError(text) if text.starts_with("user_script:") => {
                    text.into_lua(lua)
                }
                other => ScriptError::from(other).0.into_lua(lua),
            }
        }
        Value::Table(table) => {
            Ok(text_field(&table, "err")?.map_or(Value::Table(table), Value::String))
        }
        other => Ok(other),
    }
}
