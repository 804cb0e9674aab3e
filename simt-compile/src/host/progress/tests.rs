//! What is edited. `simt-cpu` and the dialect's suite test what the edits do.

use super::*;

const PRELUDE: &str = "# 1 \"<simt CPU>\"\nint simt_converged_lanes();\n\
    int __activemask() { return simt_converged_lanes(); }\n\
    # 1 \"/include/simt_groups.h\"\nint coalesced() { return __activemask(); }\n# 1 \"k.cu\"\n";

/// Returns the user's text after the edits.
fn edited(text: &str) -> String {
    let whole = format!("{PRELUDE}{text}");
    let code = Code::read(&whole);
    let edited = code.edited(edits(&code));
    edited.split_once("k.cu\"\n").unwrap().1.to_owned()
}

#[test]
fn a_source_that_never_asks_is_left_alone() {
    let text = format!("{PRELUDE}void k(int n) {{ while (n) n = f(n); }}");
    assert_eq!(edits(&Code::read(&text)), []);
}

#[test]
fn only_what_leads_to_such_a_call_is_tracked() {
    let (function, inner_loop) = ("int f(int n) { return n ? g(n) : 0; }", "while (n) n = f(n);");
    let text = edited(&format!("{function} void k(int n) {{ {inner_loop} coalesced(); }}"));
    assert!(text.contains(function) && text.contains(inner_loop), "{text}");
    assert_eq!(text.matches("simt_frame").count(), 1, "{text}");
}

#[test]
fn any_part_of_a_source_is_edited_line_for_line() {
    let text = "template <class T> auto f(T&& a) -> int {\nagain: switch (a) { case 1 ? 2 : 3: do \
                if (a) x = a && coalesced(); else goto again;\nwhile ([&] { return coalesced(); }()); } }";
    for cut in 0..text.len() {
        for text in [&text[..cut], &text[cut..], &format!("{}}} }}", &text[..cut])] {
            assert_eq!(edited(text).matches('\n').count(), text.matches('\n').count());
        }
    }
}
