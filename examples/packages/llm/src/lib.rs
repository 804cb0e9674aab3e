//! A Llama-family language model, made of `simt-ops`, two safe kernels and a graph.
//!
//! A [`Config`] and its tensors make a [`Model`], on which a [`Sequence`] runs.

mod config;
mod kernels;
mod model;
mod sequence;

pub use config::Config;
pub use model::Model;
pub use sequence::Sequence;
