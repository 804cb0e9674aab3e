//! Finds a vendor library at run time and looks up its symbols.
