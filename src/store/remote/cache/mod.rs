//! The way of a remote byte: from the server into a `piece` in memory, and from there into a `cell` on disk.
//!
//! `stock` knows where an object's bytes are, and starts a `transfer` for those that are nowhere. The processes that
//! share a `folder` agree through `locks` on who fetches what, and keep its size in a `ledger`.

mod cell;
mod folder;
mod ledger;
mod locks;
mod piece;
mod stock;
#[cfg(test)]
mod tests;
mod transfer;

pub(super) use folder::Folder;
pub(super) use stock::Stock;
