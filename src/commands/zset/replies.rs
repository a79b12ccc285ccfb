//! Writing members and scores.

use crate::resp::{Doubles, Reply};
use crate::types::zset::{Entries, Entry, Member};

/// About how long it takes to write one entry.
pub const NANOSECONDS_PER_ENTRY: usize = 25;

/// RESP2 lists members and scores flat, and RESP3 in pairs.
#[inline]
pub fn write_entries<'a>(
    reply: &mut Reply,
    entries: impl ExactSizeIterator<Item = Entry<'a>>,
    with_scores: bool,
) {
    start_entries(reply, entries.len(), with_scores);
    write_each(reply, entries, with_scores);
}

/// The same for a range of a set, whose likes are written a block at a time.
pub fn write_range(reply: &mut Reply, mut entries: Entries, with_scores: bool) {
    start_entries(reply, entries.len(), with_scores);
    while let Some(likes) = entries.next_likes() {
        if with_scores {
            reply.scored_ids(likes);
        } else {
            reply.ids(likes.map(|(id, _)| id));
        }
    }
    if entries.len() > 0 {
        write_each(reply, entries, with_scores);
    }
}

#[inline(always)]
fn start_entries(reply: &mut Reply, count: usize, with_scores: bool) {
    reply.array(count << u8::from(with_scores && !reply.is_resp3()));
}

#[inline(never)]
fn write_each<'a>(reply: &mut Reply, entries: impl Iterator<Item = Entry<'a>>, with_scores: bool) {
    let in_pairs = with_scores && reply.is_resp3();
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
