//! One interpreter, and the scripts that it has compiled.

use std::ffi::CStr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use hashbrown::HashTable;

use super::arguments::ONE_VALUE;
use super::budget::Budget;
use super::cache::{Script, Sha};
use super::context::{COUNTED, Context, Lasting, Lua};
use super::convert::ReplyWriter;
use super::error::ScriptError;
use super::lua::{Interpreter, Kept, Kind, LuaError};
use super::watchdog::{Progress, Watch, Watchdog};
use super::{header, reach, sandbox};
use crate::resp::{Args, Protocol, Reply};
use crate::table::Hash;

const CHUNK_NAME: &CStr = c"@user_script";
/// Compiled functions that an engine keeps at least, before it looks for those no longer cached.
const FEW_FUNCTIONS: usize = 64;

#[derive(Clone, Copy)]
pub struct ScriptLimits {
    pub memory: usize,
    pub busy_after: Duration,
}

pub struct Invocation<'a> {
    pub script: &'a Arc<Script>,
    pub keys: Args<'a>,
    pub arguments: Args<'a>,
    pub limits: ScriptLimits,
}

pub struct Engine {
    interpreter: Interpreter<Context>,
    globals: Kept,
    /// The strings `KEYS` and `ARGV`.
    input_names: [Kept; 2],
    on_error: Kept,
    functions: HashTable<(Arc<Script>, Kept)>,
    sweep_at: usize,
    /// What was left after the latest full collection.
    live_memory: usize,
}

fn hash_of(script: &Arc<Script>) -> u64 {
    Hash::of_integer(Arc::as_ptr(script).addr() as u64).0
}

/// Pushes the function of a source.
fn compile(lua: &mut Lua, source: &[u8]) -> Result<header::ScriptFlags, ScriptError> {
    let (flags, code) = header::split(source)?;
    if lua
        .compile(code, CHUNK_NAME, lua.host().environment.get())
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

impl Engine {
    pub fn new(watchdog: Arc<Watchdog>, lasting: Arc<Lasting>) -> Self {
        let mut interpreter = Interpreter::new(Context {
            lasting,
            watch: Watch::new(watchdog),
            dispatch: Default::default(),
            environment: Default::default(),
            read_only: Default::default(),
            request: Default::default(),
            reply: Default::default(),
            run: Default::default(),
        });
        let lua = &mut interpreter.stack();
        let globals = sandbox::build(lua);
        let input_names = ["KEYS", "ARGV"].map(|name| {
            lua.push_text(name);
            lua.keep()
        });
        lua.push_native(|lua| {
            lua.host().run.failed_at.set(lua.line_in(CHUNK_NAME));
            ONE_VALUE
        });
        let on_error = lua.keep();
        Self {
            interpreter,
            globals,
            input_names,
            on_error,
            functions: HashTable::new(),
            sweep_at: FEW_FUNCTIONS,
            live_memory: 0,
        }
    }

    pub fn used_memory(&mut self) -> usize {
        self.interpreter.stack().used_memory()
    }

    /// Checks a source, and finds out what there is to know about it.
    pub fn examine(
        &mut self,
        sha: Sha,
        source: &[u8],
        limits: ScriptLimits,
    ) -> Result<Script, ScriptError> {
        let lua = &mut self.interpreter.stack();
        lua.limit_memory(limits.memory);
        let script = compile(lua, source)
            .map(|flags| Script::new(sha, source, flags, reach::calls(&lua.bytecode())));
        self.tidy(limits);
        script
    }

    #[inline]
    fn function(&mut self, script: &Arc<Script>) -> Result<Kept, ScriptError> {
        if let Some(&(_, function)) = self
            .functions
            .find(hash_of(script), |(known, _)| Arc::ptr_eq(known, script))
        {
            return Ok(function);
        }
        let lua = &mut self.interpreter.stack();
        if self.functions.len() >= self.sweep_at {
            for (_, function) in self.functions.extract_if(|(script, _)| !script.is_cached()) {
                lua.let_go(function);
            }
            self.sweep_at = FEW_FUNCTIONS + self.functions.len() * 5 / 4;
        }
        lua.limit_memory(0);
        compile(lua, &script.source)?;
        let function = lua.keep();
        self.functions.insert_unique(
            hash_of(script),
            (script.clone(), function),
            |(script, _)| hash_of(script),
        );
        Ok(function)
    }

    /// Runs a script, whose commands go to `dispatch`, and writes its reply. Each command comes
    /// with a reading of the clock.
    pub fn run(
        &mut self,
        invocation: Invocation,
        reply: &mut Reply,
        mut dispatch: impl FnMut(Args, &mut Reply, &Progress, u64),
    ) -> Result<(), ScriptError> {
        let function = self.function(invocation.script)?;
        let lua = &mut self.interpreter.stack();
        lua.limit_memory(invocation.limits.memory);
        lua.push_kept(self.globals);
        for (name, words) in self
            .input_names
            .into_iter()
            .zip([invocation.keys, invocation.arguments])
        {
            lua.push_kept(name);
            lua.push_table(words.len());
            for (index, word) in (1..).zip(words) {
                lua.push_text(word);
                lua.set_index(3, index);
            }
            _ = lua.set(1);
        }
        lua.push_kept(self.on_error);
        lua.push_kept(function);

        let context = lua.host();
        context.watch.start(invocation.limits.busy_after);
        let mut dispatch = |request: Args, reply: &mut Reply| {
            dispatch(
                request,
                reply,
                &context.watch.progress,
                context.watch.tick(),
            )
        };
        let outcome = match context
            .dispatch
            .during(&mut dispatch, || lua.call(0, false, Some(2)))
        {
            Ok(()) => write_result(lua, reply),
            Err(_) => {
                let mut error = error_on_top(lua);
                if let Some(line) = context.run.failed_at.take() {
                    error.text += &format!(
                        " script: {}, on @user_script:{line}.",
                        invocation.script.sha
                    );
                }
                Err(error)
            }
        };
        context.watch.stop();
        self.tidy(invocation.limits);
        outcome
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
            request,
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
        request.borrow_mut().clear();
        reply.borrow_mut().reset(Protocol::Resp2);
        // Lua 5.1 does not collect when an allocation fails, so leave the next script its room.
        let allowance = if limits.memory == 0 {
            MUCH_MEMORY
        } else {
            MUCH_MEMORY.min(limits.memory / 4)
        };
        if lua.used_memory() > self.live_memory + allowance {
            lua.push_kept(self.globals);
            for name in ["KEYS", "ARGV"] {
                lua.push_table(0);
                lua.set_field(1, name);
            }
            lua.collect_garbage();
            self.live_memory = lua.used_memory();
        }
    }
}
