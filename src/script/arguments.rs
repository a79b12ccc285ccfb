//! Checking a native function's arguments, with Lua's own messages.

use smallvec::SmallVec;

use super::lua::{Host, Kind, Lua, LuaError, LuaResult, Native, Returns};

const SHORT_TEXT: usize = 64;

/// A copy of a string, which is mostly too short to need an allocation.
pub type Text = SmallVec<[u8; SHORT_TEXT]>;

pub const ONE_VALUE: LuaResult = Ok(Returns::Values(1));
pub const NO_VALUES: LuaResult = Ok(Returns::Values(0));

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Absent => "no value",
            Self::Nil => "nil",
            Self::Boolean => "boolean",
            Self::Null => "userdata",
            Self::Number => "number",
            Self::String => "string",
            Self::Table => "table",
            Self::Function => "function",
            Self::Thread => "thread",
        }
    }

    pub fn is_missing(self) -> bool {
        matches!(self, Self::Absent | Self::Nil)
    }
}

pub fn located(text: impl ToString) -> LuaError {
    LuaError::Located(text.to_string())
}

pub fn check(holds: bool, position: i32, complaint: &str) -> LuaResult<()> {
    if holds {
        Ok(())
    } else {
        Err(LuaError::Argument(position, complaint.into()))
    }
}

/// C's conversion on x86-64 gives the lowest integer for whatever does not fit.
pub fn truncate(number: f64) -> i64 {
    if number < 2f64.powi(63) {
        number as i64
    } else {
        i64::MIN
    }
}

impl<H: Host> Lua<'_, H> {
    #[cold]
    fn mismatch(&self, position: i32, wanted: Kind) -> LuaError {
        LuaError::Argument(
            position,
            format!(
                "{} expected, got {}",
                wanted.name(),
                self.kind(position).name()
            ),
        )
    }

    pub fn expect(&self, position: i32, kind: Kind) -> LuaResult<()> {
        if self.kind(position) == kind {
            Ok(())
        } else {
            Err(self.mismatch(position, kind))
        }
    }

    #[inline(always)]
    pub fn number_argument(&self, position: i32) -> LuaResult<f64> {
        self.number(position)
            .ok_or_else(|| self.mismatch(position, Kind::Number))
    }

    pub fn int_argument(&self, position: i32) -> LuaResult<i32> {
        Ok(truncate(self.number_argument(position)?) as i32)
    }

    pub fn int_argument_or(&self, position: i32, default: i32) -> LuaResult<i32> {
        if self.kind(position).is_missing() {
            Ok(default)
        } else {
            self.int_argument(position)
        }
    }

    pub fn text_argument(&mut self, position: i32) -> LuaResult<Text> {
        self.text(position)
            .map(Text::from_slice)
            .ok_or_else(|| self.mismatch(position, Kind::String))
    }

    /// The same without a copy of a long one, which a script may read a little of at a time.
    #[inline]
    pub fn with_text_argument(
        &mut self,
        position: i32,
        work: impl FnOnce(&mut Self, &[u8]) -> LuaResult,
    ) -> LuaResult {
        if self
            .text(position)
            .is_some_and(|text| text.len() > SHORT_TEXT)
        {
            return self.with_kept_text(position, work);
        }
        let text = self.text_argument(position)?;
        work(self, &text)
    }

    /// Makes room for one more level of a nested value.
    pub fn descend(&mut self) -> LuaResult<()> {
        if self.reserve(8) {
            self.check_memory(0)
        } else {
            Err(located("stack overflow"))
        }
    }

    pub fn return_text(&mut self, text: impl AsRef<[u8]>) -> LuaResult {
        self.check_memory(text.as_ref().len())?;
        self.push_text(text);
        ONE_VALUE
    }

    pub fn return_number(&mut self, number: impl Into<f64>) -> LuaResult {
        self.push_number(number.into());
        ONE_VALUE
    }

    pub fn push_native(&mut self, native: Native<H>) {
        self.push_nil();
        self.push_closure(native);
    }

    /// Puts functions in the table on top. Each has the value that it replaces as its upvalue.
    pub fn set_functions(&mut self, functions: &[(&str, Native<H>)]) {
        for &(name, native) in functions {
            self.get_field(-1, name);
            self.push_closure(native);
            self.set_field(-2, name);
        }
    }

    /// Replaces the top value with `{tag = value}`.
    pub fn wrap(&mut self, tag: &str) {
        self.push_table(0);
        self.insert(-2);
        self.set_field(-2, tag);
    }

    /// The string that a table has under a name.
    pub fn text_field(&mut self, table: i32, name: &str) -> Option<Vec<u8>> {
        let text = match self.get_field(table, name) {
            Kind::String => self.text(-1).map(Vec::from),
            _ => None,
        };
        self.pop(1);
        text
    }
}
