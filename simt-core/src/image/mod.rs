//! Reads GPU images, and chooses among them.
