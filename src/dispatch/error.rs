//! Why a command failed, in the words that the client sees.

use crate::keyspace::Obstacle;
use crate::node::ShutdownFailed;
use crate::persist::LogFailure;
use crate::script::{KillError, ScriptError};
use crate::text::PatternTooCostly;
use crate::types::WrongType;
use crate::types::string::hyperloglog::HllError;
use crate::types::string::{ExpressionError, RoaringError};

pub type Outcome<T = ()> = Result<T, Failure>;

/// An error behind a pointer, so that success is returned in a register.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Failure(Box<CommandError>);

impl<E: Into<CommandError>> From<E> for Failure {
    #[cold]
    #[inline(never)]
    fn from(error: E) -> Self {
        Self(Box::new(error.into()))
    }
}

impl std::ops::Deref for Failure {
    type Target = CommandError;

    fn deref(&self) -> &CommandError {
        &self.0
    }
}

impl Failure {
    /// What the command has to wait for, if it has not failed at all.
    pub fn into_obstacle(self) -> Option<Obstacle> {
        match *self.0 {
            CommandError::Postponed(obstacle) => Some(obstacle),
            _ => None,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum CommandError {
    #[error("ERR syntax error")]
    Syntax,
    #[error("ERR value is not an integer or out of range")]
    NotInteger,
    #[error("ERR value is not a valid float")]
    NotFloat,
    #[error("ERR wrong number of arguments for '{0}' command")]
    Arity(&'static str),
    #[error("ERR invalid expire time in '{0}' command")]
    ExpireTime(&'static str),
    #[error("OOM command not allowed when used memory > 'maxmemory'.")]
    OutOfMemory,
    #[error("READONLY You can't write against a read only replica.")]
    ReadOnly,
    #[error("MASTERDOWN Link with MASTER is down and replica-serve-stale-data is set to 'no'.")]
    Stale,
    /// With the command whose `KILL` would end it.
    #[error("BUSY Redis is busy running a script. You can only call {0} KILL or SHUTDOWN NOSAVE.")]
    Busy(&'static str),
    #[error(transparent)]
    WrongType(#[from] WrongType),
    #[error(transparent)]
    Pattern(#[from] PatternTooCostly),
    #[error(transparent)]
    HyperLogLog(#[from] HllError),
    #[error(transparent)]
    Expression(#[from] ExpressionError),
    #[error(transparent)]
    Roaring(#[from] RoaringError),
    #[error(transparent)]
    Log(#[from] LogFailure),
    #[error(transparent)]
    Script(#[from] ScriptError),
    #[error(transparent)]
    Kill(#[from] KillError),
    #[error(transparent)]
    Shutdown(#[from] ShutdownFailed),
    /// No error at all: the command has done nothing yet, and starts again later.
    #[error(transparent)]
    Postponed(#[from] Obstacle),
    /// An error that only one or two commands have.
    #[error("ERR {0}")]
    Plain(&'static str),
    #[error("ERR {0}")]
    Worded(String),
    /// One that starts with a code of its own.
    #[error("{0}")]
    Coded(&'static str),
    #[error("{0}")]
    CodedWorded(String),
}

impl From<&'static str> for CommandError {
    fn from(text: &'static str) -> Self {
        Self::Plain(text)
    }
}

impl From<String> for CommandError {
    fn from(text: String) -> Self {
        Self::Worded(text)
    }
}

#[inline]
pub fn ensure(holds: bool, error: impl Into<Failure>) -> Outcome {
    if holds { Ok(()) } else { Err(error.into()) }
}

/// A client's word, cut to the length that Redis repeats in an error.
pub fn echo(word: &[u8]) -> std::borrow::Cow<'_, str> {
    String::from_utf8_lossy(&word[..word.len().min(128)])
}
