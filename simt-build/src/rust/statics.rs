//! Finds the kernels that reach no mutable `static`. Their launches touch only their arguments, so
//! a graph may run them side by side.

use std::collections::{HashMap, HashSet};

use simt_abi::report::COMPACT_PREFIX;

use super::ir;

/// The function that reports a panic. Its statics are made for launches that overlap.
const REPORT: &str = "__simt_report";

/// Returns the symbols of those kernels, from the IR of a whole program.
pub(super) fn kernels_without_any(program: &str) -> Vec<String> {
    let variables = || {
        let lines = program.lines().filter(|line| line.starts_with('@'));
        lines.filter_map(|line| Some((ir::symbol(line)?, line.split_once(" = ")?.1)))
    };
    let mut users = HashMap::<&str, Vec<&str>>::new();
    for (user, text) in ir::functions(program).chain(variables()) {
        let used = text.match_indices('@').filter_map(|(at, _)| ir::symbol(&text[at..]));
        used.for_each(|name| users.entry(name).or_default().push(user));
    }

    let is_mutable = |definition: &str| {
        let mut words = definition.split(' ').take_while(|&word| word != "constant");
        words.any(|word| word == "global")
    };
    let is_own = |name: &str| {
        name == "__simt_shared" || users.get(name).is_some_and(|users| users.contains(&REPORT))
    };
    let mutable = variables().filter(|&(name, text)| is_mutable(text) && !is_own(name));
    let (mut pending, mut reaching) =
        (Vec::from_iter(mutable.map(|(name, _)| name)), HashSet::new());
    while let Some(name) = pending.pop() {
        if reaching.insert(name) {
            pending.extend(users.get(name).into_iter().flatten());
        }
    }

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
