//! `CONFIG`.

use crate::commands::prelude::*;
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;

use crate::commands::container::{bare, help};
use crate::config::{Change, Config, Directive, rewrite};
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
    let (config, mut found) = (call.client.node.config(), BTreeMap::new());
    for word in call.args {
        let lowered = word.to_ascii_lowercase();
        let pattern = Pattern::new(&lowered);
        for (name, directive) in Directive::all()
            .flat_map(|directive| directive.names().iter().map(move |name| (name, directive)))
        {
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

fn failure(name: &[u8], reason: impl std::fmt::Display) -> CommandError {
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
        if directive.name() == "requirepass" {
            new.user_passwords = None;
        }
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
    let (node, persistence) = (call.client.node, &call.client.node.persistence);
    let old = node.config();
    let new = changed_config(call, &old)?;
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
        return Err(failure(b"appendonly", reason));
    }
    call.reply.ok();
    Ok(())
}

fn resetstat(call: &mut Call) -> Outcome {
    call.client.node.stats.reset();
    call.keys.reset_counters();
    call.reply.ok();
    Ok(())
}

fn replace_file(path: &Path, config: &Config) -> io::Result<()> {
    let dir = path.parent().unwrap_or(path);
    let mut draft = tempfile::NamedTempFile::new_in(dir)?;
    draft.write_all(&rewrite(&std::fs::read(path)?, config))?;
    draft
        .as_file()
        .set_permissions(path.metadata()?.permissions())?;
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    std::fs::File::open(dir)?.sync_all()
}

fn rewrite_file(call: &mut Call) -> Outcome {
    let config = call.client.node.config();
    let path = config
        .file
        .as_ref()
        .ok_or("The server is running without a config file")?;
    call.keys
        .wait_on(|| replace_file(path, &config))
        .map_err(|error| format!("Rewriting config file: {error}"))?;
    call.reply.ok();
    Ok(())
}
