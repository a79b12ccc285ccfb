//! A safe face on Lua 5.1. This is the only module that calls its C interface.
//!
//! Lua raises errors with `longjmp`, which must never cross a Rust frame that owns anything. So no
//! method here can raise one: table access is raw, calls are protected, and the allocator refuses
//! nothing while Rust code is running. A native function returns its error, and [`trampoline`]
//! raises it once that function's frames are gone.
#![allow(unsafe_code)]

/// Calls Lua's C interface on `$lua`'s state.
macro_rules! ffi {
    ($lua:ident.$function:ident($($argument:expr),*)) => {
        // SAFETY: the state is live. The method has checked its indexes, kinds and room, and the
        // call cannot raise an error, for the reasons at the top of this file.
        unsafe { ffi::$function($lua.state $(, $argument)*) }
    };
}

mod calls;
mod heap;
mod stack;

use std::cell::Cell;
use std::ffi::{CStr, c_int, c_void};
use std::marker::PhantomData;
use std::ptr::{self, NonNull};

use mlua_sys as ffi;

use heap::{Heap, allocate};

/// About a tenth of a millisecond of Lua.
const CHECK_EVERY: c_int = 20_000;
/// What a native function may push without asking for room. Lua leaves it this much.
const FREE_SLOTS: c_int = 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// An argument that was not given.
    Absent,
    Nil,
    Boolean,
    /// Light userdata, of which there is only `cjson.null`.
    Null,
    Number,
    String,
    Table,
    Function,
    Thread,
}

/// What a command may be given.
pub enum Word<'a> {
    Text(&'a [u8]),
    Number(f64),
    Other,
}

pub enum LuaError {
    /// A string that starts with the caller's line.
    Located(String),
    Argument(i32, String),
    Plain(String),
    /// The value on top of the stack.
    Pushed,
}

pub enum Returns {
    Values(i32),
    /// Whatever the C function in the first upvalue returns for the arguments as they now are.
    AsOriginal,
}

pub type LuaResult<T = Returns> = Result<T, LuaError>;
pub type Native<H> = fn(&mut Lua<H>) -> LuaResult;

/// What the native functions of one interpreter share.
pub trait Host: Sized + 'static {
    /// Called now and then from running Lua code. An error stops that code for good.
    fn interrupt(lua: &mut Lua<Self>) -> LuaResult<()>;
}

#[repr(C)]
struct Shared<H> {
    /// First, since the allocator is given the address of the whole.
    memory: Heap,
    main: Cell<*mut ffi::lua_State>,
    host: H,
}

pub struct Interpreter<H>(NonNull<Shared<H>>);

// SAFETY: nothing in a Lua state is tied to a thread, and it is reached only through `&mut self`.
unsafe impl<H: Send> Send for Interpreter<H> {}

/// One stack. Indexes count from 1 at the bottom, and from -1 at the top.
pub struct Lua<'a, H> {
    state: *mut ffi::lua_State,
    shared: &'a Shared<H>,
    /// Slots up to this one are known to exist.
    room: c_int,
    exclusive: PhantomData<&'a mut ()>,
}

/// Runs Rust code for Lua, and raises its error. Nothing in this frame needs dropping by then.
///
/// # Safety
/// `state` must belong to an `Interpreter<H>`, and be running a C function or a hook.
#[inline(always)]
unsafe fn enter<H: Host>(
    state: *mut ffi::lua_State,
    work: impl FnOnce(&mut Lua<H>) -> LuaResult,
) -> Returns {
    // SAFETY: the allocator's argument is the interpreter's `Shared`. Each message is on the stack
    // for as long as its pointer is used.
    unsafe {
        let mut shared = ptr::null_mut();
        ffi::lua_getallocf(state, &raw mut shared);
        let shared = &*shared.cast::<Shared<H>>();
        let mut lua = Lua {
            state,
            shared,
            room: ffi::lua_gettop(state) + FREE_SLOTS,
            exclusive: PhantomData,
        };
        shared.memory.is_in_rust.set(true);
        let outcome = work(&mut lua).and_then(|returns| lua.check_memory(0).map(|()| returns));
        let outcome = outcome.map_err(|error| lua.push_error(error));
        shared.memory.is_in_rust.set(false);
        match outcome {
            Ok(returns) => return returns,
            Err(Raise::Located) => {
                ffi::luaL_error(state, c"%s".as_ptr(), ffi::lua_tostring(state, -1))
            }
            Err(Raise::Argument(position)) => {
                ffi::luaL_argerror(state, position, ffi::lua_tostring(state, -1))
            }
            Err(Raise::AsItIs) => ffi::lua_error(state),
        };
        unreachable!("raising an error does not return")
    }
}

#[derive(Clone, Copy)]
enum Raise {
    Located,
    Argument(i32),
    AsItIs,
}

unsafe extern "C-unwind" fn trampoline<H: Host>(state: *mut ffi::lua_State) -> c_int {
    // SAFETY: only `push_closure` makes closures of this function, and it stores a `Native<H>` in
    // the second upvalue. The originals that are wrapped use no upvalues of their own.
    unsafe {
        let native = std::mem::transmute::<*mut c_void, Native<H>>(ffi::lua_touserdata(
            state,
            ffi::lua_upvalueindex(2),
        ));
        match enter(state, native) {
            Returns::Values(count) => count.min(ffi::lua_gettop(state)),
            Returns::AsOriginal => ffi::lua_tocfunction(state, ffi::lua_upvalueindex(1))
                .expect("it wraps a C function")(state),
        }
    }
}

unsafe extern "C-unwind" fn hook<H: Host>(state: *mut ffi::lua_State, _: *mut ffi::lua_Debug) {
    // SAFETY: the hook is set only on the states of an `Interpreter<H>`.
    unsafe {
        enter::<H>(state, |lua| {
            let outcome = H::interrupt(lua);
            if outcome.is_err() {
                // Code that catches the error meets it again at its next instruction.
                ffi::lua_sethook(state, Some(hook::<H>), ffi::LUA_MASKCOUNT, 1);
                ffi::lua_sethook(
                    lua.shared.main.get(),
                    Some(hook::<H>),
                    ffi::LUA_MASKCOUNT,
                    1,
                );
            }
            outcome.map(|()| Returns::Values(0))
        });
    }
}

impl<H: Host> Interpreter<H> {
    /// One with the base, table, string, math and os libraries in its globals.
    pub fn new(host: H) -> Self {
        let shared = NonNull::from(Box::leak(Box::new(Shared {
            memory: Heap::new(),
            main: Cell::new(ptr::null_mut()),
            host,
        })));
        // SAFETY: `shared` outlives the state. Opening a library can fail only for want of memory.
        unsafe {
            let state = ffi::lua_newstate(allocate, shared.as_ptr().cast());
            shared.as_ref().main.set(state);
            for open in [
                ffi::luaopen_base,
                ffi::luaopen_table,
                ffi::luaopen_string,
                ffi::luaopen_math,
                ffi::luaopen_os,
            ] {
                ffi::lua_pushcfunction(state, open);
                ffi::lua_call(state, 0, 0);
            }
        }
        Self(shared)
    }

    /// The main stack, emptied.
    #[inline]
    pub fn stack(&mut self) -> Lua<'_, H> {
        // SAFETY: the interpreter owns both, and no Lua code is running.
        unsafe {
            let shared = self.0.as_ref();
            let state = shared.main.get();
            ffi::lua_settop(state, 0);
            ffi::lua_sethook(state, Some(hook::<H>), ffi::LUA_MASKCOUNT, CHECK_EVERY);
            Lua {
                state,
                shared,
                room: FREE_SLOTS,
                exclusive: PhantomData,
            }
        }
    }
}

impl<H> Drop for Interpreter<H> {
    fn drop(&mut self) {
        // SAFETY: both were made in `new`, and nothing borrows them now.
        unsafe {
            ffi::lua_close(self.0.as_ref().main.get());
            drop(Box::from_raw(self.0.as_ptr()));
        }
    }
}

/// A value that outlives the stack.
#[derive(Clone, Copy, Default)]
pub struct Kept(c_int);
