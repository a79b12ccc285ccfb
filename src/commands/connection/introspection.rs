//! `COMMAND`: the table, as clients read it.

use smallvec::SmallVec;

use super::syntax;
use crate::commands::container::help;
use crate::commands::prelude::*;
use crate::text::{Pattern, parse_integer};

pub const ROWS: &[Row] = rows! {
    "command" -1 [LOADING STALE] [] info, "" "Describes every command.";
    "command|count" 2 [LOADING STALE] [] count, "" "Counts the commands.";
    "command|info" -2 [LOADING STALE] [] info, "[command-name ...]" "Returns commands' arity, flags and key positions.";
    "command|docs" -2 [LOADING STALE] [] docs, "[command-name ...]" "Returns commands' summaries and arguments.";
    "command|list" -2 [LOADING STALE] [] list, "[FILTERBY <MODULE module-name | ACLCAT category | PATTERN pattern>]" "Lists the commands' names.";
    "command|getkeys" -3 [LOADING STALE] [] |call| getkeys(call, false), "command [arg ...]" "Returns the keys in a request.";
    "command|getkeysandflags" -3 [LOADING STALE] [] |call| getkeys(call, true),
        "command [arg ...]" "Returns the keys in a request, and what it does with them.";
    "command|help" 2 [LOADING STALE] [] help, "" "Lists the subcommands.";
};

/// Writes the names of flags in lower case, each after a prefix. Redis has those of two letters, which
/// are rights to a key, in capitals.
fn write_names<'a>(reply: &mut Reply, prefix: &str, names: impl Iterator<Item = &'a str>) {
    let names: SmallVec<[_; 16]> = names.collect();
    reply.set(names.len());
    for name in names {
        let word = prefix.bytes().chain(name.bytes());
        reply.status_word(word.map(|letter| match name.len() {
            ..=2 => letter,
            _ => letter.to_ascii_lowercase(),
        }));
    }
}

fn category_names(command: &Command) -> impl Iterator<Item = &'static str> {
    command.categories().iter_names().map(|(name, _)| name)
}

fn write_rights(reply: &mut Reply, rights: Rights) {
    write_names(reply, "", rights.iter_names().map(|(name, _)| name));
}

/// The last of the keys, counted from the first or, if negative, from the end of the request.
fn last_key(keys: &Keys) -> Option<i64> {
    match keys.extent {
        Extent::Fixed(count) => Some(count as i64 - 1),
        Extent::AllBut(count) => Some(-1 - count as i64),
        Extent::Counted | Extent::Found(_) => None,
    }
}

/// The first key, last key and step, as clients from before key specifications expect them.
fn key_range(command: &Command) -> [i64; 3] {
    let mut range = [0; 3];
    for keys in command.keys {
        let (start, Some(last)) = (keys.start as i64, last_key(keys)) else {
            break;
        };
        if range[0] == 0 || range[1] + 1 == start {
            range = [
                if range[0] == 0 { start } else { range[0] },
                if last < 0 { last } else { start + last },
                keys.step as i64,
            ];
        }
    }
    range
}

fn write_rule(reply: &mut Reply, name: &str, kind: &str, fields: &[(&str, i64)]) {
    reply.bulk(name);
    reply.map(2);
    ["type", kind, "spec"]
        .iter()
        .for_each(|word| reply.bulk(word));
    reply.map(fields.len());
    for &(field, value) in fields {
        reply.bulk(field);
        reply.integer(value);
    }
}

fn write_info(reply: &mut Reply, command: &Command) {
    reply.array(10);
    reply.bulk(command.name);
    reply.integer(command.arity);
    let movable = command.keys.iter().any(Keys::is_movable);
    let flags = (command.flags & Flags::SHOWN).iter_names();
    let flags = flags.map(|(name, _)| name);
    write_names(reply, "", flags.chain(movable.then_some("movablekeys")));
    key_range(command)
        .into_iter()
        .for_each(|number| reply.integer(number));
    write_names(reply, "@", category_names(command));
    reply.set(0);
    reply.set(command.keys.len());
    for keys in command.keys {
        reply.map(3);
        reply.bulk("flags");
        write_rights(reply, keys.rights);
        if matches!(keys.extent, Extent::Found(_)) {
            write_rule(reply, "begin_search", "unknown", &[]);
            write_rule(reply, "find_keys", "unknown", &[]);
            continue;
        }
        write_rule(
            reply,
            "begin_search",
            "index",
            &[("index", keys.start as i64)],
        );
        let step = ("keystep", keys.step as i64);
        match last_key(keys) {
            Some(last) => write_rule(
                reply,
                "find_keys",
                "range",
                &[("lastkey", last), step, ("limit", 0)],
            ),
            None => write_rule(
                reply,
                "find_keys",
                "keynum",
                &[("keynumidx", 0), ("firstkey", 1), step],
            ),
        }
    }
    if command.subcommands.is_empty() {
        reply.set(0)
    } else {
        reply.array(command.subcommands.len())
    }
    command
        .subcommands
        .iter()
        .for_each(|subcommand| write_info(reply, subcommand));
}

fn write_docs<'a>(reply: &mut Reply, commands: impl Iterator<Item = &'a Command> + Clone) {
    reply.map(commands.clone().count());
    for command in commands {
        let arguments = syntax::parse(command.syntax);
        reply.bulk(command.name);
        reply.map(
            2 + usize::from(!arguments.is_empty()) + usize::from(!command.subcommands.is_empty()),
        );
        ["summary", command.summary, "group", command.group.name]
            .iter()
            .for_each(|word| reply.bulk(word));
        if !arguments.is_empty() {
            reply.bulk("arguments");
            syntax::write(reply, &arguments);
        }
        if !command.subcommands.is_empty() {
            reply.bulk("subcommands");
            write_docs(reply, command.subcommands.iter());
        }
    }
}

/// The rows that the arguments name, or all if there are none.
fn named(call: &Call) -> Vec<Option<&'static Command>> {
    let catalog = call.client.catalog;
    let find = |name: &[u8]| {
        if name.contains(&b'|') {
            catalog.row(name)
        } else {
            catalog.find(name)
        }
    };
    if call.args.is_empty() {
        catalog.enabled.iter().copied().map(Some).collect()
    } else {
        call.args.map(find).collect()
    }
}

fn count(call: &mut Call) -> Outcome {
    call.reply.integer(call.client.catalog.enabled.len());
    Ok(())
}

fn write_infos(reply: &mut Reply, commands: Vec<Option<&Command>>) {
    reply.array(commands.len());
    for command in commands {
        match command {
            Some(command) => write_info(reply, command),
            None => reply.null(),
        }
    }
}

fn info(call: &mut Call) -> Outcome {
    if !call.args.is_empty() {
        let commands = named(call);
        write_infos(call.reply, commands);
        return Ok(());
    }
    let kept = &call.client.catalog.descriptions[usize::from(call.reply.is_resp3())];
    let description = kept.get_or_init(|| {
        let mut reply = Reply::new(call.reply.protocol);
        write_infos(&mut reply, named(call));
        reply.into_bytes().into()
    });
    call.reply.raw_shared(description.clone());
    Ok(())
}

fn docs(call: &mut Call) -> Outcome {
    let commands = named(call);
    write_docs(call.reply, commands.iter().flatten().copied());
    Ok(())
}

fn list(call: &mut Call) -> Outcome {
    let enabled = call.client.catalog.enabled.iter().copied();
    let mut commands: Vec<_> = enabled
        .flat_map(|command| std::iter::once(command).chain(command.subcommands))
        .collect();
    if call.accept("FILTERBY") {
        let filter = call.keyword();
        let word = call.word()?.to_ascii_lowercase();
        match filter.as_deref() {
            Some(b"MODULE") => commands.clear(),
            Some(b"ACLCAT") => commands.retain(|command| {
                category_names(command).any(|name| word.eq_ignore_ascii_case(name.as_bytes()))
            }),
            Some(b"PATTERN") => commands
                .retain(|command| Pattern::new(&word).matches(command.name.as_bytes()) == Ok(true)),
            _ => return Err(CommandError::Syntax.into()),
        }
    }
    call.end()?;
    call.reply
        .bulks(commands.iter().map(|command| command.name));
    Ok(())
}

fn getkeys(call: &mut Call, with_flags: bool) -> Outcome {
    let request = call.args;
    let command = call
        .client
        .catalog
        .resolve(request)
        .ok_or("Invalid command specified")?;
    ensure(!command.keys.is_empty(), "The command has no key arguments")?;
    ensure(
        command.takes(request.len()),
        "Invalid number of arguments specified for command",
    )?;
    let is_whole = |keys: &Keys| {
        !matches!(keys.extent, Extent::Counted)
            || request.get(keys.start).and_then(parse_integer)
                == Some(keys.of(request).count() as i64)
    };
    let specs = if command.keys.iter().all(is_whole) {
        command.keys
    } else {
        &[]
    };
    let found: Vec<_> = specs
        .iter()
        .flat_map(|keys| keys.of(request).map(|name| (name, keys.rights_in(request))))
        .collect();
    ensure(
        !found.is_empty() || command.is(Flags::NO_MANDATORY_KEYS),
        "Invalid arguments specified for command",
    )?;
    call.reply.array(found.len());
    for (name, rights) in found {
        if with_flags {
            call.reply.array(2);
        }
        call.reply.bulk(name);
        if with_flags {
            write_rights(call.reply, rights);
        }
    }
    Ok(())
}
