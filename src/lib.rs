#![allow(dead_code, unused_imports)]
mod text;
mod memory;
mod table;
mod value;
mod resp;
mod config;
mod rdb;
