//! Where a command's keys are, and what it does with them.

use std::ops::Range;

use crate::resp::Args;
use crate::text::parse_integer;

bitflags::bitflags! {
    /// Redis's flags of a key specification, under its names and in its order.
    #[derive(Clone, Copy)]
    pub struct Rights: u16 {
        const RO = 1;
        const RW = 1 << 1;
        const OW = 1 << 2;
        const RM = 1 << 3;
        const ACCESS = 1 << 4;
        const UPDATE = 1 << 5;
        const INSERT = 1 << 6;
        const DELETE = 1 << 7;
        const VARIABLE_FLAGS = 1 << 8;
    }
}

macro_rules! rights {
    ($($right:ident)+) => {
        $crate::dispatch::key_spec::Rights::empty()$(.union($crate::dispatch::key_spec::Rights::$right))+
    };
}

pub(crate) use rights;

#[derive(Clone, Copy)]
pub struct Keys {
    pub rights: Rights,
    pub start: usize,
    pub extent: Extent,
    pub step: usize,
    /// With `VARIABLE_FLAGS`, this finds which of the rights a request needs.
    pub narrow: Option<fn(Args) -> Rights>,
}

#[derive(Clone, Copy)]
pub enum Extent {
    /// This many.
    Fixed(usize),
    /// Up to the end, but for this many arguments.
    AllBut(usize),
    /// The argument at `start` says how many follow it.
    Counted,
    /// They follow a keyword, and this finds their positions in the request.
    Found(fn(Args) -> Range<usize>),
}

pub const fn key(start: usize, rights: Rights) -> Keys {
    Keys {
        rights,
        start,
        extent: Extent::Fixed(1),
        step: 1,
        narrow: None,
    }
}

pub const fn keys_from(start: usize, rights: Rights) -> Keys {
    Keys {
        extent: Extent::AllBut(0),
        ..key(start, rights)
    }
}

pub const fn counted(start: usize, rights: Rights) -> Keys {
    Keys {
        extent: Extent::Counted,
        ..key(start, rights)
    }
}

pub const fn found(find: fn(Args) -> Range<usize>, rights: Rights) -> Keys {
    Keys {
        extent: Extent::Found(find),
        ..key(1, rights)
    }
}

/// The first argument, with rights that depend on the others.
pub const fn variable(most: Rights, narrow: fn(Args) -> Rights) -> Keys {
    Keys {
        narrow: Some(narrow),
        ..key(1, most.union(Rights::VARIABLE_FLAGS))
    }
}

pub const READ: Keys = key(1, rights!(RO ACCESS));
pub const PEEK: Keys = key(1, rights!(RO));
pub const CHANGE: Keys = key(1, rights!(RW UPDATE));
pub const EXCHANGE: Keys = key(1, rights!(RW ACCESS UPDATE));
pub const INSERT: Keys = key(1, rights!(RW INSERT));
pub const REPLACE: Keys = key(1, rights!(OW UPDATE));
pub const REMOVE: Keys = key(1, rights!(RW DELETE));
pub const TAKE: Keys = key(1, rights!(RW ACCESS DELETE));

impl Keys {
    /// The keys in a request. A bad count gives as many as there are; the handler refuses it.
    #[inline]
    pub fn of<'a>(&self, request: Args<'a>) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let rest = request.after(self.start);
        let mut words = match self.extent {
            Extent::Fixed(count) => rest.first(count),
            Extent::AllBut(count) => rest.first(rest.len().saturating_sub(count)),
            Extent::Counted => {
                let count = rest.get(0).and_then(parse_integer).unwrap_or(0).max(0) as usize;
                rest.after(1).first(count.saturating_mul(self.step))
            }
            Extent::Found(find) => {
                let positions = find(request);
                request.first(positions.end).after(positions.start)
            }
        };
        let between = self.step - 1;
        std::iter::from_fn(move || {
            let name = words.next()?;
            words = words.after(between);
            Some(name)
        })
    }

    pub fn rights_in(&self, request: Args) -> Rights {
        self.narrow.map_or(self.rights, |narrow| narrow(request))
    }

    /// Whether it takes the arguments themselves to tell where the keys are.
    pub fn is_movable(&self) -> bool {
        matches!(self.extent, Extent::Counted | Extent::Found(_))
    }
}
