//! Lets any function in PTX read the launch's last argument, which says where to report a panic.
//!
//! A panic handler takes no such argument, and only an entry point can read a kernel's parameters.
//! So `simt-kernel` loads a parameter that does not exist yet, and here every function gains it and
//! every call passes it on.

const PARAM: &str = "__simt_launch";

/// `ptx` has no comments.
pub(super) fn pass_down(ptx: &str) -> String {
    let (mut passed, mut lines) = (String::new(), ptx.split_inclusive('\n').peekable());
    // The name that the argument has in the function that is being read.
    let mut own = PARAM.to_owned();
    while let Some(line) = lines.next() {
        let has = |word| line.split_whitespace().any(|found| found == word);
        let is_call = has("call") || has("call.uni");
        if !(is_call || has(".entry") || has(".func") || has(".callprototype")) {
            passed += &line.replace(PARAM, &own);
            continue;
        }
        let mut head = line.to_owned();
        while let Some(more) = lines.next_if(|next| !head.contains(';') && *next != "{\n") {
            head += more;
        }
        if has(".entry") {
            let params = head.split(')').next().unwrap_or_default();
            own = params.split_whitespace().last().unwrap_or_default().to_owned();
        } else if has(".callprototype") {
            append(&mut head, ".param .b64 _");
        } else if head.split([' ', ',', '(', '\n']).any(|word| word == "vprintf") {
            // The driver supplies this function, as it is.
        } else if is_call {
            // A call has a scope of its own.
            passed += &format!(
                "\t.reg .b64 %launch;\n\t.param .b64 launch;\n\
                 \tld.param.b64 %launch, [{own}];\n\tst.param.b64 [launch], %launch;\n"
            );
            append(&mut head, "launch");
        } else {
            own = PARAM.to_owned();
            append(&mut head, &format!(".param .b64 {PARAM}"));
        }
        passed += &head;
    }
    passed
}

/// Adds an item to the last list in parentheses. An earlier one holds the result.
fn append(head: &mut String, item: &str) {
    let Some(end) = head.rfind(')').map(|end| head[..end].trim_end().len()) else { return };
    let comma = if head[..end].ends_with('(') { "" } else { ", " };
    head.insert_str(end, &format!("{comma}{item}"));
}
