//! Reading `redis.conf` and the directives on the command line.

use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::{Config, Directive, Invalid};
use crate::text::{quoted, split_words};

const MAX_INCLUDE_DEPTH: usize = 16;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

#[derive(Debug, thiserror::Error)]
#[error("{place}: {cause}")]
pub struct ConfigError {
    place: String,
    cause: String,
}

fn error(place: impl ToString, cause: impl ToString) -> ConfigError {
    ConfigError {
        place: place.to_string(),
        cause: cause.to_string(),
    }
}

/// The lines of a file, whichever system saved it.
pub(super) fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let text = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
    let lines = text
        .split_inclusive(|&byte| byte == b'\n')
        .map(<[u8]>::trim_ascii_end);
    lines.flat_map(|line| line.split(|&byte| byte == b'\r'))
}

pub fn file_lines(text: &[u8]) -> Result<impl Iterator<Item = &[u8]>, &'static str> {
    if text.contains(&0) {
        return Err("the file has NUL bytes, as UTF-16 does; save it as UTF-8");
    }
    Ok(lines(text))
}

pub struct Loader {
    config: Config,
    /// The first `save` replaces the default rules, and later ones add to it.
    has_save: bool,

    depth: usize,
}

impl Default for Loader {
    fn default() -> Self {
        Self {
            config: Config::with_defaults(),
            has_save: false,

            depth: 0,
        }
    }
}

impl Loader {
    /// Reads `redis-server`'s arguments: an optional file, then `--directive value...`.
    pub fn load(arguments: &[OsString]) -> Result<Config, ConfigError> {
        let mut loader = Self::default();
        let mut rest: Vec<&[u8]> = arguments
            .iter()
            .map(|argument| argument.as_bytes())
            .collect();
        let reads_input = rest.first() == Some(&&b"-"[..]) || rest.last() == Some(&&b"-"[..]);
        if reads_input {
            rest.remove(if rest[0] == b"-" { 0 } else { rest.len() - 1 });
        }
        if rest.first().is_some_and(|first| !first.starts_with(b"--")) {
            let path = Path::new(OsStr::from_bytes(rest.remove(0)));
            loader.read_file(path)?;
            loader.config.file = path.canonicalize().ok();
        }
        if reads_input {
            let mut text = Vec::new();
            std::io::stdin()
                .read_to_end(&mut text)
                .map_err(|cause| error("standard input", cause))?;
            loader.read_text(&text, "standard input".as_ref())?;
        }
        // As in Redis, the word after a directive is its value even if it starts with dashes.
        let mut rest = &rest[..];
        while let [flag, after @ ..] = rest {
            let name = flag
                .strip_prefix(b"--")
                .ok_or_else(|| error(quoted(flag), "expected a --directive"))?;
            let mut words = split_words(name).map_err(|cause| error("command line", cause))?;
            let is_bare_save =
                name == b"save" && after.first().is_none_or(|next| next.starts_with(b"--"));
            let forced = usize::from(words.len() == 1 && !is_bare_save).min(after.len());
            let count = forced
                + after[forced..]
                    .iter()
                    .take_while(|word| !word.starts_with(b"--"))
                    .count();
            words.extend(after[..count].iter().map(|word| word.to_vec()));
            words.extend(is_bare_save.then(Vec::new));
            loader.apply(&words, "command line")?;
            rest = &after[count..];
        }
        Ok(loader.finish())
    }

    pub fn finish(self) -> Config {
        self.config
    }

    fn read_file(&mut self, path: &Path) -> Result<(), ConfigError> {
        let text = std::fs::read(path).map_err(|cause| error(path.display(), cause))?;
        self.read_text(&text, path)
    }

    pub fn read_text(&mut self, text: &[u8], path: &Path) -> Result<(), ConfigError> {
        let lines = file_lines(text).map_err(|cause| error(path.display(), cause))?;
        for (number, line) in (1..)
            .zip(lines)
            .filter(|(_, line)| !line.trim_ascii_start().starts_with(b"#"))
        {
            let place = format!("{}, line {number}", path.display());
            let words = split_words(line).map_err(|cause| error(&place, cause))?;
            self.apply(&words, &place)?;
        }
        Ok(())
    }

    fn apply(&mut self, words: &[Vec<u8>], place: &str) -> Result<(), ConfigError> {
        let Some((name, values)) = words.split_first() else {
            return Ok(());
        };
        let name = name.to_ascii_lowercase();
        let outcome = match (&name[..], values) {
            (b"include", [pattern]) => self.include(Path::new(OsStr::from_bytes(pattern))),
            (b"rename-command", [from, to]) => {
                let [from, to] =
                    [from, to].map(|name| String::from_utf8_lossy(name).to_ascii_lowercase());
                self.config.renamed_commands.push((from, to));
                Ok(())
            }
            (b"user", [_, ..]) => {
                // On the command line, all the rules may come as one argument.
                let words = match values {
                    [all] => all.split(u8::is_ascii_whitespace).map(Vec::from).collect(),
                    _ => values.to_vec(),
                };
                self.config.user_lines.push((place.into(), words));
                Ok(())
            }
            (b"include" | b"rename-command" | b"user", _) => {
                Err("wrong number of arguments".into())
            }
            (b"loadmodule", _) => Err("modules are not supported".into()),
            _ => self.set(&name, values),
        };
        outcome.map_err(|cause| error(place, format!("{}: {cause}", quoted(&name))))
    }

    fn set(&mut self, name: &[u8], values: &[Vec<u8>]) -> Result<(), Invalid> {
        let Some(directive) = Directive::find(name) else {
            let hint = if name.is_ascii() {
                ""
            } else {
                "; it has a character that is not ASCII, such as a no-break space"
            };
            return Err(Invalid(format!("unknown directive{hint}")));
        };
        if values.iter().skip(1).any(|word| word.starts_with(b"#")) {
            return Err("a comment needs a line of its own".into());
        }
        if (values.is_empty() && name != b"save") || (values.len() > 1 && !directive.takes_list()) {
            return Err("wrong number of arguments".into());
        }
        if values.iter().any(|word| {
            ["\u{201c}", "\u{2018}"]
                .iter()
                .any(|quote| word.starts_with(quote.as_bytes()))
        }) {
            return Err("the value is in typographic quotes; use straight ones".into());
        }
        let mut value = values.join(&b' ');
        if name == b"save" && std::mem::replace(&mut self.has_save, true) && !value.is_empty() {
            value = [directive.get(&self.config), value].join(&b' ');
        }
        directive.set(&mut self.config, &value)
    }

    /// A path with wildcards includes every match, in alphabetical order. As in a shell, a wildcard
    /// does not match a leading dot. A relative path starts from the `dir` given so far.
    fn include(&mut self, pattern: &Path) -> Result<(), Invalid> {
        if self.depth == MAX_INCLUDE_DEPTH {
            return Err("includes nest too deeply; does a file include itself?".into());
        }
        let dir = &self.config.dir;
        let mut paths = vec![dir.join(pattern)];
        if pattern
            .as_os_str()
            .as_bytes()
            .iter()
            .any(|byte| b"*?[".contains(byte))
        {
            let whole = Path::new(&glob::Pattern::escape(&dir.to_string_lossy())).join(pattern);
            let options = glob::MatchOptions {
                require_literal_leading_dot: true,
                ..glob::MatchOptions::new()
            };
            let matches = glob::glob_with(&whole.to_string_lossy(), options)
                .map_err(|cause| Invalid(cause.to_string()))?;
            paths = matches
                .collect::<Result<_, _>>()
                .map_err(|cause| Invalid(cause.to_string()))?;
        }
        self.depth += 1;
        let outcome = paths.iter().try_for_each(|path| self.read_file(path));
        self.depth -= 1;
        outcome.map_err(|cause| Invalid(cause.to_string()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Config, String> {
        let mut loader = Loader::default();
        loader
            .read_text(text.as_bytes(), "a.conf".as_ref())
            .map(|()| loader.finish())
            .map_err(|error| error.to_string())
    }

    #[test]
    fn a_file_from_any_editor_reads_the_same() {
        let clean = "# note\nMaxMemory 1GB\nsave 10 1\n  save 20 2\nrequirepass \"a b\"\n";
        for text in [
            clean.into(),
            format!("\u{feff}{}", clean.replace('\n', "\r\n")),
            clean.replace('\n', "\r"),
        ] {
            let config = read(&text).unwrap();
            assert_eq!(
                (config.maxmemory.0, config.save.0, config.requirepass),
                (1 << 30, vec![[10, 1], [20, 2]], b"a b".into())
            );
        }
    }

    #[test]
    fn a_bad_line_is_named_with_its_cause() {
        for (line, cause) in [
            ("prot 1", "unknown directive"),
            ("port 70000", "between 0 and 65535"),
            ("port 1 # mine", "a comment needs a line of its own"),
            ("maxmemory 1tb", "memory value"),
            ("requirepass \"a", "unbalanced quotes"),
            ("loadmodule bloom.so", "not supported"),
            ("tls-key-file-pass secret", "not supported"),
        ] {
            let message = read(&format!("\r\n{line}")).err().unwrap();
            assert!(
                message.starts_with("a.conf, line 2: ") && message.contains(cause),
                "{message}"
            );
        }
    }

    #[test]
    fn flags_take_several_values_and_empty_ones() {
        let flags = [
            "--save",
            "",
            "--bind",
            "127.0.0.1",
            "-::1",
            "--requirepass",
            "--x",
            "--port 7",
        ];
        let config = Loader::load(&flags.map(OsString::from)).unwrap();
        assert_eq!(
            (
                config.save.0.len(),
                config.bind.0.len(),
                config.requirepass,
                config.port
            ),
            (0, 2, b"--x".into(), 7)
        );
    }
}
