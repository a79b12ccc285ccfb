//! Finding the rows and the keys' hashes for a batch. Neighbours mostly share one or both.

use arrayvec::ArrayVec;

use super::catalog::Catalog;
use super::spec::{Command, Flags, Resolved};
use crate::resp::{Args, BATCH, Repeats};
use crate::table::Hash;

/// Lists requests in `known`, up to the first that has no row. Returns that one.
#[inline(always)]
pub fn resolve_batch<'a>(
    catalog: &Catalog,
    requests: impl Iterator<Item = (Args<'a>, Repeats)>,
    known: &mut ArrayVec<Resolved<'a>, BATCH>,
) -> Option<Args<'a>> {
    // Those of the request before, if it has one key.
    let mut latest: Option<(&Command, Hash)> = None;
    for (request, repeats) in requests {
        let command = match latest {
            Some((command, _)) if repeats.name => command,
            _ if let Some(command) = catalog.resolve(request) => command,
            _ => return Some(request),
        };
        let resolved = match latest {
            Some((_, hash)) if repeats.first_argument && command.is(Flags::ONE_KEY) => Resolved {
                repeats_key: true,
                ..Resolved::with_hash(command, request, Some(hash))
            },
            _ => Resolved::new(command, request),
        };
        latest = resolved.hash.map(|hash| (command, hash));
        known.push(resolved);
    }
    None
}
