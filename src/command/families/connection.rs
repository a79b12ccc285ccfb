//! Opening, checking and ending a connection.

use subtle::ConstantTimeEq;

use super::clients::checked_name;
use crate::command::call::{Call, Keyword};
use crate::command::caller::{Interruption, Replies};
use crate::command::error::{CommandError, Outcome, echo, ensure};
use crate::command::row::*;
use crate::resp::{Protocol, REDIS_VERSION};
use crate::state::{Role, Total};
use crate::text::parse_integer;

pub const ROWS: &[Command] = rows! {
    "ping" -1 [FAST SUBSCRIBED] [] ping, "[message]" "Returns PONG, or the message.";
    "echo" 2 [LOADING STALE FAST] [] echo_message, "message" "Returns the message.";
    "hello" -1 [NOSCRIPT LOADING STALE FAST NO_AUTH ALLOW_BUSY] [] hello,
        "[protover [AUTH username password] [SETNAME clientname]]" "Chooses RESP2 or RESP3, and describes the server.";
    "auth" -2 [NOSCRIPT LOADING STALE FAST NO_AUTH ALLOW_BUSY] [] auth, "[username] password" "Gives the password of the user `default`.";
    "select" 2 [LOADING STALE FAST] [] select, "db" "Chooses a database.";
    "reset" 1 [NOSCRIPT LOADING STALE FAST NO_AUTH ALLOW_BUSY UNQUEUED UNWATCHES SUBSCRIBED] [] reset, "" "Makes the connection as new.";
    "quit" -1 [NOSCRIPT LOADING STALE FAST NO_AUTH ALLOW_BUSY UNQUEUED SUBSCRIBED] [] quit, "" "Closes the connection.";
};

const HELLO_NEEDS_AUTH: &str = "NOAUTH HELLO must be called with the client already authenticated, otherwise the HELLO \
    <proto> AUTH <user> <pass> option can be used to authenticate the client and select the RESP protocol version at the same time";

fn ping(call: &mut Call) -> Outcome {
    ensure(call.args.len() <= 1, call.arity_error())?;
    match call.args.next() {
        message if call.caller.is_subscriber() && !call.reply.is_resp3() => {
            call.reply.bulks([b"pong", message.unwrap_or_default()])
        }
        Some(message) => call.reply.bulk(message),
        None => call.reply.raw(b"+PONG\r\n"),
    }
    Ok(())
}

fn echo_message(call: &mut Call) -> Outcome {
    call.word().map(|message| call.reply.bulk(message))
}

fn log_in(call: &mut Call, user: &[u8], password: &[u8]) -> Outcome {
    // Comparing digests hides the password's length as well.
    let digest = |text: &[u8]| sha1_smol::Sha1::from(text).digest().bytes();
    let required = &call.caller.config.requirepass;
    if user != b"default"
        || !(required.is_empty() || bool::from(digest(required).ct_eq(&digest(password))))
    {
        call.caller.tally.add(Total::FailedAuthentications, 1);
        return Err(CommandError::Coded(
            "WRONGPASS invalid username-password pair or user is disabled.",
        ));
    }
    call.caller.is_authenticated = true;
    Ok(())
}

fn auth(call: &mut Call) -> Outcome {
    const NO_PASSWORD: &str = "AUTH <password> called without any password configured for the default user. Are you sure your configuration is correct?";
    let (first, second) = (call.word()?, call.args.next());
    call.end()?;
    ensure(
        second.is_some() || !call.caller.config.requirepass.is_empty(),
        NO_PASSWORD,
    )?;
    let (user, password) = second.map_or((&b"default"[..], first), |password| (first, password));
    log_in(call, user, password).map(|()| call.reply.ok())
}

fn hello(call: &mut Call) -> Outcome {
    let protocol = match call.args.next().map(parse_integer) {
        None => call.reply.protocol,
        Some(Some(2)) => Protocol::Resp2,
        Some(Some(3)) => Protocol::Resp3,
        Some(Some(_)) => return Err(CommandError::Coded("NOPROTO unsupported protocol version")),
        Some(None) => return Err("Protocol version is not an integer or out of range".into()),
    };
    let (mut credentials, mut name) = (None, None);
    while let Some(option) = call.args.next() {
        match (&*Keyword::new(option), call.args.len()) {
            (b"AUTH", 2..) => credentials = Some((call.word()?, call.word()?)),
            (b"SETNAME", 1..) => name = Some(checked_name("Client names", call.word()?)?),
            _ => return Err(format!("Syntax error in HELLO option '{}'", echo(option)).into()),
        }
    }
    credentials
        .map(|(user, password)| log_in(call, user, password))
        .transpose()?;
    ensure(
        !call.caller.needs_password(),
        CommandError::Coded(HELLO_NEEDS_AUTH),
    )?;
    let (reply, mut profile) = (&mut *call.reply, call.caller.client.profile.lock());
    (reply.protocol, profile.protocol) = (protocol, protocol);
    if let Some(name) = name {
        profile.name = name;
    }
    let role = if call.caller.config.replicaof.is_some() {
        "replica"
    } else {
        "master"
    };
    reply.map(7);
    ["server", "redis", "version", REDIS_VERSION, "proto"]
        .iter()
        .for_each(|word| reply.bulk(word));
    reply.integer(protocol as i64);
    reply.bulk("id");
    reply.integer(call.caller.client.id);
    ["mode", "standalone", "role", role, "modules"]
        .iter()
        .for_each(|word| reply.bulk(word));
    reply.array(0);
    Ok(())
}

fn select(call: &mut Call) -> Outcome {
    let number = call.word()?;
    call.db.ledger.db = call.database(number)?;
    call.reply.ok();
    Ok(())
}

fn reset(call: &mut Call) -> Outcome {
    let caller = &mut *call.caller;
    caller.unwatch(call.db);
    caller.stop_listening();
    caller.client.collect_mail(call.reply);
    (caller.transaction, caller.replies, caller.insists) = (None, Replies::On, true);
    caller.is_authenticated = caller.config.requirepass.is_empty();
    (
        call.db.ledger.db,
        call.db.ledger.no_touch,
        call.reply.protocol,
    ) = (0, false, Protocol::Resp2);
    let mut profile = caller.client.profile.lock();
    (profile.protocol, profile.role, profile.no_evict) = (Protocol::Resp2, Role::Normal, false);
    profile.name.clear();
    call.reply.status("RESET");
    Ok(())
}

fn quit(call: &mut Call) -> Outcome {
    call.caller.interrupt(Interruption::Close);
    call.reply.ok();
    Ok(())
}
