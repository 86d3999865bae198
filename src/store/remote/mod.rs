//! Object stores and HTTP servers, read through a disk cache.

mod cache;
mod cached;
mod object;
