//! Finds the kernels that reach no mutable `static`. Their launches touch only their arguments, so
//! a graph may run them side by side.

use simt_abi::report::COMPACT_PREFIX;

use super::ir;

/// The function that reports a panic. Its statics are made for launches that overlap.
const REPORT: &str = "__simt_report";

/// Returns the symbols of those kernels, from the IR of a whole program.
pub(super) fn kernels_without_any(program: &str) -> Vec<String> {
    let users = ir::Users::new(program);
    let is_mutable = |definition: &str| {
        let mut words = definition.split(' ').take_while(|&word| word != "constant");
        words.any(|word| word == "global")
    };
    let is_own = |name: &str| name == "__simt_shared" || users.of(name).contains(&REPORT);
    let mutable = ir::variables(program).filter(|&(name, text)| is_mutable(text) && !is_own(name));
    let reaching = users.reaching(mutable.map(|(name, _)| name));
    let kernel = |line| {
        let name = ir::symbol(line)
            .filter(|name| !reaching.contains(name) && !name.starts_with(COMPACT_PREFIX))?;
        name.strip_prefix("__simt_body.").or(line.contains(" ptx_kernel ").then_some(name))
    };
    let definitions = program.lines().filter(|line| line.starts_with("define "));
    let mut kernels = Vec::from_iter(definitions.filter_map(kernel).map(str::to_owned));
    kernels.sort();
    kernels
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_static_is_found_through_calls_and_constants() {
        let program = r#"
@count = internal global [4 x i8] zeroinitializer, align 4
@guard = internal global [8 x i8] zeroinitializer, align 8
@text = private constant [10 x i8] c"a global b", align 1
@"the table" = private constant <{ ptr }> <{ ptr @helper }>, align 8
define void @__simt_report(ptr %at) {
  store i64 0, ptr @guard, align 8
}
define internal ptr @helper() {
  ret ptr @count
}
define ptx_kernel void @direct() {
  call void @other(ptr @count)
}
define void @__simt_body.indirect() {
  %f = load ptr, ptr @"the table", align 8
}
define ptx_kernel void @plain() {
  call void @__simt_report(ptr @text)
}
"#;
        assert_eq!(kernels_without_any(program), ["plain"]);
    }
}
