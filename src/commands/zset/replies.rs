//! Writing members and scores.

use crate::resp::{Doubles, Reply};
use crate::types::zset::{Entry, Member};

/// About how long it takes to write one entry.
pub const NANOSECONDS_PER_ENTRY: usize = 25;

/// RESP2 lists members and scores flat, and RESP3 in pairs.
#[inline]
pub fn write_entries<'a>(
    reply: &mut Reply,
    entries: impl ExactSizeIterator<Item = Entry<'a>>,
    with_scores: bool,
) {
    let in_pairs = with_scores && reply.is_resp3();
    reply.array(entries.len() << u8::from(with_scores && !in_pairs));
    let mut scores = Doubles::default();
    entries.for_each(
        #[inline(always)]
        |entry| {
            if in_pairs {
                reply.array(2);
            }
            write_member(reply, entry.member);
            if with_scores {
                scores.write(reply, entry.score);
            }
        },
    );
}

#[inline(always)]
pub fn write_member(reply: &mut Reply, member: Member) {
    match member {
        Member::Id(id) => reply.bulk_number(id),
        Member::Uuid(uuid) => reply.bulk(uuid.text()),
        Member::Text(text) => reply.bulk(text),
    }
}
