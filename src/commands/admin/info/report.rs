//! The text of `INFO` as it is written, and what its sections read.

use std::fmt::{Display, Write};
use std::time::{Duration, Instant};

use crate::clients::Census;
use crate::config::Config;
use crate::dispatch::catalog::Catalog;
use crate::keyspace::Totals;
use crate::node::Node;

pub struct Report<'a> {
    pub text: String,
    pub node: &'static Node,
    pub catalog: &'a Catalog,
    pub config: &'a Config,
    pub totals: &'a Totals,
    /// From before the report took any.
    pub used_memory: usize,
    pub census: Option<Census>,
}

impl Report<'_> {
    /// Counts the clients, once for all sections.
    pub fn census(&mut self) -> Census {
        *self
            .census
            .get_or_insert_with(|| self.node.clients.census())
    }

    pub fn field(&mut self, name: &str, value: impl Display) {
        self.suffixed(name, "", value);
    }

    /// A field whose name has two parts.
    pub fn suffixed(&mut self, name: &str, suffix: &str, value: impl Display) {
        self.text.extend([name, suffix, ":"]);
        let start = self.text.len();
        _ = write!(self.text, "{value}");
        let mut written = self.text.as_bytes()[start..].iter();
        if written.any(|byte| matches!(byte, b'\r' | b'\n')) {
            let value = self.text.split_off(start);
            self.text += &value.replace(['\r', '\n'], " ");
        }
        self.text += "\r\n";
    }

    pub fn flag(&mut self, name: &str, holds: bool) {
        self.field(name, u8::from(holds));
    }

    pub fn status(&mut self, name: &str, is_ok: bool) {
        self.field(name, if is_ok { "ok" } else { "err" });
    }

    pub fn size(&mut self, name: &str, bytes: usize) {
        self.field(name, bytes);
        let power = (bytes.max(1).ilog2() / 10).min(5);
        let scaled = bytes as f64 / 1024f64.powi(power.cast_signed());
        let unit = char::from(b"BKMGTP"[power as usize]);
        match power {
            0 => self.suffixed(name, "_human", format_args!("{bytes}{unit}")),
            _ => self.suffixed(name, "_human", format_args!("{scaled:.2}{unit}")),
        }
    }

    pub fn seconds(&mut self, name: &str, duration: Option<Duration>) {
        self.field(
            name,
            duration.map_or(-1, |duration| duration.as_secs().cast_signed()),
        );
    }
}

pub fn elapsed(since: Option<Instant>) -> Option<Duration> {
    since.map(|since| since.elapsed())
}
