//! Why a script failed.

#[derive(Debug, Clone, thiserror::Error)]
#[error("{text}")]
pub struct ScriptError {
    /// The whole text of an error reply, its code included.
    pub text: String,
    /// Whether it is a command's error, which `INFO errorstats` already has.
    pub is_counted: bool,
}

impl ScriptError {
    pub fn new(text: String) -> Self {
        Self {
            text,
            is_counted: false,
        }
    }
}
