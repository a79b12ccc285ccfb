//! `CLIENT`.

use std::sync::Arc;

use crate::clients::{ClientHandle, Role, Signal};
use crate::commands::container::{bare, help, misuse};
use crate::commands::deadline::timeout_in_milliseconds;
use crate::commands::prelude::*;
use crate::dispatch::client_state::Replies;
use crate::dispatch::interruption::Interruption;
use crate::text::parse_integer;

pub const ROWS: &[Row] = rows! {
    "client" -2 [] [] bare, "" "Manages connections.";
    "client|id" 2 [NOSCRIPT LOADING STALE] [] id, "" "Returns the connection's id.";
    "client|info" 2 [NOSCRIPT LOADING STALE] [] info, "" "Describes the connection.";
    "client|list" -2 [ADMIN NOSCRIPT LOADING STALE] [] list,
        "[TYPE <NORMAL | MASTER | REPLICA | PUBSUB>] [ID client-id [client-id ...]]" "Describes all connections.";
    "client|getname" 2 [NOSCRIPT LOADING STALE] [] getname, "" "Returns the connection's name.";
    "client|setname" 3 [NOSCRIPT LOADING STALE] [] setname, "name" "Names the connection.";
    "client|setinfo" 4 [NOSCRIPT LOADING STALE] [] setinfo, "<LIB-NAME libname | LIB-VER libver>" "Records the client library's name or version.";
    "client|kill" -3 [ADMIN NOSCRIPT LOADING STALE] [] kill,
        "<ip:port | [ID client-id] [TYPE <NORMAL | MASTER | REPLICA | PUBSUB>] [USER username] [ADDR ip:port] [LADDR ip:port] \
         [SKIPME <YES | NO>] [MAXAGE seconds]>"
        "Closes connections.";
    "client|unblock" -3 [ADMIN NOSCRIPT LOADING STALE] [] unblock, "client-id [TIMEOUT | ERROR]" "Ends a client's wait.";
    "client|reply" 3 [NOSCRIPT LOADING STALE] [] reply, "<ON | OFF | SKIP>" "Turns replies on or off.";
    "client|pause" -3 [ADMIN NOSCRIPT LOADING STALE LOCKS_ALL BARRIER] [] pause, "timeout [WRITE | ALL]" "Holds back commands for some milliseconds.";
    "client|unpause" 2 [ADMIN NOSCRIPT LOADING STALE] [] unpause, "" "Ends a pause.";
    "client|no-evict" 3 [ADMIN NOSCRIPT LOADING STALE] [] no_evict, "<ON | OFF>" "Exempts the connection from `maxmemory-clients`.";
    "client|no-touch" 3 [NOSCRIPT LOADING STALE] [] no_touch, "<ON | OFF>" "Keeps the connection's reads from counting as use of a key.";
    "client|help" 2 [LOADING STALE] [] help, "" "Lists the subcommands.";
};

/// A name that is safe to show in `CLIENT LIST`.
pub fn checked_name(what: &str, name: &[u8]) -> Outcome<String> {
    match name.iter().all(u8::is_ascii_graphic) {
        true => Ok(String::from_utf8_lossy(name).into()),
        false => {
            Err(format!("{what} cannot contain spaces, newlines or special characters.").into())
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Normal,
    Subscriber,
    Replica,
    Primary,
}

impl Class {
    fn parse(word: &[u8]) -> Outcome<Self> {
        match &*Keyword::new(word) {
            b"NORMAL" => Ok(Self::Normal),
            b"PUBSUB" => Ok(Self::Subscriber),
            b"REPLICA" | b"SLAVE" => Ok(Self::Replica),
            b"MASTER" => Ok(Self::Primary),
            _ => Err(format!("Unknown client type '{}'", echo(word)).into()),
        }
    }

    fn of(client: &ClientHandle) -> Self {
        let info = client.info.lock();
        match info.role {
            Role::Replica => Self::Replica,
            Role::Primary => Self::Primary,
            _ if info.is_subscriber() => Self::Subscriber,
            _ => Self::Normal,
        }
    }
}

fn describe(call: &mut Call, clients: &[Arc<ClientHandle>]) -> Outcome {
    let mut own = call.client.handle.info.lock();
    call.client.describe(call.keys.settings, &mut own);
    own.last_command = Some(call.command.name);
    drop(own);
    let text: String = clients
        .iter()
        .map(|client| client.describe(call.keys.now()) + "\n")
        .collect();
    call.reply.verbatim(*b"txt", text.as_bytes());
    Ok(())
}

fn id(call: &mut Call) -> Outcome {
    call.reply.integer(call.client.handle.id);
    Ok(())
}

fn info(call: &mut Call) -> Outcome {
    let own = [call.client.handle.clone()];
    describe(call, &own)
}

fn list(call: &mut Call) -> Outcome {
    let all = &call.client.node.clients;
    let clients = match (call.keyword().as_deref(), call.args.len()) {
        (None, _) => all.list(),
        (Some(b"TYPE"), 1) => {
            let class = Class::parse(call.word()?)?;
            all.list()
                .into_iter()
                .filter(|client| Class::of(client) == class)
                .collect()
        }
        (Some(b"ID"), 1..) => {
            let ids: Vec<i64> = call
                .args
                .map(parse_integer)
                .collect::<Option<_>>()
                .ok_or("Invalid client ID")?;
            ids.into_iter()
                .filter_map(|id| all.get(id.cast_unsigned()))
                .collect()
        }
        _ => return Err(CommandError::Syntax.into()),
    };
    describe(call, &clients)
}

fn getname(call: &mut Call) -> Outcome {
    call.reply
        .optional_bulk(Some(&call.client.handle.info.lock().name).filter(|name| !name.is_empty()));
    Ok(())
}

fn setname(call: &mut Call) -> Outcome {
    call.client.handle.info.lock().name = checked_name("Client names", call.word()?)?;
    call.reply.ok();
    Ok(())
}

fn setinfo(call: &mut Call) -> Outcome {
    let attribute = call.word()?;
    let value = call.word()?;
    let mut info = call.client.handle.info.lock();
    let field = match &*Keyword::new(attribute) {
        b"LIB-NAME" => &mut info.lib_name,
        b"LIB-VER" => &mut info.lib_version,
        _ => return Err(format!("Unrecognized option '{}'", echo(attribute)).into()),
    };
    *field = checked_name(&echo(attribute), value)?;
    call.reply.ok();
    Ok(())
}

fn kill(call: &mut Call) -> Outcome {
    let mut victims = call.client.node.clients.list();
    let now = call.keys.now();
    let is_old_form = call.args.len() == 1;
    let mut skips_caller = !is_old_form;
    while let Some(filter) = call.args.next() {
        let (keyword, word) = if is_old_form {
            (Keyword::new(b"ADDR"), filter)
        } else {
            (Keyword::new(filter), call.word()?)
        };
        match &*keyword {
            b"ADDR" => victims.retain(|client| client.socket.address.as_bytes() == word),
            b"LADDR" => victims.retain(|client| client.socket.local_address.as_bytes() == word),
            b"ID" => {
                let id = parse_integer(word)
                    .filter(|&id| id > 0)
                    .ok_or("client-id should be greater than 0")?;
                victims.retain(|client| client.id == id.cast_unsigned());
            }
            b"TYPE" => Class::parse(word)
                .map(|class| victims.retain(|client| Class::of(client) == class))?,
            b"USER" => {
                ensure(
                    call.client.node.users.find(word).is_some(),
                    format!("No such user '{}'", echo(word)),
                )?;
                victims.retain(|client| client.info.lock().user_name() == word);
            }
            b"MAXAGE" => {
                let age = parse_integer(word).ok_or("maxage is not an integer or out of range")?;
                ensure(age > 0, "maxage should be greater than 0")?;
                victims.retain(|client| (now - client.created) / 1000 >= age);
            }
            b"SKIPME" if word.eq_ignore_ascii_case(b"yes") => skips_caller = true,
            b"SKIPME" if word.eq_ignore_ascii_case(b"no") => skips_caller = false,
            _ => return Err(CommandError::Syntax.into()),
        }
    }
    victims.retain(|client| !skips_caller || client.id != call.client.handle.id);
    ensure(!is_old_form || !victims.is_empty(), "No such client")?;
    for victim in &victims {
        if victim.id == call.client.handle.id {
            call.client.interrupt(Interruption::Close)
        } else {
            victim.signal(Signal::KILL)
        }
    }
    if is_old_form {
        call.reply.ok()
    } else {
        call.reply.integer(victims.len())
    }
    Ok(())
}

fn unblock(call: &mut Call) -> Outcome {
    ensure(call.args.len() <= 2, misuse(call))?;
    let signal = match call.args.get(1).map(Keyword::new).as_deref() {
        None | Some(b"TIMEOUT") => Signal::UNBLOCK_AS_TIMEOUT,
        Some(b"ERROR") => Signal::UNBLOCK_WITH_ERROR,
        Some(_) => return Err("CLIENT UNBLOCK reason should be TIMEOUT or ERROR".into()),
    };
    let client = call
        .client
        .node
        .clients
        .get(call.integer()?.cast_unsigned());
    let blocked = client.filter(|client| std::mem::take(&mut client.info.lock().is_blocked));
    call.reply.integer(blocked.is_some());
    if let Some(client) = blocked {
        client.signal(signal);
    }
    Ok(())
}

fn reply(call: &mut Call) -> Outcome {
    call.client.replies = match call.keyword().as_deref() {
        Some(b"ON") => Replies::On,
        Some(b"SKIP") if call.client.replies != Replies::Off => Replies::SkipNext,
        Some(b"OFF" | b"SKIP") => Replies::Off,
        _ => return Err(CommandError::Syntax.into()),
    };
    // A transaction's reply has a place for each command.
    if call.client.replies == Replies::On || !call.client.may_block() {
        call.client.force_reply = true;
        call.reply.ok();
    }
    Ok(())
}

fn pause(call: &mut Call) -> Outcome {
    ensure(call.args.len() <= 2, misuse(call))?;
    let all = match call.args.get(1).map(Keyword::new).as_deref() {
        None | Some(b"ALL") => true,
        Some(b"WRITE") => false,
        Some(_) => return Err("CLIENT PAUSE mode must be WRITE or ALL".into()),
    };
    let milliseconds =
        timeout_in_milliseconds(call)?.map_or(0, |timeout| timeout.as_millis() as i64);
    call.client.node.pause(call.keys.now() + milliseconds, all);
    call.reply.ok();
    Ok(())
}

fn unpause(call: &mut Call) -> Outcome {
    call.client.node.unpause();
    call.reply.ok();
    Ok(())
}

fn switch(call: &mut Call) -> Outcome<bool> {
    let is_on = call.accept("ON");
    ensure(is_on || call.accept("OFF"), CommandError::Syntax)?;
    call.reply.ok();
    Ok(is_on)
}

fn no_evict(call: &mut Call) -> Outcome {
    switch(call).map(|is_on| call.client.handle.info.lock().no_evict = is_on)
}

fn no_touch(call: &mut Call) -> Outcome {
    switch(call).map(|is_on| call.keys.settings.no_touch = is_on)
}
