//! The `pack` strategy: a pod goes where it adds least to the GPU that will be left unused.
//!
//! What will be left depends on the pods to come, and the best guess at those is a [`sample`] of
//! the pods so far. From it are learned what the rest of a card or node is worth ([`fill`]), which
//! nodes' GPUs are sought after ([`scarcity`]), and what pods need beside a GPU ([`waste`]). It is
//! learned anew only now and then, because every node must be scored again afterwards.

mod fill;
mod sample;
mod scarcity;
mod waste;

pub use sample::Sample;
pub use waste::Mix;
