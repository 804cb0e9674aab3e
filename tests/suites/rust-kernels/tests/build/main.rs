//! What needs other programs: the generated code, other back ends, and builds of a user's package.

mod back_ends;
mod code;
mod package;
mod stored;
