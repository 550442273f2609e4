//! Input that is too large, or made to do harm.

mod cap;
mod limits;
mod mutation;
mod objects;
mod scenes;
mod tenants;
mod text;
