//! The servers of the cluster. A primary knows its replicas, and a replica its primary and itself.

use std::net::SocketAddr;

use super::ensure_enabled;
use crate::commands::prelude::*;
use crate::config::Endpoint;
use crate::peers::LinkPhase;
use crate::text::SLOTS;

pub const ROWS: &[Row] = rows! {
    "cluster|info" 2 [LOADING STALE] [] info, "" "Reports on the cluster.";
    "cluster|slots" 2 [LOADING STALE] [] slots, "" "Says which servers have the slots.";
    "cluster|shards" 2 [LOADING STALE] [] shards, "" "Describes the one shard.";
    "cluster|nodes" 2 [LOADING STALE] [] nodes, "" "Describes each server in a line.";
    "cluster|replicas" 3 [ADMIN LOADING STALE] [] replicas, "node-id" "Describes each replica in a line.";
    "cluster|slaves" 3 [ADMIN LOADING STALE] [] replicas, "node-id" "The same as CLUSTER REPLICAS.";
    "cluster|myid" 2 [LOADING STALE] [] myid, "" "Returns the server's id.";
    "cluster|myshardid" 2 [LOADING STALE] [] myshardid, "" "Returns the primary's id.";
    "cluster|links" 2 [LOADING STALE] [] links, "" "Returns no links, as there is no cluster bus.";
    "cluster|count-failure-reports" 3 [ADMIN LOADING STALE] [] count_failure_reports, "node-id" "Returns 0 for a known server.";
};

struct Member {
    id: String,
    endpoint: Endpoint,
    offset: u64,
    is_myself: bool,
}

impl Member {
    /// One that has not told its id gets one from its address.
    fn other(id: Option<String>, endpoint: Endpoint, offset: u64) -> Self {
        let from_address =
            || sha1_smol::Sha1::from(format!("{}:{}", endpoint.host, endpoint.port)).hexdigest();
        Self {
            id: id.unwrap_or_else(from_address),
            endpoint,
            offset,
            is_myself: false,
        }
    }

    fn line(&self, primary: &Self) -> String {
        let Self {
            id,
            endpoint: Endpoint { host, port },
            ..
        } = self;
        let myself = if self.is_myself { "myself," } else { "" };
        if *id == primary.id {
            format!(
                "{id} {host}:{port}@0 {myself}master - 0 0 0 connected 0-{}",
                SLOTS - 1
            )
        } else {
            format!(
                "{id} {host}:{port}@0 {myself}slave {} 0 0 0 connected",
                primary.id
            )
        }
    }
}

/// The address at which this client has reached the server, unless another is announced.
fn own_endpoint(call: &Call) -> Endpoint {
    let config = &call.client.config;
    let mut endpoint = match call
        .client
        .handle
        .socket
        .local_address
        .parse::<SocketAddr>()
    {
        Ok(address) => Endpoint {
            host: address.ip().to_canonical().to_string(),
            port: address.port(),
        },
        Err(_) => Endpoint {
            host: "127.0.0.1".into(),
            port: config.port as u16,
        },
    };
    if !config.cluster_announce_ip.0.is_empty() {
        endpoint.host.clone_from(&config.cluster_announce_ip.0);
    }
    let is_tls = u32::from(endpoint.port) == config.tls_port;
    if let port @ 1.. = if is_tls {
        config.cluster_announce_tls_port
    } else {
        config.cluster_announce_port
    } {
        endpoint.port = port as u16;
    }
    endpoint
}

/// The primary comes first.
fn members(call: &Call) -> Outcome<Vec<Member>> {
    ensure_enabled(call)?;
    let node = call.client.node;
    let offset = node.keyspace.journal.mark().stream;
    let mut members = Vec::new();
    if let Some(primary) = &call.client.config.replicaof {
        members.push(Member::other(
            node.peers.uplink.lock().node_id.clone(),
            primary.clone(),
            offset,
        ));
    }
    members.push(Member {
        id: node.run_id.clone(),
        endpoint: own_endpoint(call),
        offset,
        is_myself: true,
    });
    for replica in node.peers.replicas.lock().iter() {
        let progress = *replica.progress.lock();
        if progress.is_online && replica.port > 0 {
            members.push(Member::other(
                replica.node_id.clone(),
                replica.endpoint(),
                progress.applied,
            ));
        }
    }
    Ok(members)
}

fn info(call: &mut Call) -> Outcome {
    let known = members(call)?.len();
    let has_data = call.client.config.replicaof.is_none()
        || call.client.node.peers.uplink.lock().phase == LinkPhase::Connected;
    let state = if has_data { "ok" } else { "fail" };
    let text = format!(
        "cluster_state:{state}\r\ncluster_slots_assigned:{SLOTS}\r\ncluster_slots_ok:{SLOTS}\r\ncluster_slots_pfail:0\r\n\
         cluster_slots_fail:0\r\ncluster_known_nodes:{known}\r\ncluster_size:1\r\ncluster_current_epoch:0\r\n\
         cluster_my_epoch:0\r\ncluster_stats_messages_sent:0\r\ncluster_stats_messages_received:0\r\n"
    );
    call.reply.verbatim(*b"txt", text.as_bytes());
    Ok(())
}

fn slots(call: &mut Call) -> Outcome {
    let members = members(call)?;
    let reply = &mut *call.reply;
    reply.array(1);
    reply.array(2 + members.len());
    reply.integer(0);
    reply.integer(SLOTS - 1);
    for member in members {
        reply.array(4);
        reply.bulk(member.endpoint.host);
        reply.integer(member.endpoint.port);
        reply.bulk(member.id);
        reply.map(0);
    }
    Ok(())
}

fn shards(call: &mut Call) -> Outcome {
    let members = members(call)?;
    let reply = &mut *call.reply;
    reply.array(1);
    reply.map(2);
    reply.bulk("slots");
    reply.array(2);
    reply.integer(0);
    reply.integer(SLOTS - 1);
    reply.bulk("nodes");
    reply.array(members.len());
    for (position, member) in members.iter().enumerate() {
        reply.map(7);
        reply.text_field("id", &member.id);
        reply.integer_field("port", member.endpoint.port);
        reply.text_field("ip", &member.endpoint.host);
        reply.text_field("endpoint", &member.endpoint.host);
        reply.text_field("role", if position == 0 { "master" } else { "replica" });
        reply.integer_field("replication-offset", member.offset);
        reply.text_field("health", "online");
    }
    Ok(())
}

fn nodes(call: &mut Call) -> Outcome {
    let members = members(call)?;
    let text: String = members
        .iter()
        .map(|member| member.line(&members[0]) + "\n")
        .collect();
    call.reply.verbatim(*b"txt", text.as_bytes());
    Ok(())
}

fn position_of(members: &[Member], id: &[u8]) -> Outcome<usize> {
    members
        .iter()
        .position(|member| member.id.as_bytes() == id)
        .ok_or_else(|| format!("Unknown node {}", echo(id)).into())
}

fn replicas(call: &mut Call) -> Outcome {
    let members = members(call)?;
    ensure(
        position_of(&members, call.word()?)? == 0,
        "The specified node is not a master",
    )?;
    call.reply
        .bulks(members[1..].iter().map(|member| member.line(&members[0])));
    Ok(())
}

fn myid(call: &mut Call) -> Outcome {
    ensure_enabled(call)?;
    call.reply.bulk(&call.client.node.run_id);
    Ok(())
}

fn myshardid(call: &mut Call) -> Outcome {
    let members = members(call)?;
    call.reply.bulk(&members[0].id);
    Ok(())
}

fn links(call: &mut Call) -> Outcome {
    ensure_enabled(call)?;
    call.reply.array(0);
    Ok(())
}

fn count_failure_reports(call: &mut Call) -> Outcome {
    position_of(&members(call)?, call.word()?)?;
    call.reply.integer(0);
    Ok(())
}
