//! The subcommands of `CLIENT` for client-side caching.

use std::collections::BTreeSet;

use crate::commands::prelude::*;
use crate::tracking::{Mode, Tracker};

pub const ROWS: &[Row] = rows! {
    "client|tracking" -3 [NOSCRIPT LOADING STALE] [] tracking,
        "<ON | OFF> [REDIRECT client-id] [PREFIX prefix [PREFIX prefix ...]] [BCAST] [OPTIN] [OPTOUT] [NOLOOP]"
        "Asks to be told when keys that the client may have cached change.";
    "client|caching" 3 [NOSCRIPT LOADING STALE] [] caching, "<YES | NO>" "Says whether the next command's keys will be cached.";
    "client|getredir" 2 [NOSCRIPT LOADING STALE] [] getredir, "" "Returns the id of the connection that gets the news.";
    "client|trackinginfo" 2 [NOSCRIPT LOADING STALE] [] trackinginfo, "" "Describes the connection's tracking.";
};

const BEFORE_DISABLING: &str =
    "before disabling tracking for this client, and then re-enabling it with a different mode.";

fn check_overlap<'a>(
    prefix: &[u8],
    mut others: impl Iterator<Item = &'a [u8]>,
    which: &str,
) -> Outcome {
    match others.find(|other| other.starts_with(prefix) || prefix.starts_with(other)) {
        Some(other) => Err(format!(
            "Prefix '{}' overlaps with {which} prefix '{}'. Prefixes for a single client must not overlap.",
            echo(prefix),
            echo(other)
        )
        .into()),
        None => Ok(()),
    }
}

fn tracking(call: &mut Call) -> Outcome {
    let switch = Keyword::new(call.word()?);
    let mut redirect = None;
    let mut prefixes = Vec::new();
    let mut is_broadcast = false;
    let mut opts_in = false;
    let mut opts_out = false;
    let mut skips_own = false;
    while let Some(keyword) = call.keyword() {
        match &*keyword {
            b"REDIRECT" => {
                ensure(
                    redirect.is_none(),
                    "A client can only redirect to a single other client",
                )?;
                let target = call
                    .client
                    .node
                    .clients
                    .get(call.integer()?.cast_unsigned());
                redirect = Some(target.ok_or("The client ID you want redirect to does not exist")?);
            }
            b"PREFIX" => prefixes.push(call.word()?),
            b"BCAST" => is_broadcast = true,
            b"OPTIN" => opts_in = true,
            b"OPTOUT" => opts_out = true,
            b"NOLOOP" => skips_own = true,
            _ => return Err(CommandError::Syntax.into()),
        }
    }
    if &*switch == b"OFF" {
        call.client.set_tracker(None);
        call.reply.ok();
        return Ok(());
    }
    ensure(&*switch == b"ON", CommandError::Syntax)?;
    ensure(
        is_broadcast || prefixes.is_empty(),
        "PREFIX option requires BCAST mode to be enabled",
    )?;
    let old = call.client.tracker.as_ref();
    let old_mode = old.map(|tracker| tracker.mode);
    ensure(
        old_mode.is_none_or(|mode| (mode == Mode::Broadcast) == is_broadcast),
        format!("You can't switch BCAST mode on/off {BEFORE_DISABLING}"),
    )?;
    let mode = match (is_broadcast, opts_in, opts_out) {
        (false, false, false) => Mode::Reads,
        (false, true, false) => Mode::OptIn,
        (false, false, true) => Mode::OptOut,
        (true, false, false) => Mode::Broadcast,
        (true, ..) => return Err("OPTIN and OPTOUT are not compatible with BCAST".into()),
        _ => return Err("You can't specify both OPTIN mode and OPTOUT mode".into()),
    };
    ensure(
        !matches!(
            (old_mode, mode),
            (Some(Mode::OptIn), Mode::OptOut) | (Some(Mode::OptOut), Mode::OptIn)
        ),
        format!("You can't switch OPTIN/OPTOUT mode {BEFORE_DISABLING}"),
    )?;
    let mut all_prefixes: BTreeSet<_> = old
        .map(|tracker| tracker.prefixes.clone())
        .unwrap_or_default();
    for (position, prefix) in prefixes.iter().enumerate() {
        check_overlap(
            prefix,
            all_prefixes.iter().map(Vec::as_slice),
            "an existing",
        )?;
        check_overlap(
            prefix,
            prefixes[position + 1..].iter().copied(),
            "another provided",
        )?;
    }
    if is_broadcast && prefixes.is_empty() {
        prefixes.push(b"");
    }
    all_prefixes.extend(prefixes.into_iter().map(Vec::from));
    let tracker = Tracker {
        client: call.client.handle.clone(),
        user: call.client.user.clone(),
        redirect,
        mode,
        prefixes: all_prefixes,
        skips_own,
    };
    call.client.set_tracker(Some(tracker));
    call.reply.ok();
    Ok(())
}

fn caching(call: &mut Call) -> Outcome {
    let tracker = call.client.tracker.as_ref();
    let mode = tracker.ok_or("CLIENT CACHING can be called only when the client is in tracking mode with OPTIN or OPTOUT mode enabled")?.mode;
    match call.keyword().as_deref() {
        Some(b"YES") => ensure(
            mode == Mode::OptIn,
            "CLIENT CACHING YES is only valid when tracking is enabled in OPTIN mode.",
        )?,
        Some(b"NO") => ensure(
            mode == Mode::OptOut,
            "CLIENT CACHING NO is only valid when tracking is enabled in OPTOUT mode.",
        )?,
        _ => return Err(CommandError::Syntax.into()),
    }
    call.client.has_opted = true;
    call.reply.ok();
    Ok(())
}

fn getredir(call: &mut Call) -> Outcome {
    call.reply
        .integer(call.client.handle.info.lock().redirect_id());
    Ok(())
}

fn trackinginfo(call: &mut Call) -> Outcome {
    let mut flags = vec!["off"];
    let mut prefixes = Vec::new();
    if let Some(tracker) = &call.client.tracker {
        let has_opted = call.client.has_opted;
        let candidates = [
            ("on", true),
            ("bcast", tracker.mode == Mode::Broadcast),
            ("optin", tracker.mode == Mode::OptIn),
            ("caching-yes", tracker.mode == Mode::OptIn && has_opted),
            ("optout", tracker.mode == Mode::OptOut),
            ("caching-no", tracker.mode == Mode::OptOut && has_opted),
            ("noloop", tracker.skips_own),
            ("broken_redirect", tracker.is_redirect_broken()),
        ];
        flags = candidates
            .into_iter()
            .filter(|(_, holds)| *holds)
            .map(|(flag, _)| flag)
            .collect();
        prefixes.extend(&tracker.prefixes);
    }
    let reply = &mut *call.reply;
    reply.map(3);
    reply.bulk("flags");
    reply.set(flags.len());
    for flag in flags {
        reply.bulk(flag);
    }
    reply.integer_field("redirect", call.client.handle.info.lock().redirect_id());
    reply.bulk("prefixes");
    reply.bulks(prefixes);
    Ok(())
}
