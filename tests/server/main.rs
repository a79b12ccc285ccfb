//! The real program, through real sockets.

mod access;
mod blocking;
mod cases;
mod collections;
mod configuration;
mod durability;
mod files;
mod harness;
mod journal;
mod layers;
mod limits;
mod memory;
mod monitoring;
mod protocol;
mod replication;
mod scripts;
mod transactions;
mod waiting;
