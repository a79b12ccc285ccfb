//! The types of value that directives take, and how each is read and shown.

use std::ffi::OsStr;
use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use crate::text::parse_integer;

/// Why a value was refused, in Redis's words where it has some.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub String);

impl From<&str> for Invalid {
    fn from(reason: &str) -> Self {
        Self(reason.into())
    }
}

pub trait Setting {
    const TAKES_LIST: bool = false;

    fn set(&mut self, value: &[u8]) -> Result<(), Invalid>;

    fn get(&self) -> Vec<u8>;
}

pub(super) fn check_range(
    value: impl Into<i64>,
    range: RangeInclusive<i64>,
) -> Result<(), Invalid> {
    let reason = || {
        Invalid(format!(
            "argument must be between {} and {} inclusive",
            range.start(),
            range.end()
        ))
    };
    range
        .contains(&value.into())
        .then_some(())
        .ok_or_else(reason)
}

pub(super) fn parsed<T: Setting + Default>(value: &[u8]) -> Result<T, Invalid> {
    let mut setting = T::default();
    setting.set(value)?;
    Ok(setting)
}

pub(super) fn words(value: &[u8]) -> Vec<&[u8]> {
    value
        .split(u8::is_ascii_whitespace)
        .filter(|word| !word.is_empty())
        .collect()
}

impl Setting for bool {
    fn set(&mut self, value: &[u8]) -> Result<(), Invalid> {
        *self = value.eq_ignore_ascii_case(b"yes");
        (*self || value.eq_ignore_ascii_case(b"no"))
            .then_some(())
            .ok_or("argument must be 'yes' or 'no'".into())
    }

    fn get(&self) -> Vec<u8> {
        if *self { "yes" } else { "no" }.into()
    }
}

impl Setting for i64 {
    fn set(&mut self, value: &[u8]) -> Result<(), Invalid> {
        *self = parse_integer(value).ok_or("argument couldn't be parsed into an integer")?;
        Ok(())
    }

    fn get(&self) -> Vec<u8> {
        self.to_string().into()
    }
}

impl Setting for u32 {
    fn set(&mut self, value: &[u8]) -> Result<(), Invalid> {
        // A value that does not fit lies outside every directive's range, which then names it.
        *self = parsed::<i64>(value)?.try_into().unwrap_or(u32::MAX);
        Ok(())
    }

    fn get(&self) -> Vec<u8> {
        self.to_string().into()
    }
}

impl Setting for Vec<u8> {
    fn set(&mut self, value: &[u8]) -> Result<(), Invalid> {
        value.clone_into(self);
        Ok(())
    }

    fn get(&self) -> Vec<u8> {
        self.clone()
    }
}

impl Setting for PathBuf {
    fn set(&mut self, value: &[u8]) -> Result<(), Invalid> {
        *self = OsStr::from_bytes(value).into();
        Ok(())
    }

    fn get(&self) -> Vec<u8> {
        self.as_os_str().as_bytes().into()
    }
}

#[derive(Clone, Default)]
pub struct FileName(pub PathBuf);

impl Setting for FileName {
    fn set(&mut self, value: &[u8]) -> Result<(), Invalid> {
        if value.contains(&b'/') || matches!(value, b"" | b"." | b"..") {
            return Err("argument can't be a path, just a filename".into());
        }
        self.0.set(value)
    }

    fn get(&self) -> Vec<u8> {
        self.0.get()
    }
}

#[derive(Clone, Copy, Default)]
pub struct Octal(pub u32);

impl Setting for Octal {
    fn set(&mut self, value: &[u8]) -> Result<(), Invalid> {
        let mode = u32::from_str_radix(&String::from_utf8_lossy(value), 8).ok();
        self.0 = mode
            .filter(|&mode| mode <= 0o777)
            .ok_or("argument must be an octal mode up to 777")?;
        Ok(())
    }

    fn get(&self) -> Vec<u8> {
        format!("{:o}", self.0).into()
    }
}

/// Bytes. `1k` is 1000 and `1kb` is 1024, and likewise for `m` and `g`.
#[derive(Clone, Copy, Default)]
pub struct Size(pub usize);

impl From<Size> for i64 {
    fn from(size: Size) -> Self {
        size.0.try_into().unwrap_or(i64::MAX)
    }
}

impl Setting for Size {
    fn set(&mut self, value: &[u8]) -> Result<(), Invalid> {
        let text = String::from_utf8_lossy(value).to_ascii_lowercase();
        let (digits, unit) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
        let units = [
            ("", 1),
            ("b", 1),
            ("k", 1000),
            ("kb", 1 << 10),
            ("m", 1_000_000),
            ("mb", 1 << 20),
            ("g", 1_000_000_000),
            ("gb", 1 << 30),
        ];
        let bytes = || {
            digits
                .parse::<usize>()
                .ok()?
                .checked_mul(units.iter().find(|known| known.0 == unit)?.1)
        };
        self.0 = bytes().ok_or("argument must be a memory value")?;
        Ok(())
    }

    fn get(&self) -> Vec<u8> {
        self.0.to_string().into()
    }
}

macro_rules! choices {
    ($($(#[$doc:meta])* $type:ident { $first:ident $first_name:literal $(, $variant:ident $name:literal)* })+) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Default, Debug)]
        pub enum $type { #[default] $first, $($variant,)* }

        impl $type {
            const ALL: &[(Self, &str)] = &[(Self::$first, $first_name), $((Self::$variant, $name),)*];

            pub fn name(self) -> &'static str {
                Self::ALL[self as usize].1
            }
        }

        impl Setting for $type {
            fn set(&mut self, value: &[u8]) -> Result<(), Invalid> {
                let found = Self::ALL.iter().find(|choice| choice.1.as_bytes().eq_ignore_ascii_case(value));
                let choices = concat!("argument(s) must be one of the following: ", $first_name $(, ", ", $name)*);
                *self = found.ok_or(choices)?.0;
                Ok(())
            }

            fn get(&self) -> Vec<u8> {
                self.name().into()
            }
        }
    )+};
}

choices! {
    Allowed { No "no", Yes "yes", Local "local" }
    ClientCertificates { Ignored "no", Required "yes", Optional "optional" }
    Supervised { Upstart "upstart", Systemd "systemd", Auto "auto", No "no" }
    LogLevel { Debug "debug", Verbose "verbose", Notice "notice", Warning "warning", Nothing "nothing" }
    SnapshotFormat { Compact "compact", Redis "redis", Valkey "valkey" }
    ChannelDefault { All "allchannels", None "resetchannels" }
    CertificateUser { CommonName "CN", Off "off" }
    OomAdjustment { No "no", Yes "yes", Relative "relative", Absolute "absolute" }
    Facility {
        User "user", Local0 "local0", Local1 "local1", Local2 "local2", Local3 "local3",
        Local4 "local4", Local5 "local5", Local6 "local6", Local7 "local7"
    }
    Fsync { EverySecond "everysec", Always "always", Never "no" }
    /// Which keys make room when memory is full.
    Policy {
        VolatileLru "volatile-lru", VolatileLfu "volatile-lfu", VolatileRandom "volatile-random",
        VolatileTtl "volatile-ttl", VolatileLrm "volatile-lrm", AllKeysLru "allkeys-lru",
        AllKeysLfu "allkeys-lfu", AllKeysRandom "allkeys-random", AllKeysLrm "allkeys-lrm",
        NoEviction "noeviction"
    }
}

/// The addresses to listen on. One that starts with `-` may be unavailable.
#[derive(Clone, Default)]
pub struct Addresses(pub Vec<String>);

impl Setting for Addresses {
    const TAKES_LIST: bool = true;

    fn set(&mut self, value: &[u8]) -> Result<(), Invalid> {
        self.0 = String::from_utf8_lossy(value)
            .split_whitespace()
            .map(String::from)
            .collect();
        match self.0.iter().any(|address| address.starts_with('#')) {
            true => Err("a comment needs a line of its own".into()),
            false => Ok(()),
        }
    }

    fn get(&self) -> Vec<u8> {
        self.0.join(" ").into()
    }
}

impl Setting for Option<IpAddr> {
    fn set(&mut self, value: &[u8]) -> Result<(), Invalid> {
        *self = match value {
            [] => None,
            _ => Some(
                String::from_utf8_lossy(value)
                    .parse()
                    .map_err(|_| "argument must be an IP address")?,
            ),
        };
        Ok(())
    }

    fn get(&self) -> Vec<u8> {
        self.map(|address| address.to_string())
            .unwrap_or_default()
            .into()
    }
}

/// Printable and without spaces, so safe in a line of a reply.
#[derive(Clone, Default)]
pub struct Host(pub String);

impl Setting for Host {
    fn set(&mut self, value: &[u8]) -> Result<(), Invalid> {
        if !value.iter().all(u8::is_ascii_graphic) {
            return Err("argument must be an address or a host name".into());
        }
        self.0 = String::from_utf8_lossy(value).into();
        Ok(())
    }

    fn get(&self) -> Vec<u8> {
        self.0.clone().into()
    }
}

#[derive(Clone, PartialEq, Debug)]
pub struct Endpoint {
    pub host: String,
    pub port: u16,
}

impl Endpoint {
    /// A host is printable and has no spaces, so it is safe in `INFO`, the log and the file.
    pub fn new(host: &[u8], port: &[u8]) -> Result<Self, Invalid> {
        let port = parse_integer(port)
            .and_then(|port| port.try_into().ok())
            .ok_or("Invalid master port")?;
        if host.is_empty() || !host.iter().all(u8::is_ascii_graphic) {
            return Err("Invalid master host".into());
        }
        Ok(Self {
            host: String::from_utf8_lossy(host).into(),
            port,
        })
    }
}

impl Setting for Option<Endpoint> {
    const TAKES_LIST: bool = true;

    fn set(&mut self, value: &[u8]) -> Result<(), Invalid> {
        *self = match words(value)[..] {
            [] => None,
            [no, one] if no.eq_ignore_ascii_case(b"no") && one.eq_ignore_ascii_case(b"one") => None,
            [host, port] => Some(Endpoint::new(host, port)?),
            _ => return Err("wrong number of arguments".into()),
        };
        Ok(())
    }

    fn get(&self) -> Vec<u8> {
        self.as_ref()
            .map(|primary| format!("{} {}", primary.host, primary.port))
            .unwrap_or_default()
            .into()
    }
}

/// Pairs of seconds and changes: save once both have passed.
#[derive(Clone, Default)]
pub struct SaveRules(pub Vec<[u64; 2]>);

impl Setting for SaveRules {
    const TAKES_LIST: bool = true;

    fn set(&mut self, value: &[u8]) -> Result<(), Invalid> {
        let number =
            |word: &[u8]| parse_integer(word).and_then(|number| u64::try_from(number).ok());
        let rule = |pair: &[&[u8]]| {
            Some([
                number(pair[0]).filter(|&seconds| seconds > 0)?,
                number(pair.get(1)?)?,
            ])
        };
        self.0 = words(value)
            .chunks(2)
            .map(rule)
            .collect::<Option<_>>()
            .ok_or("Invalid save parameters")?;
        Ok(())
    }

    fn get(&self) -> Vec<u8> {
        self.0
            .iter()
            .flatten()
            .map(u64::to_string)
            .collect::<Vec<_>>()
            .join(" ")
            .into()
    }
}

/// Declares a set of flags that is written as a list of words.
macro_rules! word_sets {
    ($($type:ident, empty $empty:literal { $($flag:ident = $bit:literal $word:literal),+ })+) => {$(
        bitflags::bitflags! {
            #[derive(Clone, Copy, Default, PartialEq)]
            pub struct $type: u8 { $(const $flag = $bit;)+ }
        }

        impl Setting for $type {
            const TAKES_LIST: bool = true;

            fn set(&mut self, value: &[u8]) -> Result<(), Invalid> {
                let flag = |word: &[u8]| match word {
                    $(_ if word.eq_ignore_ascii_case($word.as_bytes()) => Ok(Self::$flag),)+
                    _ if word.eq_ignore_ascii_case($empty.as_bytes()) => Ok(Self::empty()),
                    _ => Err(concat!("argument(s) must be among:" $(, " ", $word)+)),
                };
                *self = words(value).into_iter().map(flag).collect::<Result<_, _>>()?;
                Ok(())
            }

            fn get(&self) -> Vec<u8> {
                let words: Vec<_> = [$(self.contains(Self::$flag).then_some($word)),+].into_iter().flatten().collect();
                if words.is_empty() { $empty.into() } else { words.join(" ").into() }
            }
        }
    )+};
}

word_sets! {
    ShutdownFlags, empty "default" { SAVE = 1 "save", NOSAVE = 2 "nosave", NOW = 4 "now", FORCE = 8 "force" }
    TlsVersions, empty "" { V1_0 = 1 "TLSv1", V1_1 = 2 "TLSv1.1", V1_2 = 4 "TLSv1.2", V1_3 = 8 "TLSv1.3" }
}

/// The letters of `notify-keyspace-events`.
#[derive(Clone, Copy, Default)]
pub struct EventClasses(u32);

impl EventClasses {
    /// In the order that Redis shows them. `A` stands for the first eleven.
    const LETTERS: &[u8] = b"g$lshzxetdanocKEmSTIV";
    const ALL: u32 = (1 << 11) - 1;

    fn bit(letter: u8) -> Option<u32> {
        Self::LETTERS
            .iter()
            .position(|&known| known == letter)
            .map(|place| 1 << place)
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn has(self, letter: u8) -> bool {
        Self::bit(letter).is_some_and(|bit| self.0 & bit != 0)
    }
}

impl Setting for EventClasses {
    fn set(&mut self, value: &[u8]) -> Result<(), Invalid> {
        let bits = |letter| {
            if letter == b'A' {
                Some(Self::ALL)
            } else {
                Self::bit(letter)
            }
        };
        let classes = value
            .iter()
            .try_fold(0, |classes, &letter| Some(classes | bits(letter)?));
        self.0 = classes.ok_or("Invalid event class character. Use 'Ag$lshzxeKEtmdnocaSTIV'.")?;
        Ok(())
    }

    fn get(&self) -> Vec<u8> {
        let has_all = self.0 & Self::ALL == Self::ALL;
        let rest = Self(if has_all { self.0 & !Self::ALL } else { self.0 });
        has_all
            .then_some(b'A')
            .into_iter()
            .chain(
                Self::LETTERS
                    .iter()
                    .copied()
                    .filter(|&letter| rest.has(letter)),
            )
            .collect()
    }
}
