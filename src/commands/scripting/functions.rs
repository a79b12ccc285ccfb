//! `FUNCTION`.

use std::sync::Arc;

use super::manage::kill;
use crate::codec::RdbError;
use crate::commands::container::{bare, help, misuse};
use crate::commands::prelude::*;
use crate::dispatch::client_state::Origin;
use crate::node::Condition;
use crate::rdb;
use crate::script::{Existing, Library, ScriptLimits};
use crate::text::Pattern;

pub const ROWS: &[Row] = rows! {
    "function" -2 [] [] bare, "" "Manages libraries of functions.";
    "function|load" -3 [WRITE DENYOOM NOSCRIPT LOCKS_ALL] [] load, "[REPLACE] function-code" "Loads a library, and returns its name.";
    "function|delete" 3 [WRITE NOSCRIPT LOCKS_ALL] [] delete, "library-name" "Removes a library.";
    "function|flush" -2 [WRITE NOSCRIPT LOCKS_ALL] [] flush, "[ASYNC | SYNC]" "Removes every library.";
    "function|list" -2 [NOSCRIPT] [] list, "[LIBRARYNAME pattern] [WITHCODE]" "Describes the libraries.";
    "function|dump" 2 [NOSCRIPT] [] dump, "" "Returns all libraries in Redis's serialised form.";
    "function|restore" -3 [WRITE DENYOOM NOSCRIPT LOCKS_ALL] [] restore,
        "serialized-value [FLUSH | APPEND | REPLACE]" "Loads the libraries from the reply of FUNCTION DUMP.";
    "function|stats" 2 [NOSCRIPT ALLOW_BUSY] [] stats, "" "Counts the functions, and names the one that is running.";
    "function|kill" 2 [NOSCRIPT ALLOW_BUSY] [] kill, "" "Stops a slow function that has not written.";
    "function|help" 2 [LOADING STALE] [] help, "" "Lists the subcommands.";
};

/// Changes the libraries, and stores their sources with the data.
fn change<R>(call: &mut Call, change: impl FnOnce(&mut Call) -> Outcome<R>) -> Outcome<R> {
    let node = call.client.node;
    if call.client.conditions.contains(Condition::LOADING) {
        // The log may go on from libraries in its image.
        node.load_stored_functions(call.keys)?;
    }
    let result = change(call)?;
    call.keys.set_libraries(node.scripts.functions.sources());
    Ok(result)
}

fn load_sources(call: &mut Call, sources: &[Arc<[u8]>], existing: Existing) -> Outcome<String> {
    change(call, |call| {
        let client = &call.client;
        let limits = ScriptLimits::of(&client.config);
        Ok(client.node.scripts.functions.load(
            sources,
            existing,
            limits,
            client.origin == Origin::Client,
        )?)
    })
}

fn load(call: &mut Call) -> Outcome {
    let mut existing = Existing::Kept;
    while call.args.len() > 1 {
        if !call.accept("REPLACE") {
            return Err(format!("Unknown option given: {}", echo(call.word()?)).into());
        }
        existing = Existing::Replaced;
    }
    let source = call.word()?.into();
    let name = load_sources(call, &[source], existing)?;
    call.reply.bulk(name);
    Ok(())
}

fn delete(call: &mut Call) -> Outcome {
    let name = String::from_utf8_lossy(call.word()?);
    change(call, |call| {
        ensure(
            call.client.node.scripts.functions.delete(&name),
            "Library not found",
        )
    })?;
    call.reply.ok();
    Ok(())
}

fn flush(call: &mut Call) -> Outcome {
    if call.args.len() > 1 {
        return Err(misuse(call));
    }
    ensure(
        call.args.is_empty() || call.accept("ASYNC") || call.accept("SYNC"),
        "FUNCTION FLUSH only supports SYNC|ASYNC option",
    )?;
    load_sources(call, &[], Existing::Flushed)?;
    call.reply.ok();
    Ok(())
}

fn write_library(reply: &mut Reply, library: &Library, with_code: bool) {
    reply.map(3 + usize::from(with_code));
    reply.text_field("library_name", &library.name);
    reply.text_field("engine", "LUA");
    reply.bulk("functions");
    reply.array(library.functions.len());
    for function in &library.functions {
        reply.map(3);
        reply.text_field("name", &function.name);
        reply.bulk("description");
        reply.optional_bulk(function.description.as_ref());
        reply.bulk("flags");
        let flags = function.flags.names();
        reply.set(flags.len());
        flags.into_iter().for_each(|flag| reply.status(flag));
    }
    if with_code {
        reply.text_field("library_code", &library.source);
    }
}

fn list(call: &mut Call) -> Outcome {
    let mut with_code = false;
    let mut pattern = None;
    while let Some(word) = call.args.next() {
        match &*Keyword::new(word) {
            b"WITHCODE" if !with_code => with_code = true,
            b"LIBRARYNAME" if pattern.is_none() => {
                pattern = Some(
                    call.args
                        .next()
                        .ok_or("library name argument was not given")?,
                )
            }
            _ => return Err(format!("Unknown argument {}", echo(word)).into()),
        }
    }
    let pattern = pattern.unwrap_or(b"*").to_ascii_lowercase();
    let pattern = Pattern::new(&pattern);
    let mut libraries = Vec::new();
    for library in call.client.node.scripts.functions.libraries() {
        if pattern.matches(library.name.to_ascii_lowercase().as_bytes())? {
            libraries.push(library);
        }
    }
    call.reply.array(libraries.len());
    for library in libraries {
        write_library(call.reply, &library, with_code);
    }
    Ok(())
}

fn dump(call: &mut Call) -> Outcome {
    let sources = call.client.node.scripts.functions.sources();
    call.reply.bulk(rdb::dump_libraries(sources.iter()));
    Ok(())
}

fn restore(call: &mut Call) -> Outcome {
    let payload = call.word()?;
    if call.args.len() > 1 {
        return Err(misuse(call));
    }
    let existing = match call.keyword().as_deref() {
        None | Some(b"APPEND") => Existing::Joined,
        Some(b"REPLACE") => Existing::Replaced,
        Some(b"FLUSH") => Existing::Flushed,
        Some(_) => {
            return Err(
                "Wrong restore policy given, value should be either FLUSH, APPEND or REPLACE."
                    .into(),
            );
        }
    };
    let sources = rdb::parse_libraries(payload).map_err(|error| match error {
        RdbError::Checksum | RdbError::Version(_) => "DUMP payload version or checksum are wrong",
        _ => "given type is not a function",
    })?;
    load_sources(call, &sources, existing)?;
    call.reply.ok();
    Ok(())
}

fn stats(call: &mut Call) -> Outcome {
    let scripts = &call.client.node.scripts;
    let running = scripts.functions.running();
    ensure(
        running.is_some() || !call.client.conditions.contains(Condition::SCRIPT_BUSY),
        CommandError::Busy("SCRIPT"),
    )?;
    let reply = &mut *call.reply;
    reply.map(2);
    reply.bulk("running_script");
    if let Some((request, elapsed)) = running {
        reply.map(3);
        let request = request.words();
        reply.text_field("name", request.args().get(1).unwrap_or_default());
        reply.bulk("command");
        reply.bulks(request.args());
        reply.integer_field("duration_ms", elapsed.as_millis());
    } else {
        reply.null();
    }
    let libraries = scripts.functions.libraries();
    reply.bulk("engines");
    reply.map(1);
    reply.bulk("LUA");
    reply.map(2);
    reply.integer_field("libraries_count", libraries.len());
    reply.integer_field(
        "functions_count",
        libraries
            .iter()
            .map(|library| library.functions.len())
            .sum::<usize>(),
    );
    Ok(())
}
