//! Members and their order.

use std::cmp::Ordering;

use crate::table::Hash;
use crate::text::{POWERS_OF_TEN, UUID_TEXT, Uuid, parse_digits};

/// A member. Text that is a canonical number of at most 19 digits is always an `Id`, and still
/// orders as its text: `10` comes before `9`. A UUID in its lower-case form is always a `Uuid`.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Member<'a> {
    Id(u64),
    Uuid(Uuid),
    Text(&'a [u8]),
}

/// Room for the text of a member that is not stored as text.
#[derive(Default)]
pub struct MemberText {
    digits: itoa::Buffer,
    uuid: Option<[u8; UUID_TEXT]>,
}

impl<'a> Member<'a> {
    #[inline(always)]
    pub fn new(text: &'a [u8]) -> Self {
        if let Some(id) = parse_digits(text) {
            return Self::Id(id);
        }
        Uuid::parse(text).map_or(Self::Text(text), Self::Uuid)
    }

    /// The member whose text is this number, unless that has more than 19 digits.
    pub fn from_id(id: u64) -> Option<Self> {
        (id / 10 < POWERS_OF_TEN[18]).then_some(Self::Id(id))
    }

    #[inline(always)]
    pub fn hash(self) -> Hash {
        match self {
            Self::Id(id) => Hash::of_integer(id),
            Self::Uuid(uuid) => Hash::of_bytes(&uuid.0),
            Self::Text(text) => Hash::of_bytes(text),
        }
    }

    /// The byte that a block keeps beside its text. Passing its hash spares reading a long one again.
    #[inline(always)]
    pub(super) fn tag(self, hash: Option<Hash>) -> u8 {
        hash.unwrap_or_else(|| self.hash()).0 as u8
    }

    #[inline]
    pub fn text<'b>(self, buffer: &'b mut MemberText) -> &'b [u8]
    where
        'a: 'b,
    {
        match self {
            Self::Id(id) => buffer.digits.format(id).as_bytes(),
            Self::Uuid(uuid) => buffer.uuid.insert(uuid.text()),
            Self::Text(text) => text,
        }
    }

    pub fn to_vec(self) -> Vec<u8> {
        self.text(&mut MemberText::default()).to_vec()
    }

    /// The first eight bytes of its text, with zeros after a shorter one. Members whose prefixes differ are in
    /// the order of those.
    #[inline(never)]
    pub(super) fn prefix(self) -> u64 {
        let buffer = &mut MemberText::default();
        let mut prefix = [0; 8];
        for (place, &byte) in prefix.iter_mut().zip(self.text(buffer)) {
            *place = byte;
        }
        u64::from_be_bytes(prefix)
    }

    pub fn text_len(self) -> usize {
        match self {
            Self::Id(id) => digits(id),
            Self::Uuid(_) => UUID_TEXT,
            Self::Text(text) => text.len(),
        }
    }
}

#[inline]
fn digits(id: u64) -> usize {
    // 1233 / 4096 is just under log10(2), so this is the count of digits or one less.
    let estimate = (((id | 1).ilog2() as usize + 1) * 1233) >> 12;
    estimate
        + usize::from(
            POWERS_OF_TEN
                .get(estimate)
                .is_some_and(|&power| id | 1 >= power),
        )
}

impl Ord for Member<'_> {
    #[inline(always)]
    fn cmp(&self, other: &Self) -> Ordering {
        let (Self::Id(a), Self::Id(b)) = (*self, *other) else {
            return self.compare_texts(other);
        };
        // With zeros after them, both have as many digits.
        let padded =
            |id: u64| u128::from(id * POWERS_OF_TEN[19 - digits(id)]) << 64 | u128::from(id);
        padded(a).cmp(&padded(b))
    }
}

impl Member<'_> {
    #[inline(never)]
    fn compare_texts(&self, other: &Self) -> Ordering {
        match (*self, *other) {
            (Self::Uuid(a), Self::Uuid(b)) => {
                u128::from_be_bytes(a.0).cmp(&u128::from_be_bytes(b.0))
            }
            (Self::Text(a), Self::Text(b)) => a.cmp(b),
            (a, b) => a
                .text(&mut MemberText::default())
                .cmp(b.text(&mut MemberText::default())),
        }
    }
}

impl PartialOrd for Member<'_> {
    #[inline(always)]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// A member to look for. The hint is where a `MemberProbe` has ended, and may be wrong, or zero.
#[derive(Clone, Copy)]
pub struct Sought<'a> {
    pub member: Member<'a>,
    pub hint: u64,
    /// Where it has last been seen in the block of that hint.
    pub(super) index: Option<u8>,
}

impl<'a> Member<'a> {
    #[inline(always)]
    pub fn with_hint(self, hint: u64) -> Sought<'a> {
        Sought {
            member: self,
            hint,
            index: None,
        }
    }
}

impl<'a> From<Member<'a>> for Sought<'a> {
    #[inline(always)]
    fn from(member: Member<'a>) -> Self {
        member.with_hint(0)
    }
}

/// Ordered by score and then by member. The score is never NaN.
#[derive(Clone, Copy, PartialEq, Debug)]
pub struct Entry<'a> {
    pub score: f64,
    pub member: Member<'a>,
}

impl Entry<'_> {
    #[inline(always)]
    pub fn precedes(&self, other: &Self) -> bool {
        self.score < other.score || (self.score == other.score && self.member < other.member)
    }

    #[inline]
    pub fn order(&self, other: &Self) -> Ordering {
        match self.score.partial_cmp(&other.score) {
            Some(Ordering::Equal) | None => self.member.cmp(&other.member),
            Some(order) => order,
        }
    }
}

/// An entry, or a smaller form of some entries.
pub trait AsEntry<'a>: Copy {
    fn entry(self) -> Entry<'a>;
}

impl<'a> AsEntry<'a> for Entry<'a> {
    #[inline(always)]
    fn entry(self) -> Self {
        self
    }
}

/// A point in the order of a set, with some entries before it and the rest after.
pub trait Cut {
    /// Whether an entry lies before the cut. Reading the member may miss the cache.
    fn follows<'a>(&self, score: f64, member: impl FnOnce() -> Member<'a>) -> bool;

    /// The member that it lies next to, if members decide which entries with this score lie before it.
    fn member_among(&self, _score: f64) -> Option<Member<'_>> {
        None
    }

    /// The id that it lies just after, among the entries with its score.
    fn id(&self) -> Option<u64> {
        None
    }

    /// A score such that all lower ones lie before the cut, and all higher ones after it.
    fn score(&self) -> Option<f64> {
        None
    }
}

/// The point just after the entry.
impl Cut for Entry<'_> {
    #[inline(always)]
    fn follows<'a>(&self, score: f64, member: impl FnOnce() -> Member<'a>) -> bool {
        if score == self.score {
            member() <= self.member
        } else {
            score < self.score
        }
    }

    #[inline(always)]
    fn member_among(&self, score: f64) -> Option<Member<'_>> {
        (score == self.score).then_some(self.member)
    }

    #[inline(always)]
    fn id(&self) -> Option<u64> {
        match self.member {
            Member::Id(id) => Some(id),
            _ => None,
        }
    }

    #[inline(always)]
    fn score(&self) -> Option<f64> {
        Some(self.score)
    }
}

#[derive(Clone, Copy, Debug)]
pub enum ScoreCut {
    Before(f64),
    After(f64),
}

impl Cut for ScoreCut {
    #[inline]
    fn follows<'a>(&self, score: f64, _: impl FnOnce() -> Member<'a>) -> bool {
        match *self {
            Self::Before(bound) => score < bound,
            Self::After(bound) => score <= bound,
        }
    }

    #[inline]
    fn score(&self) -> Option<f64> {
        let (Self::Before(bound) | Self::After(bound)) = *self;
        Some(bound)
    }
}

/// Meaningful only while all scores are equal, as in Redis.
#[derive(Clone, Copy, Debug)]
pub enum LexCut<'a> {
    Start,
    Before(Member<'a>),
    After(Member<'a>),
    End,
}

impl Cut for LexCut<'_> {
    fn follows<'a>(&self, _: f64, member: impl FnOnce() -> Member<'a>) -> bool {
        match *self {
            Self::Start => false,
            Self::Before(bound) => member() < bound,
            Self::After(bound) => member() <= bound,
            Self::End => true,
        }
    }

    #[inline(always)]
    fn member_among(&self, _: f64) -> Option<Member<'_>> {
        match *self {
            Self::Before(bound) | Self::After(bound) => Some(bound),
            Self::Start | Self::End => None,
        }
    }
}
