//! Lua scripts. This layer knows the language; the caller runs the commands that a script sends.

mod api;
mod arguments;
mod bit;
mod budget;
mod cache;
mod context;
mod convert;
mod engine;
mod error;
mod fences;
mod header;
mod json;
mod json_decode;
mod json_encode;
mod json_settings;
mod lent;
mod lua;
mod msgpack;
mod pool;
mod random;
mod reach;
mod read_only;
mod sandbox;
mod structs;
mod watchdog;

pub use cache::{Script, Sha};
pub use engine::{Invocation, ScriptLimits};
pub use error::ScriptError;
pub use header::ScriptFlags;
pub use pool::Scripts;
pub use reach::Word;
pub use watchdog::{KillError, Progress};
