//! AMD's run-time compiler.
