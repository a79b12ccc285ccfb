//! Opening, checking and ending a connection.

use crate::commands::prelude::*;

use crate::clients::Role;
use crate::commands::connection::checked_name;
use crate::dispatch::client_state::Replies;
use crate::dispatch::interruption::Interruption;
use crate::metrics::Total;
use crate::resp::{Protocol, REDIS_VERSION};
use crate::text::parse_integer;

pub const ROWS: &[Row] = rows! {
    "ping" -1 [FAST SUBSCRIBED] [] ping, "[message]" "Returns PONG, or the message.";
    "echo" 2 [LOADING STALE FAST] [] echo_message, "message" "Returns the message.";
    "hello" -1 [NOSCRIPT LOADING STALE FAST NO_AUTH ALLOW_BUSY] [] hello,
        "[protover [AUTH username password] [SETNAME clientname]]" "Chooses RESP2 or RESP3, and describes the server.";
    "auth" -2 [NOSCRIPT LOADING STALE FAST NO_AUTH ALLOW_BUSY] [] auth, "[username] password" "Gives the password of the user `default`.";
    "select" 2 [LOADING STALE FAST] [] select, "db" "Chooses a database.";
    "readonly" 1 [LOADING STALE FAST] [] cluster_only,
        "" "Fails, as on any Redis that is not in a cluster.";
    "readwrite" 1 [LOADING STALE FAST] [] cluster_only,
        "" "Fails, as on any Redis that is not in a cluster.";
    "reset" 1 [NOSCRIPT LOADING STALE FAST NO_AUTH ALLOW_BUSY UNQUEUED UNWATCHES SUBSCRIBED] [] reset, "" "Makes the connection as new.";
    "quit" -1 [NOSCRIPT LOADING STALE FAST NO_AUTH ALLOW_BUSY UNQUEUED SUBSCRIBED] [] quit, "" "Closes the connection.";
};

const HELLO_NEEDS_AUTH: &str = "NOAUTH HELLO must be called with the client already authenticated, otherwise the HELLO \
    <proto> AUTH <user> <pass> option can be used to authenticate the client and select the RESP protocol version at the same time";

fn ping(call: &mut Call) -> Outcome {
    ensure(call.args.len() <= 1, call.arity_error())?;
    match call.args.next() {
        message if call.client.is_subscriber() && !call.reply.is_resp3() => {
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
    if user != b"default" || !call.client.config.accepts_password(password) {
        call.client.stats.add(Total::FailedAuthentications, 1);
        return Err(CommandError::Coded(
            "WRONGPASS invalid username-password pair or user is disabled.",
        ));
    }
    call.client.is_authenticated = true;
    Ok(())
}

fn auth(call: &mut Call) -> Outcome {
    const NO_PASSWORD: &str = "AUTH <password> called without any password configured for the default user. Are you sure your configuration is correct?";
    let (first, second) = (call.word()?, call.args.next());
    call.end()?;
    ensure(
        second.is_some() || call.client.config.has_password(),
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
        !call.client.needs_password(),
        CommandError::Coded(HELLO_NEEDS_AUTH),
    )?;
    let (reply, mut info) = (&mut *call.reply, call.client.handle.info.lock());
    (reply.protocol, info.protocol) = (protocol, protocol);
    if let Some(name) = name {
        info.name = name;
    }
    let role = if call.client.config.replicaof.is_some() {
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
    reply.integer(call.client.handle.id);
    ["mode", "standalone", "role", role, "modules"]
        .iter()
        .for_each(|word| reply.bulk(word));
    reply.array(0);
    Ok(())
}

fn select(call: &mut Call) -> Outcome {
    let number = call.word()?;
    call.keys.settings.db_index = call.database(number)?;
    call.reply.ok();
    Ok(())
}

fn cluster_only(_: &mut Call) -> Outcome {
    Err("This instance has cluster support disabled".into())
}

fn reset(call: &mut Call) -> Outcome {
    let client = &mut *call.client;
    client.unwatch(call.keys);
    client.stop_listening();
    client.handle.collect_mail(call.reply);
    (client.transaction, client.replies, client.force_reply) = (None, Replies::On, true);
    client.is_authenticated = !client.config.has_password();
    (
        call.keys.settings.db_index,
        call.keys.settings.no_touch,
        call.reply.protocol,
    ) = (0, false, Protocol::Resp2);
    let mut info = client.handle.info.lock();
    (info.protocol, info.role, info.no_evict) = (Protocol::Resp2, Role::Normal, false);
    info.name.clear();
    call.reply.status("RESET");
    Ok(())
}

fn quit(call: &mut Call) -> Outcome {
    call.client.interrupt(Interruption::Close);
    call.reply.ok();
    Ok(())
}
