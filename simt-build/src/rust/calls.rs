//! Gives each function in PTX what only an entry point knows: the launch's last argument, which says
//! where to report a panic, and how far the stack may grow.
//!
//! A panic handler takes no such argument, so `simt-kernel` loads a parameter that does not exist
//! yet. Here every function gains two, and every call passes them on.

use std::fmt::Write as _;

use simt_abi::report::STACK_PREFIX;

use super::stack::Stack;

const LAUNCH: &str = "__simt_launch";
const FLOOR: &str = "__simt_floor";
/// It reports a panic, and takes no place for a stack that is too small.
const REPORT: &str = "__simt_report";
const HEADER_END: &str = ".address_size 64\n";

/// `ptx` has no comments.
pub(super) fn pass_down(ptx: &str, stack: &Stack<'_>) -> String {
    let (mut passed, mut lines) = (String::new(), ptx.split_inclusive('\n').peekable());
    // The name that the argument has in the function that is being read, and how it finds the floor.
    let (mut own, mut floor) = (LAUNCH.to_owned(), String::new());
    let mut sizes = String::new();
    while let Some(line) = lines.next() {
        let has = |word| line.split_whitespace().any(|found| found == word);
        let is_call = has("call") || has("call.uni");
        if !(is_call || has(".entry") || has(".func") || has(".callprototype")) {
            passed += &line.replace(LAUNCH, &own);
            continue;
        }
        let mut head = line.to_owned();
        while let Some(more) = lines.next_if(|next| !head.contains(';') && *next != "{\n") {
            head += more;
        }
        let mut words = head.split([' ', ',', '(', '\n']);
        // A name is spelled differently in PTX only where it has a dot.
        let unbounded =
            words.clone().find(|word| stack.unbounded.contains(&*word.replace("_$_", ".")));
        let is_definition = lines.peek() == Some(&"{\n");
        if has(".entry") {
            let params = head.split(')').next().unwrap_or_default();
            own = params.split_whitespace().last().unwrap_or_default().to_owned();
            floor = "mov.b64 %floor, 0".to_owned();
            if let Some(kernel) = unbounded.filter(|_| is_definition) {
                floor = format!("stacksave.u64 %floor;\n\tsub.s64 %floor, %floor, {}", stack.limit);
                // The host reads its size alone.
                _ = writeln!(
                    sizes,
                    ".visible .global .b8 {STACK_PREFIX}{kernel}[{}];",
                    stack.bytes()
                );
            }
        } else if has(".callprototype") {
            append(&mut head, ".param .b64 _, .param .b64 _");
        } else if words.any(|word| word == "vprintf" || word == REPORT) {
            // The driver supplies the first, and the second calls nothing.
        } else if is_call {
            // A call has a scope of its own.
            _ = write!(
                passed,
                "\t.reg .b64 %launch, %floor;\n\t.param .b64 launch;\n\t.param .b64 floor;\n\
                 \tld.param.b64 %launch, [{own}];\n\t{floor};\n\
                 \tst.param.b64 [launch], %launch;\n\tst.param.b64 [floor], %floor;\n"
            );
            append(&mut head, "launch, floor");
        } else {
            (own, floor) = (LAUNCH.to_owned(), format!("ld.param.b64 %floor, [{FLOOR}]"));
            let is_checked = unbounded.is_some() && is_definition;
            append(&mut head, &format!(".param .b64 {LAUNCH}, .param .b64 {FLOOR}"));
            if is_checked {
                head = format!("{head}{}{}", lines.next().unwrap_or_default(), check());
            }
        }
        passed += &head;
    }
    // The checks may come before that function.
    let declared = format!("{HEADER_END}.visible .func {REPORT}(.param .b64 a, .param .b64 b);\n");
    passed.replacen(HEADER_END, &declared, 1) + &sizes
}

/// Returns the start of a function, which ends the thread if the stack has grown down too far.
fn check() -> String {
    format!(
        "\t{{
\t.reg .b64 %top, %floor, %launch;
\t.reg .pred %fits;
\t.param .b64 place;
\t.param .b64 launch;
\tstacksave.u64 %top;
\tld.param.b64 %floor, [{FLOOR}];
\tsetp.ge.s64 %fits, %top, %floor;
\t@%fits bra $L__fits;
\tld.param.b64 %launch, [{LAUNCH}];
\tst.param.b64 [place], 0;
\tst.param.b64 [launch], %launch;
\tcall {REPORT}, (place, launch);
\texit;
$L__fits:
\t}}
"
    )
}

/// Adds an item to the last list in parentheses. An earlier one holds the result.
fn append(head: &mut String, item: &str) {
    let Some(end) = head.rfind(')').map(|end| head[..end].trim_end().len()) else { return };
    let comma = if head[..end].ends_with('(') { "" } else { ", " };
    head.insert_str(end, &format!("{comma}{item}"));
}
