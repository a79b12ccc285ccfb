//! `MIGRATE`. It holds its own keys while it waits for the other server, and no others.

use std::io;
use std::ops::Range;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::time::timeout;

use crate::commands::prelude::*;
use crate::config::{Config, Endpoint};
use crate::rdb;
use crate::resp::encode_command;
use crate::transport::{self, Stream};
use crate::types::Value;

pub const ROWS: &[Row] = rows! {
    "migrate" -6 [WRITE DANGEROUS] [found(find_keys, TAKE.rights)] migrate,
        "host port key destination-db timeout [COPY] [REPLACE] [AUTH password | AUTH2 username password] [KEYS key [key ...]]"
        "Moves keys to another server.";
};

const FIRST_OPTION: usize = 6;
const DEFAULT_TIMEOUT: u64 = 1000;
const MAX_REPLY: u64 = 4096;
/// The replies to this many requests fit any socket's buffer, so neither side waits for the other.
const PIPELINE: usize = 64;

fn find_keys(request: Args) -> Range<usize> {
    let mut position = FIRST_OPTION;
    while let Some(word) = request.get(position) {
        position += match &*Keyword::new(word) {
            b"AUTH" => 2,
            b"AUTH2" => 3,
            b"KEYS" => return position + 1..request.len(),
            _ => 1,
        };
    }
    3..4
}

struct Transfer<'a> {
    target: Endpoint,
    db: i64,
    patience: Duration,
    credentials: Vec<&'a [u8]>,
    may_replace: bool,
    /// Each with its milliseconds to live, or 0.
    keys: Vec<(&'a [u8], Value, i64)>,
}

fn io_error(doing: &str) -> Failure {
    CommandError::CodedWorded(format!("IOERR error or timeout {doing}")).into()
}

struct Target {
    stream: BufReader<Stream>,
    patience: Duration,
}

impl Target {
    async fn send(&mut self, words: &[&[u8]]) -> Outcome {
        let mut bytes = Vec::new();
        encode_command(&mut bytes, words);
        let mut rest = &bytes[..];
        let outcome: io::Result<()> = async {
            while !rest.is_empty() {
                timeout(self.patience, self.stream.write_buf(&mut rest)).await??;
            }
            timeout(self.patience, self.stream.flush()).await?
        }
        .await;
        outcome.map_err(|_| io_error("writing to target instance"))
    }

    /// The outer error is the connection's, and the inner one is the other server's.
    async fn answer(&mut self) -> Outcome<Outcome> {
        let mut line = Vec::new();
        let mut limited = (&mut self.stream).take(MAX_REPLY);
        _ = timeout(self.patience, limited.read_until(b'\n', &mut line)).await;
        match line.strip_suffix(b"\r\n") {
            Some([b'+', ..]) => Ok(Ok(())),
            Some([b'-', text @ ..]) => Ok(Err(format!(
                "Target instance replied with error: {}",
                String::from_utf8_lossy(text)
            )
            .into())),
            _ => Err(io_error("reading to target instance")),
        }
    }
}

impl<'a> Transfer<'a> {
    /// Adds to `stored` the keys that the other server has taken.
    async fn run(&self, config: &Config, stored: &mut Vec<&'a [u8]>) -> Outcome {
        let connect = transport::connect(config, &self.target, config.tls_cluster, |_| Ok(()));
        let Ok(Ok((stream, ()))) = timeout(self.patience, connect).await else {
            return Err(io_error("connecting to the client"));
        };
        let mut target = Target {
            stream: BufReader::new(stream),
            patience: self.patience,
        };
        if !self.credentials.is_empty() {
            target
                .send(&[&[&b"AUTH"[..]], &self.credentials[..]].concat())
                .await?;
            target.answer().await??;
        }
        target
            .send(&[b"SELECT", self.db.to_string().as_bytes()])
            .await?;
        target.answer().await??;
        let mut outcome = Ok(());
        for batch in self.keys.chunks(PIPELINE) {
            for (name, value, ttl) in batch {
                let ttl = ttl.to_string();
                let payload = rdb::dump(value.view());
                let words = [b"RESTORE", *name, ttl.as_bytes(), &payload, b"REPLACE"];
                target
                    .send(&words[..4 + usize::from(self.may_replace)])
                    .await?;
            }
            for (name, ..) in batch {
                match target.answer().await? {
                    Ok(()) => stored.push(name),
                    refusal => outcome = outcome.and(refusal),
                }
            }
        }
        outcome
    }
}

fn migrate(call: &mut Call) -> Outcome {
    let request = call.request;
    let mut is_copy = false;
    let mut may_replace = false;
    let mut credentials = Vec::new();
    call.args = request.after(FIRST_OPTION);
    while let Some(keyword) = call.keyword() {
        match &*keyword {
            b"COPY" => is_copy = true,
            b"REPLACE" => may_replace = true,
            b"AUTH" => credentials = vec![call.word()?],
            b"AUTH2" => credentials = vec![call.word()?, call.word()?],
            b"KEYS" => {
                ensure(
                    request.get(3) == Some(b""),
                    "When using MIGRATE KEYS option, the key argument must be set to the empty string",
                )?;
                break;
            }
            _ => return Err(CommandError::Syntax.into()),
        }
    }
    let [host, port, db, milliseconds] =
        [1, 2, 4, 5].map(|position| request.get(position).unwrap_or_default());
    let milliseconds = integer(milliseconds)?;
    let db = integer(db)?;
    let now = call.keys.now();
    let mut keys = Vec::new();
    for name in call.command.keys[0].of(request) {
        if let Some(item) = call.keys.lookup(Key::new(name)) {
            keys.push((
                name,
                item.to_value(),
                item.deadline()
                    .map_or(0, |deadline| (deadline - now).max(1)),
            ));
        }
    }
    if keys.is_empty() {
        call.reply.status("NOKEY");
        return Ok(());
    }
    let transfer = Transfer {
        target: Endpoint::new(host, port).map_err(|_| io_error("connecting to the client"))?,
        db,
        patience: Duration::from_millis(if milliseconds > 0 {
            milliseconds.cast_unsigned()
        } else {
            DEFAULT_TIMEOUT
        }),
        credentials,
        may_replace,
        keys,
    };
    let mut stored = Vec::new();
    let config = &call.client.config;
    // A runtime of its own, since the server's threads may all be waiting for these keys.
    let outcome = call.keys.wait_on(|| {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .map_err(|_| io_error("connecting to the client"))?;
        let outcome = runtime.block_on(transfer.run(config, &mut stored));
        runtime.shutdown_background();
        outcome
    });
    if !is_copy {
        for name in stored {
            if call.keys.delete(Key::new(name)) {
                call.journal([b"DEL", name]);
            }
        }
    }
    outcome?;
    call.reply.ok();
    Ok(())
}
