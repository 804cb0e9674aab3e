//! What needs other programs: the generated code, other back ends, and builds of a user's package.

mod back_ends;
mod code;
mod package;
mod stored;
mod twins;

/// `TRYBUILD=overwrite` records the compiler's messages anew.
#[test]
fn misuse_does_not_compile() {
    trybuild::TestCases::new().compile_fail("tests/build/misuse/*.rs");
}
