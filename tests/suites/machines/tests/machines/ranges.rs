//! Named ranges reach whichever profilers are attached.

use simt::ProfilerRange;

use crate::machine::*;

#[test]
fn ranges_reach_an_attached_profiler_and_no_other() {
    const ROCTX: &str = "lib/librocprofiler-sdk-roctx.so.1";
    let cases = [
        ("NVTX_INJECTION64_PATH", "lib/injection.so", Some("nvtx")),
        // Nsight Compute gives a bare name.
        ("NVTX_INJECTION64_PATH", "injection.so", Some("nvtx")),
        ("NVTX_INJECTION64_PATH", "absent.so", None),
        ("LD_PRELOAD", ROCTX, Some("roctx")),
        ("SIMT_ROCTX_LIBRARY", ROCTX, Some("roctx")),
        ("HSA_TOOLS_LIB", "tool.so", Some("roctx")),
        ("UNRELATED", ROCTX, None),
    ];
    let machine = |(variable, path, _)| {
        let mock = mock_without(&[]);
        Machine::bare().file(ROCTX, &mock).file("lib/injection.so", &mock).set(variable, path)
    };
    let program = |_| {
        let _outer = ProfilerRange::new(format_args!("step {}", 7));
        let _inner = ProfilerRange::new("cut\0here");
    };
    for ((.., profiler), child) in run_cases(&cases, machine, program) {
        let events = ["push \"step 7\"", "push \"cut\"", "pop", "pop"];
        let expected =
            profiler.map(|name| events.map(|event| format!("{name} {event}\n")).concat());
        assert_eq!(child.success().stderr, expected.unwrap_or_default());
    }
}
