//! `ACL`. A change of users takes every lock, so no command that is running outlasts its rights.

use crate::acl::{DEFAULT_USER, Selector};
use crate::commands::container::{bare, help, misuse};
use crate::commands::prelude::*;
use crate::config::replace_file;
use crate::dispatch::interruption::Interruption;
use crate::dispatch::permission::refusal;

pub const FAMILY: Family = Family {
    group: Group::new("Users", "server", Categories::empty()),
    rows: &[ROWS],
};

const ROWS: &[Row] = rows! {
    "acl" -2 [] [] bare, "" "Manages users.";
    "acl|setuser" -3 [ADMIN NOSCRIPT LOADING STALE LOCKS_ALL] [] setuser, "username [rule ...]" "Creates or changes a user.";
    "acl|deluser" -3 [ADMIN NOSCRIPT LOADING STALE LOCKS_ALL] [] deluser, "username [username ...]" "Deletes users, and closes their connections.";
    "acl|getuser" 3 [ADMIN NOSCRIPT LOADING STALE] [] getuser, "username" "Returns a user's rights.";
    "acl|list" 2 [ADMIN NOSCRIPT LOADING STALE] [] list, "" "Returns every user as a line of rules.";
    "acl|users" 2 [ADMIN NOSCRIPT LOADING STALE] [] users, "" "Lists the users' names.";
    "acl|whoami" 2 [NOSCRIPT LOADING STALE] [] whoami, "" "Returns the connection's user.";
    "acl|cat" -2 [NOSCRIPT LOADING STALE] [] cat, "[category]" "Lists the categories, or the commands of one.";
    "acl|dryrun" -4 [ADMIN NOSCRIPT LOADING STALE] [] dryrun, "username command [arg ...]" "Says whether a user may send a request.";
    "acl|genpass" -2 [NOSCRIPT LOADING STALE] [] genpass, "[bits]" "Returns a random password.";
    "acl|log" -2 [ADMIN NOSCRIPT LOADING STALE] [] log, "[count | RESET]" "Returns or forgets the latest refusals.";
    "acl|load" 2 [ADMIN NOSCRIPT LOADING STALE LOCKS_ALL] [] load, "" "Replaces all users with those of `aclfile`.";
    "acl|save" 2 [ADMIN NOSCRIPT LOADING STALE] [] save, "" "Writes all users to `aclfile`.";
    "acl|help" 2 [LOADING STALE] [] help, "" "Lists the subcommands.";
};

const NO_FILE: &str = "This Redis instance is not configured to use an ACL file. You may want to specify users via the ACL \
    SETUSER command and then issue a CONFIG REWRITE (assuming you have a Redis configuration file set) in order to store \
    users in the Redis configuration.";
const MOST_PASSWORD_BITS: i64 = 4096;
const LOG_ENTRIES: i64 = 10;

/// The caller still gets its reply, even if it has removed itself.
fn enforce(call: &mut Call) {
    if call.client.node.enforce_users(&call.client.handle) {
        call.client.interrupt(Interruption::Close);
    }
}

fn setuser(call: &mut Call) -> Outcome {
    let name = call.word()?;
    call.client
        .node
        .users
        .set(name, call.args, &call.client.config)
        .map_err(|error| error.to_string())?;
    enforce(call);
    call.reply.ok();
    Ok(())
}

fn deluser(call: &mut Call) -> Outcome {
    ensure(
        !call.args.into_iter().any(|name| name == DEFAULT_USER),
        "The 'default' user cannot be removed",
    )?;
    let mut deleted = 0;
    for name in call.args {
        deleted += usize::from(call.client.node.users.delete(name));
    }
    enforce(call);
    call.reply.integer(deleted);
    Ok(())
}

fn write_selector(reply: &mut Reply, selector: &Selector) {
    reply.text_field("commands", selector.commands.describe().join(&b' '));
    reply.text_field("keys", selector.key_rules().join(&b' '));
    reply.text_field("channels", selector.channel_rules().join(&b' '));
}

fn getuser(call: &mut Call) -> Outcome {
    let Some(user) = call.client.node.users.find(call.word()?) else {
        call.reply.null();
        return Ok(());
    };
    let reply = &mut *call.reply;
    reply.map(6);
    reply.bulk("flags");
    reply.set(user.flags().len());
    for flag in user.flags() {
        reply.bulk(flag);
    }
    reply.bulk("passwords");
    reply.bulks(user.password_digits());
    write_selector(reply, &user.selectors[0]);
    reply.bulk("selectors");
    reply.array(user.selectors.len() - 1);
    for selector in &user.selectors[1..] {
        reply.map(3);
        write_selector(reply, selector);
    }
    Ok(())
}

fn list(call: &mut Call) -> Outcome {
    call.reply.bulks(
        call.client
            .node
            .users
            .list()
            .iter()
            .map(|user| user.describe()),
    );
    Ok(())
}

fn users(call: &mut Call) -> Outcome {
    call.reply
        .bulks(call.client.node.users.list().iter().map(|user| &user.name));
    Ok(())
}

fn whoami(call: &mut Call) -> Outcome {
    call.reply.bulk(&call.client.user.name);
    Ok(())
}

fn cat(call: &mut Call) -> Outcome {
    ensure(call.args.len() <= 1, misuse(call))?;
    let names: Vec<String> = match call.args.next() {
        None => Categories::all()
            .iter_names()
            .map(|(name, _)| name.to_lowercase())
            .collect(),
        Some(name) => {
            let category = Categories::named(name)
                .ok_or_else(|| format!("Unknown category '{}'", echo(name)))?;
            let commands = call
                .client
                .catalog
                .rows()
                .filter(|command| command.categories().contains(category));
            commands.map(|command| command.name.into()).collect()
        }
    };
    call.reply.bulks(names);
    Ok(())
}

fn dryrun(call: &mut Call) -> Outcome {
    let name = call.word()?;
    let user = call
        .client
        .node
        .users
        .find(name)
        .ok_or_else(|| format!("User '{}' not found", echo(name)))?;
    let request = call.args;
    let command = call.client.catalog.resolve(request).ok_or_else(|| {
        format!(
            "Command '{}' not found",
            echo(request.get(0).unwrap_or_default())
        )
    })?;
    ensure(
        command.takes(request.len()),
        CommandError::Arity(command.name),
    )?;
    match refusal(&user, command, request) {
        Some(refusal) => call.reply.bulk(refusal.message(&user, true)),
        None => call.reply.ok(),
    }
    Ok(())
}

fn genpass(call: &mut Call) -> Outcome {
    ensure(call.args.len() <= 1, misuse(call))?;
    let bits = call.args.next().map_or(Ok(256), integer)?;
    ensure(
        (1..=MOST_PASSWORD_BITS).contains(&bits),
        "ACL GENPASS argument must be the number of bits for the output password, a positive number up to 4096",
    )?;
    let digits = (bits as usize).div_ceil(4);
    let mut bytes = vec![0; digits.div_ceil(2)];
    getrandom::fill(&mut bytes)
        .map_err(|error| format!("The system has no random bytes to give: {error}"))?;
    call.reply.bulk(&hex::encode(bytes)[..digits]);
    Ok(())
}

fn log(call: &mut Call) -> Outcome {
    ensure(call.args.len() <= 1, misuse(call))?;
    let mut denials = call.client.node.denials.lock();
    if call.accept("RESET") {
        denials.entries.clear();
        call.reply.ok();
        return Ok(());
    }
    let count = call.args.next().map_or(Ok(LOG_ENTRIES), integer)?.max(0) as usize;
    let reply = &mut *call.reply;
    reply.array(denials.entries.len().min(count));
    for entry in denials.entries.iter().take(count) {
        reply.map(10);
        reply.integer_field("count", entry.count);
        reply.text_field("reason", entry.denial.reason.name());
        reply.text_field("context", entry.denial.context);
        reply.text_field("object", &entry.denial.object);
        reply.text_field("username", &entry.denial.user);
        reply.bulk("age-seconds");
        reply.double((call.keys.now() - entry.updated).max(0) as f64 / 1000.0);
        reply.text_field("client-info", &entry.client);
        reply.integer_field("entry-id", entry.id);
        reply.integer_field("timestamp-created", entry.created);
        reply.integer_field("timestamp-last-updated", entry.updated);
    }
    Ok(())
}

fn load(call: &mut Call) -> Outcome {
    ensure(call.client.config.has_acl_file(), NO_FILE)?;
    call.client.node.users.load_file(&call.client.config)?;
    enforce(call);
    call.reply.ok();
    Ok(())
}

fn save(call: &mut Call) -> Outcome {
    ensure(call.client.config.has_acl_file(), NO_FILE)?;
    let mut text = Vec::new();
    for user in call.client.node.users.list() {
        text.extend(user.describe());
        text.push(b'\n');
    }
    let path = &call.client.config.aclfile;
    call.keys
        .wait_on(|| replace_file(path, &text))
        .map_err(|error| format!("There was an error trying to save the ACLs: {error}"))?;
    call.reply.ok();
    Ok(())
}
