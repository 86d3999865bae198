//! Object stores and HTTP servers, read through a disk cache.

mod address;
mod bucket;
mod cache;
mod cached;
mod client;
mod config;
mod fault;
mod limits;
mod listing;
mod lookup;
mod memory;
mod object;
mod runtime;
mod store;
mod transport;
mod upload;
mod versioned;
mod web;
mod whole;

pub(super) use store::Remote;
