//! `DEBUG`, for the test suites of applications and client libraries.

use std::error::Error;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::task::block_in_place;

use crate::commands::container::misuse;
use crate::commands::prelude::*;
use crate::persist::{ImageOptions, read_image, write_image};
use crate::rdb::Reader;

pub const ROWS: &[Row] = rows! {
    "debug" -2 [ADMIN NOSCRIPT LOADING STALE LOCKS_ALL BARRIER] [] debug,
        "<SLEEP duration | SET-ACTIVE-EXPIRE flag | RELOAD | PANIC>"
        "Holds every key for some seconds, switches expiry in the background, passes all data through a snapshot, \
        or fails as a bug would. Needs `enable-debug-command`.";
};

const DEBUG_IS_OFF: &str = "DEBUG command not allowed. If the enable-debug-command option is set to \"local\", you can run it \
    from a local connection, otherwise you need to set this option in the configuration file, and then restart the server.";

fn debug(call: &mut Call) -> Outcome {
    ensure(
        call.client
            .is_allowed(call.client.config.enable_debug_command),
        DEBUG_IS_OFF,
    )?;
    match (call.keyword().as_deref(), call.args.len()) {
        (Some(b"PANIC"), 0) => panic!("DEBUG PANIC"),
        (Some(b"SLEEP"), 1) => {
            let duration = Duration::try_from_secs_f64(double(call.word()?)?)
                .map_err(|_| CommandError::NotFloat)?;
            block_in_place(|| std::thread::sleep(duration));
        }
        (Some(b"SET-ACTIVE-EXPIRE"), 1) => {
            let is_on = call.integer()? != 0;
            call.client.node.expires_actively.store(is_on, Relaxed);
        }
        (Some(b"RELOAD"), 0) => block_in_place(|| reload(call))
            .map_err(|error| format!("Error trying to load the RDB dump: {error}"))?,
        _ => return Err(misuse(call)),
    }
    call.reply.ok();
    Ok(())
}

/// The snapshot stays in memory, and the data is replaced only once that has been read.
fn reload(call: &mut Call) -> Result<(), Box<dyn Error>> {
    let config = call.client.config.clone();
    let mut bytes = Vec::new();
    let options = ImageOptions::new(config.snapshot_format, &config);
    write_image(&mut bytes, call.keys.snapshot(), &options)?;
    let image = read_image(&mut Reader::open(&bytes[..])?, &config, None)?;
    call.keys.install(image.dataset);
    Ok(())
}
