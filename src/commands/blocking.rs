//! What the commands that block have in common.

use std::sync::Arc;
use std::time::Duration;

use super::deadline;
use super::prelude::*;
use crate::acl::User;
use crate::clients::{ClientHandle, Signal};
use crate::dispatch::interruption::{Blocking, Interruption};
use crate::dispatch::permission::refuse_blocked;
use crate::keyspace::{Blocked, LockedKeys};
use crate::node::Node;
use crate::resp::OwnedArgs;
use crate::system::has_hung_up;
use crate::text::parse_double;

/// The keys of a command that ends in a timeout.
pub const BEFORE_TIMEOUT: Keys = Keys {
    extent: Extent::AllBut(1),
    ..TAKE
};

pub fn timeout_in_seconds(call: &Call, word: Option<&[u8]>) -> Outcome<Option<Duration>> {
    let seconds = word
        .and_then(parse_double)
        .ok_or("timeout is not a float or out of range")?;
    deadline::timeout(call, (seconds * 1000.0).ceil() as i64)
}

/// `numkeys key [key ...] <end> [COUNT count]`, where the end is one of two keywords.
pub fn parse_multiple_pop<'a, E: Copy>(
    call: &mut Call<'a, '_>,
    ends: [(&str, E); 2],
) -> Outcome<(Args<'a>, E, usize)> {
    let key_count = call.at_least(1, "numkeys should be greater than 0")?;
    let keys = call.args.first(key_count);
    call.args = call.args.after(key_count);
    let (_, end) = ends
        .into_iter()
        .find(|(keyword, _)| call.accept(keyword))
        .ok_or(CommandError::Syntax)?;
    let count = if call.accept("COUNT") {
        call.at_least(1, "count should be greater than 0")?
    } else {
        1
    };
    call.end()?;
    Ok((keys, end, count))
}

/// Acts on the first key that exists, which has to be a `T`, and says whether there was one.
pub fn serve_now<T: Typed>(call: &mut Call, names: Args, action: &impl Blocked) -> Outcome<bool> {
    call.is_journalled = true;
    for key in names.map(Key::new) {
        if let Some(item) = call.keys.peek(key) {
            T::of(item.value())?;
            action.serve(call.keys, key, call.reply);
            return Ok(true);
        }
    }
    Ok(false)
}

/// A blocked command whose user may lose the right to it meanwhile.
struct Permitted<B> {
    action: B,
    node: &'static Node,
    client: Arc<ClientHandle>,
    user: Arc<User>,
    command: &'static Command,
    request: Arc<OwnedArgs>,
}

impl<B: Blocked> Blocked for Permitted<B> {
    fn is_ready(&self, key: Key, value: Option<ValueRef>, now: i64) -> bool {
        self.action.is_ready(key, value, now)
    }

    fn depends_on_time(&self) -> bool {
        self.action.depends_on_time()
    }

    fn destination(&self) -> Option<&[u8]> {
        self.action.destination()
    }

    fn serve(&self, keys: &mut LockedKeys, key: Key, reply: &mut Reply) {
        match refuse_blocked(
            self.node,
            &self.client,
            &self.user,
            self.command,
            self.request.words().args(),
        ) {
            Some(error) => reply.error(error),
            None => self.action.serve(keys, key, reply),
        }
    }
}

/// Leaves the client waiting until one of the keys can serve it.
pub fn block(
    call: &mut Call,
    names: Args,
    action: impl Blocked + 'static,
    timeout: Option<Duration>,
) {
    let handle = call.client.handle.clone();
    let wake = handle.wake.clone();
    let request = Arc::new(OwnedArgs::from(call.request));
    let action = Permitted {
        action,
        node: call.client.node,
        client: handle.clone(),
        user: call.client.user.clone(),
        command: call.command,
        request: request.clone(),
    };
    let is_connected =
        move || !handle.has(Signal::KILL | Signal::UNBLOCK) && !has_hung_up(handle.socket.fd);
    let reply = Reply::new(call.reply.protocol);
    let waiter = call.keys.add_waiter(
        names.map(Vec::from).collect(),
        Box::new(action),
        reply,
        wake,
        Box::new(is_connected),
    );
    call.client.interrupt(Interruption::Block(Blocking {
        waiter,
        command: call.command,
        request,
        nanoseconds: 0,
        timeout,
    }));
}

/// A transaction or a script cannot wait, and gets what a timeout would give.
pub fn serve_or_block<T: Typed>(
    call: &mut Call,
    names: Args,
    action: impl Blocked + 'static,
    timeout: Option<Duration>,
) -> Outcome {
    if serve_now::<T>(call, names, &action)? {
        return Ok(());
    }
    if call.client.may_block() {
        block(call, names, action, timeout);
    } else {
        call.reply.null_array();
    }
    Ok(())
}
