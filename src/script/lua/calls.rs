//! Compiling functions, calling them, and their errors.

use super::*;

impl<H: Host> Lua<'_, H> {
    /// Pushes the function that `source` compiles to, with `environment` as its globals. On
    /// failure it pushes the message. Lua 5.1 trusts bytecode, so that is refused.
    pub fn compile(&mut self, source: &[u8], name: &CStr, environment: Kept) -> LuaResult<()> {
        // Lua counts lines and brackets in 32 bits.
        if source.first() == Some(&0x1b) || source.len() >= 1 << 30 {
            self.push_text(if source[0] == 0x1b {
                "attempt to load a binary chunk"
            } else {
                "the chunk is too long"
            });
            return Err(LuaError::Pushed);
        }
        // The parser does not keep its own copy of the name from the collector.
        self.push_text(name.to_bytes());
        self.make_room();
        let status = self.unguarded(|lua| {
            ffi!(lua.luaL_loadbuffer(source.as_ptr().cast(), source.len(), name.as_ptr()))
        });
        self.replace(-2);
        if status != 0 {
            return Err(LuaError::Pushed);
        }
        self.set_environment(environment);
        Ok(())
    }

    /// Gives the function on top other globals.
    pub fn set_environment(&mut self, environment: Kept) {
        self.slot(-1);
        self.push_kept(environment);
        self.table(-1);
        ffi!(self.lua_setfenv(-2));
    }

    /// The bytecode of the function on top.
    pub fn bytecode(&mut self) -> Vec<u8> {
        unsafe extern "C-unwind" fn append(
            _: *mut ffi::lua_State,
            piece: *const c_void,
            len: usize,
            out: *mut c_void,
        ) -> c_int {
            if len > 0 {
                // SAFETY: `out` is the vector below, and Lua passes `len` bytes.
                unsafe {
                    (*out.cast::<Vec<u8>>())
                        .extend_from_slice(std::slice::from_raw_parts(piece.cast(), len))
                };
            }
            0
        }
        let mut bytes = Vec::<u8>::new();
        self.slot(-1);
        ffi!(self.lua_dump_(append, (&raw mut bytes).cast()));
        bytes
    }

    /// Makes a call that catches its own errors, and so may run out of memory.
    #[inline]
    pub(super) fn unguarded(&mut self, call: impl FnOnce(&mut Self) -> c_int) -> c_int {
        self.shared.memory.is_in_rust.set(false);
        let status = call(self);
        self.shared.memory.is_in_rust.set(true);
        status
    }

    /// Replaces a function and its arguments with its result, or all its results. An error, which
    /// goes through the function at `handler`, takes their place.
    #[inline]
    pub fn call(&mut self, arguments: i32, wants_all: bool, handler: Option<i32>) -> LuaResult<()> {
        self.slot(-1 - arguments);
        let handler = handler.map_or(0, |index| self.slot(index));
        let results = if wants_all { ffi::LUA_MULTRET } else { 1 };
        match self.unguarded(|lua| ffi!(lua.lua_pcall(arguments, results, handler))) {
            0 => Ok(()),
            _ => Err(LuaError::Pushed),
        }
    }

    pub(super) fn frame(&self, level: i32) -> Option<ffi::lua_Debug> {
        // SAFETY: all zeros is a valid `lua_Debug`.
        let mut frame: ffi::lua_Debug = unsafe { std::mem::zeroed() };
        (ffi!(self.lua_getstack(level, &raw mut frame)) != 0).then_some(frame)
    }

    /// The line that the innermost call into the chunk with this name has reached.
    pub fn line_in(&self, chunk: &CStr) -> Option<i32> {
        (0..)
            .map_while(|level| self.frame(level))
            .find_map(|mut frame| {
                ffi!(self.lua_getinfo(c"Sl".as_ptr(), &raw mut frame));
                // SAFETY: `lua_getinfo` has set the source to a C string, which its function keeps alive.
                (unsafe { CStr::from_ptr(frame.source) } == chunk).then_some(frame.currentline)
            })
    }

    #[cold]
    pub(super) fn push_error(&mut self, error: LuaError) -> Raise {
        // Raising takes a few slots of its own.
        if self.top() > FREE_SLOTS {
            self.replace(1);
            self.pop(self.top() - 1);
        }
        let (text, raise) = match error {
            LuaError::Pushed => return Raise::AsItIs,
            LuaError::Located(text) => (text, Raise::Located),
            LuaError::Argument(position, text) => (text, Raise::Argument(position)),
            LuaError::Plain(text) => (text, Raise::AsItIs),
        };
        self.push_text(text);
        raise
    }
}
