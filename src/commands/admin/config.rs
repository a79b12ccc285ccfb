//! `CONFIG`.

use std::collections::BTreeMap;

use crate::commands::container::{bare, help};
use crate::commands::prelude::*;
use crate::config::{Change, Config, Directive, replace_file, rewrite};
use crate::node::Condition;
use crate::text::Pattern;

pub const ROWS: &[Row] = rows! {
    "config" -2 [] [] bare, "" "Manages the configuration.";
    "config|get" -3 [ADMIN NOSCRIPT LOADING STALE] [] get, "pattern [pattern ...]" "Returns the directives that match.";
    "config|set" -4 [ADMIN NOSCRIPT LOADING STALE LOCKS_ALL] [] set,
        "directive value [directive value ...]" "Changes all the directives, or none.";
    "config|resetstat" 2 [ADMIN NOSCRIPT LOADING STALE LOCKS_ALL] [] resetstat, "" "Zeroes the statistics in INFO.";
    "config|rewrite" 2 [ADMIN NOSCRIPT LOADING STALE] [] rewrite_file, "" "Writes the current settings to the config file.";
    "config|help" 2 [LOADING STALE] [] help, "" "Lists the subcommands.";
};

fn get(call: &mut Call) -> Outcome {
    let config = call.client.node.config();
    let mut found = BTreeMap::new();
    for word in call.args {
        let lowered = word.to_ascii_lowercase();
        let pattern = Pattern::new(&lowered);
        for (name, directive) in Directive::starting_with(pattern.prefix()) {
            if pattern.matches(name.as_bytes())? {
                // A name that is asked for exactly comes back as it was spelled.
                let spelling = if lowered == name.as_bytes() {
                    word
                } else {
                    name.as_bytes()
                };
                found
                    .entry(name)
                    .or_insert_with(|| [spelling.to_vec(), directive.get(&config)]);
            }
        }
    }
    call.reply.map(found.len());
    found
        .values()
        .flatten()
        .for_each(|word| call.reply.bulk(word));
    Ok(())
}

fn failure(name: &[u8], reason: impl std::fmt::Display) -> Failure {
    format!(
        "CONFIG SET failed (possibly related to argument '{}') - {reason}",
        echo(name)
    )
    .into()
}

fn changed_config(call: &Call, old: &Config) -> Outcome<Config> {
    ensure(call.args.len().is_multiple_of(2), CommandError::Syntax)?;
    let mut directives: Vec<Directive> = Vec::new();
    for (name, _) in call.args.pairs() {
        let directive = Directive::find(name).ok_or_else(|| {
            format!(
                "Unknown option or number of arguments for CONFIG SET - '{}'",
                echo(name)
            )
        })?;
        match directive.change() {
            Change::AtStart => return Err(failure(name, "can't set immutable config")),
            Change::Protected if !call.client.is_allowed(old.enable_protected_configs) => {
                return Err(failure(name, "can't set protected config"));
            }
            _ if directives
                .iter()
                .any(|earlier| earlier.name() == directive.name()) =>
            {
                return Err(failure(name, "duplicate parameter"));
            }
            _ => directives.push(directive),
        }
    }
    let mut new = old.clone();
    for (directive, (name, value)) in directives.into_iter().zip(call.args.pairs()) {
        directive
            .set(&mut new, value)
            .map_err(|reason| failure(name, reason))?;
    }
    if new.dir != old.dir {
        new.canonicalize_dir()
            .map_err(|reason| failure(b"dir", reason))?;
        ensure(
            new.dir == old.dir || !old.appendonly,
            failure(b"dir", "turn appendonly off first"),
        )?;
    }
    let is_loading = call.client.conditions.contains(Condition::LOADING);
    ensure(
        new.appendonly == old.appendonly || !is_loading,
        failure(b"appendonly", "the data is still loading"),
    )?;
    Ok(new)
}

fn set(call: &mut Call) -> Outcome {
    let node = call.client.node;
    let persistence = &node.persistence;
    let old = node.config();
    let new = changed_config(call, &old)?;
    let named = |prefix: &str| {
        call.args
            .step_by(2)
            .find(|name| name.to_ascii_lowercase().starts_with(prefix.as_bytes()))
    };
    let tls_directive = named("tls-");
    let sets_password = named("requirepass").is_some();
    node.set_up_process(&new, Some(&old))
        .map_err(|reason| failure(b"oom-score-adj", reason))?;
    // Even the same file names are read again, which is how certificates are renewed.
    if let Some(name) = tls_directive
        && let Err(reason) = node.set_up_tls(&new)
    {
        _ = node.set_up_process(&old, Some(&new));
        return Err(failure(
            name,
            format_args!("Unable to update TLS configuration. {reason}"),
        ));
    }
    // Earlier events of the same transaction go out under the old settings.
    node.publish_notices(call.keys, &old);
    let new = node.reconfigure(|config| *config = new);
    if old.appendonly != new.appendonly {
        persistence.stop_log();
    }
    // The reply waits for the new log, so every write that follows it is safe. Inside a
    // transaction the log is left to start in the background.
    if new.appendonly
        && !old.appendonly
        && call.client.may_block()
        && let Some(task) = persistence.begin_rewrite(call.keys, &new)
        && let Err(reason) = call.keys.wait_on(|| task.run())
    {
        node.reconfigure(|config| {
            let primary = config.replicaof.take();
            *config = (*old).clone();
            config.replicaof = primary;
        });
        persistence.stop_log();
        _ = node.set_up_process(&old, Some(&new));
        if tls_directive.is_some() {
            _ = node.set_up_tls(&old);
        }
        return Err(failure(b"appendonly", reason));
    }
    if sets_password {
        node.users.require_password(&new.requirepass);
        node.enforce_users(&call.client.handle);
    }
    node.tracking.trim(
        new.tracking_table_max_keys as usize,
        new.client_output_buffer_limit.pubsub.hard,
    );
    call.reply.ok();
    Ok(())
}

fn resetstat(call: &mut Call) -> Outcome {
    call.client.node.stats.reset();
    call.keys.reset_counters();
    crate::memory::reset_reclaimed();
    call.reply.ok();
    Ok(())
}

fn rewrite_file(call: &mut Call) -> Outcome {
    let users = &call.client.node.users;
    let mut config = (*call.client.node.config()).clone();
    // At the next start it would win over `nopass`.
    if users.default_user().takes_any_password {
        config.requirepass.clear();
    }
    let user_lines = users.lines_for(&config);
    let path = config
        .file
        .as_ref()
        .ok_or("The server is running without a config file")?;
    call.keys
        .wait_on(|| replace_file(path, &rewrite(&std::fs::read(path)?, &config, &user_lines)))
        .map_err(|error| format!("Rewriting config file: {error}"))?;
    call.reply.ok();
    Ok(())
}
