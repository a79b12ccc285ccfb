//! Opening, checking and ending a connection.

use crate::acl::{DEFAULT_USER, Denial, Reason};
use crate::clients::Role;
use crate::commands::cluster::ensure_enabled;
use crate::commands::connection::checked_name;
use crate::commands::prelude::*;
use crate::dispatch::client_state::Replies;
use crate::dispatch::interruption::Interruption;
use crate::resp::{Protocol, REDIS_VERSION};
use crate::text::parse_integer;

pub const ROWS: &[Row] = rows! {
    "ping" -1 [FAST SUBSCRIBED] [] ping, "[message]" "Returns PONG, or the message.";
    "echo" 2 [LOADING STALE FAST] [] echo_message, "message" "Returns the message.";
    "hello" -1 [NOSCRIPT LOADING STALE FAST NO_AUTH ALLOW_BUSY] [] hello,
        "[protover [AUTH username password] [SETNAME clientname]]" "Chooses RESP2 or RESP3, and describes the server.";
    "auth" -2 [NOSCRIPT LOADING STALE FAST NO_AUTH ALLOW_BUSY] [] auth, "[username] password" "Logs in.";
    "select" 2 [LOADING STALE FAST] [] select, "db" "Chooses a database.";
    "readonly" 1 [LOADING STALE FAST] [] |call| read_from_replica(call, true), "" "Lets a cluster client read from a replica.";
    "readwrite" 1 [LOADING STALE FAST] [] |call| read_from_replica(call, false), "" "Ends READONLY.";
    "asking" 1 [FAST] [] asking, "" "Has no effect, as no slot ever moves.";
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

fn log_in(call: &mut Call, name: &[u8], password: &[u8]) -> Outcome {
    let client = &mut *call.client;
    if let Some(user) = client.node.users.find(name)
        && user.accepts(password)
    {
        client.log_in(user);
        return Ok(());
    }
    let denial = Denial {
        reason: Reason::Auth,
        context: client.denial_context(),
        object: call.request.get(0).unwrap_or_default().into(),
        user: echo(name).as_bytes().into(),
    };
    client.handle.info.lock().last_command = Some(call.command.name);
    client.node.deny(denial, &client.handle);
    Err(CommandError::Coded("WRONGPASS invalid username-password pair or user is disabled.").into())
}

fn auth(call: &mut Call) -> Outcome {
    const NO_PASSWORD: &str = "AUTH <password> called without any password configured for the default user. Are you sure your configuration is correct?";
    let first = call.word()?;
    let second = call.args.next();
    call.end()?;
    match second {
        Some(password) => log_in(call, first, password)?,
        None if call.client.node.users.default_user().takes_any_password => {
            return Err(NO_PASSWORD.into());
        }
        None => log_in(call, DEFAULT_USER, first)?,
    }
    call.reply.ok();
    Ok(())
}

fn hello(call: &mut Call) -> Outcome {
    let protocol = match call.args.next().map(parse_integer) {
        None => call.reply.protocol,
        Some(Some(2)) => Protocol::Resp2,
        Some(Some(3)) => Protocol::Resp3,
        Some(Some(_)) => {
            return Err(CommandError::Coded("NOPROTO unsupported protocol version").into());
        }
        Some(None) => return Err("Protocol version is not an integer or out of range".into()),
    };
    let mut credentials = None;
    let mut name = None;
    while let Some(option) = call.args.next() {
        match (&*Keyword::new(option), call.args.len()) {
            (b"AUTH", 2..) => credentials = Some((call.word()?, call.word()?)),
            (b"SETNAME", 1..) => name = Some(checked_name("Client names", call.word()?)?),
            _ => return Err(format!("Syntax error in HELLO option '{}'", echo(option)).into()),
        }
    }
    if let Some((user, password)) = credentials {
        log_in(call, user, password)?;
    }
    ensure(
        !call.client.needs_password(),
        CommandError::Coded(HELLO_NEEDS_AUTH),
    )?;
    let reply = &mut *call.reply;
    let mut info = call.client.handle.info.lock();
    reply.protocol = protocol;
    info.protocol = protocol;
    if let Some(name) = name {
        info.name = name;
    }
    let role = if call.client.config.replicaof.is_some() {
        "replica"
    } else {
        "master"
    };
    reply.map(7);
    reply.text_field("server", "redis");
    reply.text_field("version", REDIS_VERSION);
    reply.integer_field("proto", protocol as i64);
    reply.integer_field("id", call.client.handle.id);
    reply.text_field("mode", call.client.config.mode());
    reply.text_field("role", role);
    reply.bulk("modules");
    reply.array(0);
    Ok(())
}

fn select(call: &mut Call) -> Outcome {
    let number = call.word()?;
    call.keys.settings.db_index = call.database(number)?;
    call.reply.ok();
    Ok(())
}

fn read_from_replica(call: &mut Call, reads: bool) -> Outcome {
    ensure_enabled(call)?;
    call.client.reads_from_replica = reads;
    call.reply.ok();
    Ok(())
}

fn asking(call: &mut Call) -> Outcome {
    ensure_enabled(call)?;
    call.reply.ok();
    Ok(())
}

fn reset(call: &mut Call) -> Outcome {
    let client = &mut *call.client;
    client.unwatch(call.keys);
    client.stop_listening();
    client.handle.collect_mail(call.reply);
    client.transaction = None;
    client.replies = Replies::On;
    client.force_reply = true;
    client.reads_from_replica = false;
    client.log_out();
    call.keys.settings.db_index = 0;
    call.keys.settings.no_touch = false;
    call.reply.protocol = Protocol::Resp2;
    let mut info = client.handle.info.lock();
    info.protocol = Protocol::Resp2;
    info.role = Role::Normal;
    info.no_evict = false;
    info.name.clear();
    call.reply.status("RESET");
    Ok(())
}

fn quit(call: &mut Call) -> Outcome {
    call.client.interrupt(Interruption::Close);
    call.reply.ok();
    Ok(())
}
