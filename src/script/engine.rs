//! One interpreter, and the scripts that it has compiled.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::arguments::ONE_VALUE;
use super::budget::Budget;
use super::cache::{Cache, Script, Sha};
use super::compiled::Compiled;
use super::context::{COUNTED, Context, Function, Lasting, Lua, Purpose};
use super::convert::ReplyWriter;
use super::error::ScriptError;
use super::inputs::Inputs;
use super::lent::Intent;
use super::library::{self, Environment};
use super::lua::{Interpreter, Kept, Kind, LuaError};
use super::watchdog::{Progress, Watch, Watchdog};
use super::{header, sandbox};
use crate::resp::{Args, Protocol, Reply};

const LOAD_TIMEOUT: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
pub struct ScriptLimits {
    pub memory: usize,
    pub busy_after: Duration,
}

impl ScriptLimits {
    #[inline]
    pub fn of(config: &crate::config::Config) -> Self {
        Self {
            memory: config.script_memory_limit.0,
            busy_after: Duration::from_millis(config.busy_reply_threshold.cast_unsigned()),
        }
    }
}

pub struct Invocation<'a, T> {
    /// A script or a function.
    pub code: &'a Arc<T>,
    pub keys: Args<'a>,
    pub arguments: Args<'a>,
    pub limits: ScriptLimits,
}

/// A command that running code sends.
pub struct Sent<'a> {
    pub intent: Intent,
    pub request: Args<'a>,
    pub progress: &'a Progress,
    /// A recent reading of the clock.
    pub tick: u64,
}

pub struct Engine {
    interpreter: Interpreter<Context>,
    inputs: Inputs,
    on_error: Kept,
    library_environment: Environment,
    compiled: Compiled,
    /// What was left after the latest full collection.
    live_memory: usize,
}

/// Pushes the function of a source.
fn compile(lua: &mut Lua, source: &[u8]) -> Result<header::ScriptFlags, ScriptError> {
    let environment = lua.host().environment.get();
    let (flags, code) = header::split(source)?;
    if lua
        .compile(code, Purpose::Scripts.chunk_name(), environment)
        .is_err()
    {
        let message = String::from_utf8_lossy(lua.text(-1).unwrap_or_default());
        return Err(ScriptError::new(format!(
            "ERR Error compiling script (new function): {message}"
        )));
    }
    Ok(flags)
}

/// The error that the value on top stands for.
#[cold]
fn error_on_top(lua: &mut Lua) -> ScriptError {
    let text = match lua.kind(-1) {
        Kind::Table => {
            lua.get_field(-1, COUNTED);
            let is_counted = lua.is_true(-1);
            lua.get_field(-2, "err");
            let text = String::from_utf8_lossy(lua.text(-1).unwrap_or(b"ERR unknown error")).into();
            return ScriptError { text, is_counted };
        }
        Kind::String | Kind::Number => {
            String::from_utf8_lossy(lua.text(-1).unwrap_or_default()).into()
        }
        Kind::Boolean => lua.is_true(-1).to_string(),
        kind => kind.name().into(),
    };
    ScriptError::new(format!("ERR {text}"))
}

/// Writes the value on top as the script's reply, all of it or none.
#[inline]
fn write_result(lua: &mut Lua, reply: &mut Reply) -> Result<(), ScriptError> {
    if lua.kind(-1) == Kind::Table && lua.text_field(-1, "err").is_some() {
        return Err(error_on_top(lua));
    }
    let mut draft = lua.host().reply.borrow_mut();
    draft.reset(reply.protocol);
    match (ReplyWriter {
        reply: &mut draft,
        budget: Budget::new(lua),
    })
    .write(lua, 0)
    {
        Ok(()) => reply.raw(draft.flatten()),
        Err(LuaError::Pushed) => return Err(error_on_top(lua)),
        Err(LuaError::Plain(text) | LuaError::Located(text) | LuaError::Argument(_, text)) => {
            return Err(ScriptError::new(format!("ERR {text}")));
        }
    }
    Ok(())
}

/// Calls the function that lies between the error handler and its arguments.
#[inline]
fn execute(
    lua: &mut Lua,
    arguments: i32,
    name: impl std::fmt::Display,
    limits: ScriptLimits,
    reply: &mut Reply,
    mut dispatch: impl FnMut(Sent, &mut Reply),
) -> Result<(), ScriptError> {
    let context = lua.host();
    let watch = &context.watch;
    watch.start(limits.busy_after);
    let mut dispatch = |intent, request: Args, reply: &mut Reply| {
        dispatch(
            Sent {
                intent,
                request,
                progress: &watch.progress,
                tick: watch.tick(),
            },
            reply,
        )
    };
    let outcome = match context
        .dispatch
        .during(&mut dispatch, || lua.call(arguments, false, Some(1)))
    {
        Ok(()) => write_result(lua, reply),
        Err(_) => {
            let mut error = error_on_top(lua);
            if let Some(line) = context.run.failed_at.take() {
                let chunk = context.purpose.chunk_name().to_string_lossy();
                error.text += &format!(" script: {name}, on {chunk}:{line}.");
            }
            Err(error)
        }
    };
    watch.stop();
    outcome
}

impl Engine {
    pub fn new(watchdog: Arc<Watchdog>, lasting: Arc<Lasting>, purpose: Purpose) -> Self {
        let mut interpreter = Interpreter::new(Context {
            purpose,
            registered: Default::default(),
            load_deadline: Default::default(),
            lasting,
            watch: Watch::new(watchdog),
            dispatch: Default::default(),
            environment: Default::default(),
            read_only: Default::default(),

            reply: Default::default(),
            run: Default::default(),
        });
        let lua = &mut interpreter.stack();
        let globals = sandbox::build(lua);
        let inputs = Inputs::new(lua, globals);
        lua.push_native(|lua| {
            lua.host()
                .run
                .failed_at
                .set(lua.line_in(lua.host().purpose.chunk_name()));
            ONE_VALUE
        });
        let on_error = lua.keep();
        Self {
            library_environment: Environment::build(&mut interpreter.stack()),
            interpreter,
            inputs,
            on_error,
            compiled: Compiled::default(),
            live_memory: 0,
        }
    }

    pub fn used_memory(&mut self) -> usize {
        self.interpreter.stack().used_memory()
    }

    /// Checks a source, finds out what there is to know about it, and adds it to the cache. The
    /// compiled function counts towards the limit on memory, so it stays only if it `will_run` now.
    pub fn load(
        &mut self,
        sha: Sha,
        source: &[u8],
        limits: ScriptLimits,
        cache: &Cache,
        will_run: bool,
    ) -> Result<Arc<Script>, ScriptError> {
        let lua = &mut self.interpreter.stack();
        lua.limit_memory(limits.memory);
        let script = compile(lua, source).map(|flags| {
            let script = cache.add(Script::new(sha, source, flags, &lua.bytecode()));
            if will_run && self.compiled.get(&script).is_none() {
                self.compiled.add(lua, &script, &self.inputs);
            }
            script
        });
        self.tidy(limits);
        script
    }

    #[inline]
    fn function(&mut self, script: &Arc<Script>) -> Result<Kept, ScriptError> {
        if let Some(function) = self.compiled.get(script) {
            return Ok(function);
        }
        let lua = &mut self.interpreter.stack();
        lua.limit_memory(0);
        compile(lua, &script.source)?;
        Ok(self.compiled.add(lua, script, &self.inputs))
    }

    /// Runs a script, whose commands go to `dispatch`, and writes its reply.
    pub fn run(
        &mut self,
        invocation: Invocation<Script>,
        reply: &mut Reply,
        dispatch: impl FnMut(Sent, &mut Reply),
    ) -> Result<(), ScriptError> {
        let function = self.function(invocation.code)?;
        let lua = &mut self.interpreter.stack();
        lua.limit_memory(invocation.limits.memory);
        lua.push_kept(self.on_error);
        lua.push_kept(function);
        self.inputs
            .set(lua, invocation.code, invocation.keys, invocation.arguments);
        let outcome = execute(
            lua,
            0,
            invocation.code.sha,
            invocation.limits,
            reply,
            dispatch,
        );
        self.tidy(invocation.limits);
        outcome
    }

    /// The same for a function of this engine's.
    pub fn call(
        &mut self,
        invocation: Invocation<Function>,
        reply: &mut Reply,
        dispatch: impl FnMut(Sent, &mut Reply),
    ) -> Result<(), ScriptError> {
        let lua = &mut self.interpreter.stack();
        lua.limit_memory(invocation.limits.memory);
        lua.push_kept(self.on_error);
        lua.push_kept(invocation.code.callback);
        lua.push_texts(invocation.keys);
        lua.push_texts(invocation.arguments);
        let outcome = execute(
            lua,
            2,
            &invocation.code.name,
            invocation.limits,
            reply,
            dispatch,
        );
        self.tidy(invocation.limits);
        outcome
    }

    /// Runs a library's code, and returns the functions that it registers.
    pub fn load_library(
        &mut self,
        code: &[u8],
        limits: ScriptLimits,
        has_timeout: bool,
    ) -> Result<Vec<Arc<Function>>, ScriptError> {
        let environment = self.library_environment;
        let lua = &mut self.interpreter.stack();
        let context = lua.host();
        lua.limit_memory(limits.memory);
        if lua
            .compile(code, context.purpose.chunk_name(), environment.globals)
            .is_err()
        {
            let message = String::from_utf8_lossy(lua.text(-1).unwrap_or_default());
            return Err(library::error(format_args!(
                "Error compiling function: {message}"
            )));
        }
        environment.set_loading(lua, true);
        context.registered.replace(Some(Vec::new()));
        context
            .load_deadline
            .set(has_timeout.then(|| Instant::now() + LOAD_TIMEOUT));
        context.watch.start(Duration::ZERO);
        let failure = lua.call(0, false, None).is_err().then(|| error_on_top(lua));
        context.watch.stop();
        context.load_deadline.set(None);
        environment.set_loading(lua, false);
        let functions = context.registered.take().unwrap_or_default();
        self.tidy(limits);
        match failure {
            None if functions.is_empty() => Err(library::error("No functions registered")),
            None => Ok(functions.into_iter().map(Arc::new).collect()),
            Some(error) => {
                functions.iter().for_each(|function| self.release(function));
                Err(library::error(format_args!(
                    "Error registering functions: {error}"
                )))
            }
        }
    }

    pub fn release(&mut self, function: &Function) {
        self.interpreter.stack().let_go(function.callback);
    }

    /// Hands on what should outlast a script, and forgets the rest.
    #[inline]
    fn tidy(&mut self, limits: ScriptLimits) {
        /// More garbage than this is not left for the next script to collect.
        const MUCH_MEMORY: usize = 16 << 20;
        let lua = &mut self.interpreter.stack();
        let Context {
            run,
            lasting,
            reply,
            ..
        } = lua.host();
        run.protocol.set(Protocol::Resp2);
        if let Some(settings) = run.json.take()
            && run.has_changed_json.take()
        {
            *lasting.json.lock() = settings;
        }
        if let Some(state) = run.random.take() {
            lasting.random.store(state, Relaxed);
        }
        reply.borrow_mut().reset(Protocol::Resp2);
        // Lua 5.1 does not collect when an allocation fails, so leave the next script its room.
        let allowance = if limits.memory == 0 {
            MUCH_MEMORY
        } else {
            MUCH_MEMORY.min(limits.memory / 4)
        };
        if lua.used_memory() > self.live_memory + allowance {
            if lua.host().purpose == Purpose::Scripts {
                self.inputs.clear(lua);
            }
            lua.collect_garbage();
            self.live_memory = lua.used_memory();
        }
    }
}
