//! The real program, through real sockets.

mod access;
mod blocking;
mod caching;
mod cases;
mod cluster;
mod collections;
mod configuration;
mod durability;
mod failover;
mod files;
mod harness;
mod journal;
mod layers;
mod limits;
mod memory;
mod monitoring;
mod pipelines;
mod protocol;
mod replication;
mod scripts;
mod streams;
mod stretches;
mod threads;
mod transactions;
mod users;
mod waiting;
