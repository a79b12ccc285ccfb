//! Publishing and subscribing.

use crate::commands::container::{bare, help, misuse};
use crate::commands::prelude::*;
use crate::dispatch::client_state::Nesting;
use crate::pubsub::Topic;
use crate::text::Pattern;

pub const FAMILY: Family = Family {
    group: Group::new("Publish and subscribe", "pubsub", Categories::PUBSUB),
    rows: &[ROWS],
};

const ROWS: &[Row] = rows! {
    "publish" 3 [PUBSUB LOADING STALE FAST MAY_WRITE] [] |call| publish(call, Topic::Channel),
        "channel message" "Sends a message to a channel.";
    "spublish" 3 [PUBSUB LOADING STALE FAST MAY_WRITE] [] |call| publish(call, Topic::ShardChannel),
        "shardchannel message" "Sends a message to a shard channel.";
    "subscribe" -2 [DENYOOM PUBSUB NOSCRIPT LOADING STALE SUBSCRIBED] [] |call| subscribe(call, Topic::Channel),
        "channel [channel ...]" "Listens to channels.";
    "psubscribe" -2 [DENYOOM PUBSUB NOSCRIPT LOADING STALE SUBSCRIBED] [] |call| subscribe(call, Topic::Pattern),
        "pattern [pattern ...]" "Listens to the channels that match patterns.";
    "ssubscribe" -2 [DENYOOM PUBSUB NOSCRIPT LOADING STALE SUBSCRIBED] [] |call| subscribe(call, Topic::ShardChannel),
        "shardchannel [shardchannel ...]" "Listens to shard channels.";
    "unsubscribe" -1 [PUBSUB NOSCRIPT LOADING STALE SUBSCRIBED] [] |call| unsubscribe(call, Topic::Channel),
        "[channel ...]" "Stops listening to some or all channels.";
    "punsubscribe" -1 [PUBSUB NOSCRIPT LOADING STALE SUBSCRIBED] [] |call| unsubscribe(call, Topic::Pattern),
        "[pattern ...]" "Stops listening to some or all patterns.";
    "sunsubscribe" -1 [PUBSUB NOSCRIPT LOADING STALE SUBSCRIBED] [] |call| unsubscribe(call, Topic::ShardChannel),
        "[shardchannel ...]" "Stops listening to some or all shard channels.";
    "pubsub" -2 [] [] bare, "" "Inspects subscriptions.";
    "pubsub|channels" -2 [PUBSUB LOADING STALE] [] |call| channels(call, Topic::Channel), "[pattern]" "Lists the channels that have listeners.";
    "pubsub|shardchannels" -2 [PUBSUB LOADING STALE] [] |call| channels(call, Topic::ShardChannel),
        "[pattern]" "Lists the shard channels that have listeners.";
    "pubsub|numsub" -2 [PUBSUB LOADING STALE] [] |call| numsub(call, Topic::Channel), "[channel ...]" "Counts each channel's listeners.";
    "pubsub|shardnumsub" -2 [PUBSUB LOADING STALE] [] |call| numsub(call, Topic::ShardChannel),
        "[shardchannel ...]" "Counts each shard channel's listeners.";
    "pubsub|numpat" 2 [PUBSUB LOADING STALE] [] numpat, "" "Counts the patterns that have listeners.";
    "pubsub|help" 2 [LOADING STALE] [] help, "" "Lists the subcommands.";
};

fn publish(call: &mut Call, topic: Topic) -> Outcome {
    let channel = call.word()?;
    let message = call.word()?;
    let db = call.keys.settings.db_index;
    let node = call.client.node;
    let config = &call.client.config;
    // Events from earlier in the same transaction come first.
    node.publish_notices(call.keys, config);
    call.reply.integer(node.channels.publish(
        topic,
        channel,
        message,
        config.client_output_buffer_limit.pubsub.hard,
    ));
    if let Some(effects) = call.keys.effects() {
        effects.message(
            db,
            [call.command.name.as_bytes(), channel, message].into_iter(),
        );
    }
    Ok(())
}

fn confirm(call: &mut Call, topic: Topic, name: Option<&[u8]>) {
    let [channels, patterns, shard_channels] = call
        .client
        .subscriptions
        .each_ref()
        .map(|names| names.len());
    call.client.force_reply = true;
    call.reply.push(3);
    call.reply.bulk(call.command.name);
    call.reply.optional_bulk(name);
    call.reply.integer(if topic == Topic::ShardChannel {
        shard_channels
    } else {
        channels + patterns
    });
}

fn subscribe(call: &mut Call, topic: Topic) -> Outcome {
    ensure(
        topic != Topic::ShardChannel || call.client.may_block(),
        "SSUBSCRIBE isn't allowed for a DENY BLOCKING client",
    )?;
    for name in call.args {
        call.client.subscribe(topic, name);
        confirm(call, topic, Some(name));
    }
    Ok(())
}

fn unsubscribe(call: &mut Call, topic: Topic) -> Outcome {
    let own = &call.client.subscriptions[topic as usize];
    let names: Vec<_> = if call.args.is_empty() {
        own.iter().cloned().collect()
    } else {
        call.args.map(Vec::from).collect()
    };
    for name in &names {
        call.client.unsubscribe(topic, name);
        // No message may follow the confirmation.
        if call.client.nesting == Nesting::None {
            call.client.handle.collect_mail(call.reply);
        }
        confirm(call, topic, Some(name));
    }
    if names.is_empty() {
        confirm(call, topic, None);
    }
    Ok(())
}

fn channels(call: &mut Call, topic: Topic) -> Outcome {
    ensure(call.args.len() <= 1, misuse(call))?;
    let pattern = Pattern::new(call.args.next().unwrap_or(b"*"));
    let mut names = Vec::new();
    for name in call.client.node.channels.names(topic) {
        if pattern.matches(&name)? {
            names.push(name);
        }
    }
    call.reply.bulks(names);
    Ok(())
}

fn numsub(call: &mut Call, topic: Topic) -> Outcome {
    call.reply.array(2 * call.args.len());
    for name in call.args {
        call.reply.bulk(name);
        call.reply
            .integer(call.client.node.channels.subscribers(topic, name));
    }
    Ok(())
}

fn numpat(call: &mut Call) -> Outcome {
    call.reply
        .integer(call.client.node.channels.count(Topic::Pattern));
    Ok(())
}
