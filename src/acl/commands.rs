//! Which commands a selector allows.

use super::RuleError;

bitflags::bitflags! {
    /// Redis's access-control categories, under its names and in its order.
    #[derive(Clone, Copy, PartialEq)]
    pub struct Categories: u32 {
        const KEYSPACE = 1;
        const READ = 1 << 1;
        const WRITE = 1 << 2;
        const SET = 1 << 3;
        const SORTEDSET = 1 << 4;
        const LIST = 1 << 5;
        const HASH = 1 << 6;
        const STRING = 1 << 7;
        const ARRAY = 1 << 8;
        const BITMAP = 1 << 9;
        const HYPERLOGLOG = 1 << 10;
        const GEO = 1 << 11;
        const STREAM = 1 << 12;
        const PUBSUB = 1 << 13;
        const ADMIN = 1 << 14;
        const FAST = 1 << 15;
        const SLOW = 1 << 16;
        const BLOCKING = 1 << 17;
        const DANGEROUS = 1 << 18;
        const CONNECTION = 1 << 19;
        const TRANSACTION = 1 << 20;
        const SCRIPTING = 1 << 21;
    }
}

impl Categories {
    pub fn named(name: &[u8]) -> Option<Self> {
        Self::from_name(&String::from_utf8_lossy(name).to_uppercase())
    }
}

/// The commands that rules may name.
pub struct Vocabulary {
    /// By their ids. A subcommand's name is `container|name`.
    pub commands: Vec<(&'static str, Categories)>,
    /// Commands that only Redis has. A rule for one is kept, and has no effect.
    pub left_out: Vec<&'static str>,
}

const UNKNOWN: RuleError = RuleError("Unknown command or category name in ACL");

impl Vocabulary {
    fn id_of(&self, name: &str) -> Option<usize> {
        self.commands.iter().position(|(own, _)| *own == name)
    }

    fn is_left_out(&self, name: &str) -> bool {
        self.left_out
            .contains(&name.split('|').next().unwrap_or_default())
    }

    fn has_subcommands(&self, name: &str) -> bool {
        self.commands.iter().any(|(own, _)| is_under(own, name))
    }
}

fn is_under(name: &str, container: &str) -> bool {
    name.strip_prefix(container)
        .is_some_and(|rest| rest.starts_with('|'))
}

#[derive(Clone)]
pub struct AllowedCommands {
    /// Whether the rules start from `+@all`.
    starts_with_all: bool,
    /// The rules since then, each with its sign, without those that a later one has overridden.
    rules: Vec<String>,
    by_id: Vec<bool>,
    /// Commands that are allowed only with such a first argument.
    first_arguments: Vec<(usize, String)>,
}

impl AllowedCommands {
    pub fn all_or_none(is_all: bool, vocabulary: &Vocabulary) -> Self {
        Self {
            starts_with_all: is_all,
            rules: Vec::new(),
            by_id: vec![is_all; vocabulary.commands.len()],
            first_arguments: Vec::new(),
        }
    }

    pub fn is_all(&self) -> bool {
        // Every new connection asks, and without an early exit this takes a few vector steps.
        self.by_id
            .iter()
            .fold(true, |all, is_allowed| all & is_allowed)
    }

    pub fn allows(&self, id: usize, first_argument: Option<&[u8]>) -> bool {
        self.by_id[id]
            || self.first_arguments.iter().any(|(own, word)| {
                *own == id
                    && first_argument
                        .is_some_and(|first| first.eq_ignore_ascii_case(word.as_bytes()))
            })
    }

    /// Takes a command, `command|word` or `@category`.
    pub fn apply(
        &mut self,
        is_allowed: bool,
        name: &[u8],
        vocabulary: &Vocabulary,
    ) -> Result<(), RuleError> {
        let name = String::from_utf8_lossy(name).to_lowercase();
        if let Some(category) = name.strip_prefix('@') {
            let category = Categories::named(category.as_bytes()).ok_or(UNKNOWN)?;
            self.set_where(is_allowed, vocabulary, |_, own| own.contains(category));
        } else if vocabulary.id_of(&name).is_some() || vocabulary.is_left_out(&name) {
            self.set_where(is_allowed, vocabulary, |own, _| {
                own == name || is_under(own, &name)
            });
        } else if is_allowed {
            self.allow_first_argument(&name, vocabulary)?;
        } else {
            return Err(UNKNOWN);
        }
        self.rules
            .retain(|rule| rule[1..] != name && !is_under(&rule[1..], &name));
        self.rules
            .push(format!("{}{name}", if is_allowed { '+' } else { '-' }));
        Ok(())
    }

    fn set_where(
        &mut self,
        is_allowed: bool,
        vocabulary: &Vocabulary,
        is_meant: impl Fn(&str, Categories) -> bool,
    ) {
        for (id, &(name, categories)) in vocabulary.commands.iter().enumerate() {
            if is_meant(name, categories) {
                self.by_id[id] = is_allowed;
                self.first_arguments.retain(|(own, _)| *own != id);
            }
        }
    }

    fn allow_first_argument(
        &mut self,
        name: &str,
        vocabulary: &Vocabulary,
    ) -> Result<(), RuleError> {
        let (command, word) = name.rsplit_once('|').ok_or(UNKNOWN)?;
        let id = vocabulary.id_of(command).ok_or(UNKNOWN)?;
        if command.contains('|') {
            return Err(RuleError(
                "Allowing first-arg of a subcommand is not supported",
            ));
        }
        if word.is_empty() || word.contains(|letter: char| letter.is_whitespace() || letter == '\0')
        {
            return Err(RuleError::SYNTAX);
        }
        if vocabulary.has_subcommands(command) {
            return Err(UNKNOWN);
        }
        self.first_arguments.push((id, word.into()));
        Ok(())
    }

    pub fn describe(&self) -> Vec<Vec<u8>> {
        let start = if self.starts_with_all {
            "+@all"
        } else {
            "-@all"
        };
        std::iter::once(start)
            .chain(self.rules.iter().map(String::as_str))
            .map(Vec::from)
            .collect()
    }
}
