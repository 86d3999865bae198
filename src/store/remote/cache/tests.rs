//! The cache, on an object of the tests' own.
