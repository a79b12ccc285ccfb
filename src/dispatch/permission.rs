//! Holding a request against a user's rights.

use std::sync::Arc;

use super::client_state::{ClientState, Nesting};
use super::error::{CommandError, Outcome};
use super::key_spec::Rights;
use super::spec::{Command, Flags};
use crate::acl::{Access, Denial, Reason, Selector, User};
use crate::clients::ClientHandle;
use crate::node::Node;
use crate::resp::Args;

pub struct Refusal<'a> {
    pub reason: Reason,
    /// The command, key or channel.
    object: &'a [u8],
    /// How many of the request's keys or channels passed before it.
    passed: usize,
}

impl Refusal<'_> {
    /// A client is not told which key or channel it was.
    pub fn message(&self, user: &User, is_detailed: bool) -> String {
        let name = String::from_utf8_lossy(&user.name);
        let object = String::from_utf8_lossy(self.object);
        let kind = self.reason.name();
        match self.reason {
            Reason::Command => {
                format!("User {name} has no permissions to run the '{object}' command")
            }
            _ if is_detailed => {
                format!("User {name} has no permissions to access the '{object}' {kind}")
            }
            _ => format!("No permissions to access a {kind}"),
        }
    }

    fn error(&self, user: &User) -> CommandError {
        CommandError::CodedWorded(format!("NOPERM {}", self.message(user, false)))
    }

    pub fn denial(&self, user: &User, context: &'static str) -> Denial {
        Denial {
            reason: self.reason,
            context,
            object: self.object.into(),
            user: user.name.clone(),
        }
    }
}

fn access_for(rights: Rights) -> Access {
    let mut access = Access::empty();
    access.set(Access::READ, rights.contains(Rights::ACCESS));
    access.set(
        Access::WRITE,
        rights.intersects(Rights::UPDATE | Rights::INSERT | Rights::DELETE),
    );
    access
}

/// The channels that a request sends or listens to, and whether they are patterns.
fn channels_of<'a>(command: &Command, request: Args<'a>) -> (Args<'a>, bool) {
    match command.name {
        "publish" | "spublish" => (request.after(1).first(1), false),
        "subscribe" | "ssubscribe" => (request.after(1), false),
        "psubscribe" => (request.after(1), true),
        _ => (Args::default(), false),
    }
}

fn check_selector<'a>(
    selector: &Selector,
    command: &Command,
    request: Args<'a>,
) -> Result<(), Refusal<'a>> {
    if !command.is(Flags::NO_AUTH) && !selector.commands.allows(command.id, request.get(1)) {
        return Err(Refusal {
            reason: Reason::Command,
            object: command.name.as_bytes(),
            passed: 0,
        });
    }
    let keys = command.keys.iter().flat_map(|keys| {
        let access = access_for(keys.rights_in(request));
        keys.of(request).map(move |name| (name, access))
    });
    for (passed, (name, access)) in keys.enumerate() {
        if !selector.allows_key(name, access) {
            return Err(Refusal {
                reason: Reason::Key,
                object: name,
                passed,
            });
        }
    }
    if command.is(Flags::PUBSUB) {
        let (channels, are_patterns) = channels_of(command, request);
        for (passed, name) in channels.enumerate() {
            if !selector.allows_channel(name, are_patterns) {
                return Err(Refusal {
                    reason: Reason::Channel,
                    object: name,
                    passed,
                });
            }
        }
    }
    Ok(())
}

/// Why the user may not send the request. That is what the selector that came nearest refused.
pub fn refusal<'a>(user: &User, command: &Command, request: Args<'a>) -> Option<Refusal<'a>> {
    let mut nearest: Option<Refusal> = None;
    for selector in &user.selectors {
        let refusal = check_selector(selector, command, request).err()?;
        if nearest
            .as_ref()
            .is_none_or(|other| (refusal.reason, refusal.passed) > (other.reason, other.passed))
        {
            nearest = Some(refusal);
        }
    }
    nearest
}

/// Whether the request may also read keys that it does not name.
pub fn may_read_any_key(user: &User, command: &Command, request: Args) -> bool {
    user.selectors.iter().any(|selector| {
        selector.reads_all_keys() && check_selector(selector, command, request).is_ok()
    })
}

/// Records a refusal, and words it for where the request came from.
#[inline]
pub fn permit(client: &ClientState, command: &Command, request: Args) -> Outcome {
    if !client.is_confined {
        return Ok(());
    }
    match refusal(&client.user, command, request) {
        Some(refusal) => Err(refuse(client, command, &refusal).into()),
        None => Ok(()),
    }
}

/// Asks again for a command that has been blocked, whose user may have changed since. Records a
/// refusal, and returns its error.
pub fn refuse_blocked(
    node: &Node,
    client: &ClientHandle,
    user: &Arc<User>,
    command: &Command,
    request: Args,
) -> Option<CommandError> {
    let user = node.users.current(user);
    let refusal = refusal(&user, command, request)?;
    let error = refusal.error(&user);
    node.deny(refusal.denial(&user, "toplevel"), client);
    Some(error)
}

#[cold]
fn refuse(client: &ClientState, command: &Command, refusal: &Refusal) -> CommandError {
    let mut info = client.handle.info.lock();
    info.last_command = Some(if client.nesting == Nesting::None {
        command.name
    } else {
        client.outer_command
    });
    drop(info);
    client.node.deny(
        refusal.denial(&client.user, client.denial_context()),
        &client.handle,
    );
    match client.nesting {
        Nesting::None => refusal.error(&client.user),
        Nesting::Script => format!(
            "ACL failure in script: {}",
            refusal.message(&client.user, false)
        )
        .into(),
        Nesting::Transaction => {
            let reason = match refusal.reason {
                Reason::Command => "no permission to execute the command or subcommand",
                Reason::Key => "no permission to touch the specified keys",
                _ => "no permission to access one of the channels used as arguments",
            };
            CommandError::CodedWorded(format!(
                "NOPERM ACLs rules changed between the moment the transaction was accumulated and the EXEC call. This \
                 command is no longer allowed for the following reason: {reason}"
            ))
        }
    }
}
