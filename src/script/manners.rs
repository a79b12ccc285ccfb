//! Finding, from its bytecode, which of the tables that it is given a script is sure not to change.

use super::bytecode::{Function, op};
use super::sandbox::libraries;

#[derive(Clone, Copy, Default)]
pub struct Manners {
    /// Whether it leaves its globals and the libraries as they were, even without read-only faces.
    pub is_plain: bool,
    /// Whether it leaves its `ARGV` as that was.
    pub only_reads_arguments: bool,
}

impl Manners {
    pub(super) fn of(script: &Function) -> Self {
        let mut manners = Self {
            is_plain: true,
            only_reads_arguments: true,
        };
        manners.examine(script);
        manners
    }

    fn examine(&mut self, function: &Function) {
        // The last instruction is always a return.
        for [first, next] in function.code.array_windows() {
            self.is_plain &= first.op != op::SETGLOBAL;
            if first.op != op::GETGLOBAL {
                continue;
            }
            // A table that is at once replaced by one of its values, or by its length, gets nowhere.
            let is_only_read =
                matches!(next.op, op::GETTABLE | op::LEN) && next.a == first.a && next.b == first.a;
            match function.constant(first.wide).unwrap_or_default() {
                // Through these a script can reach a read-only table, or run code that is not seen here.
                b"_G" | b"getmetatable" | b"load" | b"loadstring" => self.is_plain = false,
                _ if is_only_read => {}
                b"ARGV" => self.only_reads_arguments = false,
                name => self.is_plain &= libraries().all(|library| library.as_bytes() != name),
            }
        }
        function.inner.iter().for_each(|inner| self.examine(inner));
    }
}
