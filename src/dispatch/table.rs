//! The command table: each command's specification, and its handler.

use super::call::Handler;
use super::catalog::{Catalog, UnknownRename};
use super::key_spec::{Extent, Keys};
use super::spec::{Command, Flags, Group, MANY_WORDS};
use super::unsupported::left_out_names;
use crate::acl::Vocabulary;

#[derive(Clone, Copy)]
pub struct Row {
    pub spec: Command,
    pub handler: Handler,
}

/// Commands that stand together in the manual. A container's subcommands follow it.
pub struct Family {
    pub group: Group,
    pub rows: &'static [&'static [Row]],
}

pub struct CommandTable {
    pub catalog: Catalog,
    /// By `CommandId`.
    pub handlers: Vec<Handler>,
}

/// A row's flags, with those that follow from the rest of it.
fn flags_of(command: &Command) -> Flags {
    let has_one_key = matches!(
        command.keys,
        [Keys {
            start: 1,
            extent: Extent::Fixed(1),
            ..
        }]
    );
    let mut flags = command.flags;
    flags.set(
        Flags::ONE_KEY,
        has_one_key && !command.is(Flags::LOCKS_MORE),
    );
    flags
}

fn simple_words(flags: Flags, arity: i32) -> (usize, usize) {
    let least = arity.unsigned_abs() as usize;
    if !flags.contains(Flags::ONE_KEY) || flags.intersects(Flags::UNQUEUED | Flags::NO_MULTI) {
        (0, 0)
    } else if arity < 0 {
        (least.max(2), MANY_WORDS)
    } else {
        (least, least + 1)
    }
}

impl CommandTable {
    pub fn new(
        families: &[Family],
        renames: &[(String, String)],
    ) -> Result<&'static Self, UnknownRename> {
        let mut specs = Vec::new();
        let mut handlers = Vec::new();
        for family in families {
            for row in family.rows.concat() {
                let flags = flags_of(&row.spec);
                specs.push(Command {
                    id: specs.len(),
                    name_words: row.spec.name.split('|').count(),
                    group: family.group,
                    flags,
                    simple_words: simple_words(flags, row.spec.arity),
                    ..row.spec
                });
                handlers.push(row.handler);
            }
        }
        Ok(Box::leak(Box::new(Self {
            catalog: Catalog::new(specs.leak(), renames)?,
            handlers,
        })))
    }

    pub fn vocabulary(&self) -> Vocabulary {
        Vocabulary {
            commands: self
                .catalog
                .rows()
                .map(|command| (command.name, command.categories()))
                .collect(),
            left_out: left_out_names().collect(),
        }
    }
}

/// Rows of the form `"name" arity [flags] [keys] handler, [prefetch function,] [glance function,] [streak function,] "syntax" "summary";`
macro_rules! rows {
    (@optional) => { None };
    (@optional $function:expr) => { Some($function) };
    (@glance) => { None };
    (@glance $answer:expr) => {
        Some(|approaches, count, config, reply| {
            $crate::dispatch::approach::answer_each(approaches, count, config, reply, $answer)
        })
    };
    ($($name:literal $arity:literal [$($flag:ident)*] [$($keys:expr),*] $handler:expr, $(prefetch $prefetch:expr,)? $(glance $glance:expr,)? $(streak $streak:expr,)? $syntax:literal $summary:literal;)+) => {
        &[$($crate::dispatch::table::Row {
            spec: $crate::dispatch::spec::Command {
                name: $name,
                arity: $arity,
                flags: $crate::dispatch::spec::Flags::empty()$(.union($crate::dispatch::spec::Flags::$flag))*,
                keys: &[$($keys),*],
                prefetch: rows!(@optional $($prefetch)?),
                glance: rows!(@glance $($glance)?),
                streak: rows!(@optional $($streak)?),
                syntax: $syntax,
                summary: $summary,
                id: 0,
                name_words: 1,
                simple_words: (0, 0),
                group: $crate::dispatch::spec::Group::NONE,
                subcommands: &[],
            },
            handler: $handler,
        },)+]
    };
}

pub(crate) use rows;
