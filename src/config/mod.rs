//! Settings. One table of directives serves the file, the flags, and `CONFIG`.

mod directives;
mod file;
mod inert;
mod limits;
mod packing;
mod rewrite;
mod setting;

pub use directives::Config;
pub use file::{Loader, file_lines};
pub use inert::INERT;
pub use limits::{OutputLimit, OutputLimits};
pub use packing::{LARGEST_LISTPACK, Packing};
pub use rewrite::{replace_file, rewrite};
pub use setting::*;

use std::sync::LazyLock;

use directives::DIRECTIVES;

/// When a directive may change.
#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    AnyTime,
    AtStart,
    /// It names a file, so only with `enable-protected-configs`.
    Protected,
}

/// A directive that has an effect.
struct Active {
    /// The name, then older spellings.
    names: &'static [&'static str],
    change: Change,
    default: &'static str,
    takes_list: bool,
    set: fn(&mut Config, &[u8]) -> Result<(), Invalid>,
    get: fn(&Config) -> Vec<u8>,
}

#[derive(Clone, Copy)]
pub struct Directive(Kind);

#[derive(Clone, Copy)]
enum Kind {
    Active(&'static Active),
    Inert(&'static inert::Inert),
}

impl Directive {
    pub fn all() -> impl Iterator<Item = Self> {
        DIRECTIVES
            .iter()
            .map(Kind::Active)
            .chain(INERT.iter().map(Kind::Inert))
            .map(Self)
    }

    /// The names that start with `prefix`, aliases included, each with its directive.
    pub fn starting_with(prefix: &[u8]) -> impl Iterator<Item = (&'static str, Self)> {
        static SORTED: LazyLock<Vec<(&str, Directive)>> = LazyLock::new(|| {
            let named =
                |directive: Directive| directive.names().iter().map(move |&name| (name, directive));
            let mut all: Vec<_> = Directive::all().flat_map(named).collect();
            all.sort_by_key(|&(name, _)| name);
            all
        });
        let first = SORTED.partition_point(|(name, _)| name.as_bytes() < prefix);
        let later = SORTED[first..].iter().copied();
        later.take_while(move |(name, _)| name.as_bytes().starts_with(prefix))
    }

    pub fn find(name: &[u8]) -> Option<Self> {
        let lowered = name.to_ascii_lowercase();
        let (own, directive) = Self::starting_with(&lowered).next()?;
        (own.len() == name.len()).then_some(directive)
    }

    pub fn name(self) -> &'static str {
        self.names()[0]
    }

    pub fn names(self) -> &'static [&'static str] {
        match self.0 {
            Kind::Active(active) => active.names,
            Kind::Inert(inert) => inert.names,
        }
    }

    pub fn change(self) -> Change {
        if let Kind::Active(active) = self.0 {
            active.change
        } else {
            Change::AnyTime
        }
    }

    /// Whether its value is several words.
    fn takes_list(self) -> bool {
        match self.0 {
            Kind::Active(active) => active.takes_list,
            Kind::Inert(_) => false,
        }
    }

    pub fn is_secret(self) -> bool {
        ["requirepass", "masterauth", "masteruser"].contains(&self.name())
            || self.name().ends_with("-pass")
    }

    pub fn get(self, config: &Config) -> Vec<u8> {
        match self.0 {
            Kind::Active(active) => (active.get)(config),
            Kind::Inert(inert) => config
                .inert
                .get(self.name())
                .cloned()
                .unwrap_or_else(|| inert.default.into()),
        }
    }

    pub fn set(self, config: &mut Config, value: &[u8]) -> Result<(), Invalid> {
        match self.0 {
            Kind::Active(active) => (active.set)(config, value),
            Kind::Inert(inert) => {
                config.inert.insert(self.name(), inert.normalise(value)?);
                Ok(())
            }
        }
    }
}

impl Config {
    pub fn with_defaults() -> Self {
        let mut config = Self::default();
        for directive in DIRECTIVES {
            (directive.set)(&mut config, directive.default.as_bytes())
                .expect("every default is valid");
        }
        config
    }

    /// Makes `dir` absolute, and checks that it is a directory.
    pub fn canonicalize_dir(&mut self) -> std::io::Result<()> {
        self.dir = self.dir.join(".").canonicalize()?;
        Ok(())
    }

    pub fn has_acl_file(&self) -> bool {
        !self.aclfile.as_os_str().is_empty()
    }

    /// What `HELLO` and `INFO` call it.
    pub fn mode(&self) -> &'static str {
        if self.cluster_enabled {
            "cluster"
        } else {
            "standalone"
        }
    }

    pub fn snapshot_path(&self) -> std::path::PathBuf {
        self.dir.join(&self.dbfilename.0)
    }

    pub fn log_path(&self) -> std::path::PathBuf {
        self.log_dir()
            .join(self.appendfilename.0.with_added_extension("tallybit"))
    }

    pub fn log_dir(&self) -> std::path::PathBuf {
        self.dir.join(&self.appenddirname.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_example_file_shows_every_directive_that_has_an_effect_with_its_default() {
        let example = include_str!("../../redis.conf.example");
        let mut loader = Loader::default();
        loader
            .read_text(example.as_bytes(), "example".as_ref())
            .unwrap();
        let loaded = loader.finish();
        let defaults = Config::with_defaults();
        for directive in DIRECTIVES
            .iter()
            .map(|active| Directive(Kind::Active(active)))
        {
            let name = directive.name();
            let shows = |line: &str| line.trim_start_matches("# ").split(' ').next() == Some(name);
            assert!(example.lines().any(shows), "{name} is missing");
            assert!(
                name == "bind" || directive.get(&loaded) == directive.get(&defaults),
                "{name} differs"
            );
        }
    }

    #[test]
    fn the_manual_lists_every_directive_that_has_no_effect() {
        let manual = include_str!("../../docs/compatibility.md");
        for name in INERT.iter().flat_map(|inert| inert.names) {
            assert!(manual.contains(&format!("`{name}`")), "{name} is missing");
        }
    }
}
