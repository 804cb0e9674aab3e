//! Every function of the dialect on corner cases, against the answers of an NVIDIA card.

use std::fmt::Write as _;

use simt::{ComputeApi, Kernel, LaunchParams, Result, Source};
use simt_test_support::sweep::{Bound, Inputs, Sweep, Type};

use super::{GPU, upload};

const BLOCK: usize = 64;

/// The expressions that take the same inputs, which make one kernel.
pub struct Group {
    types: Vec<Type>,
    inputs: Inputs,
    pub functions: Vec<(String, Bound)>,
}

/// Reads `functions.txt`, which describes its own format.
pub fn groups() -> Vec<Group> {
    let lines = include_str!("../../../sweep/functions.txt").lines();
    let (mut groups, mut current) = (Vec::<Group>::new(), Vec::new());
    for line in lines.filter(|line| !line.is_empty() && !line.starts_with('#')) {
        if let Some(repetitions) = line.strip_prefix("for") {
            current = repetitions.split('|').map(|types| find_or_add(&mut groups, types)).collect();
            continue;
        }
        let (errors, pattern) = line.split_once(' ').unwrap();
        for (repetition, &index) in current.iter().enumerate() {
            let error = errors.split('/').nth(repetition).unwrap_or(errors);
            let (ulps, absolute) = error.split_once('+').unwrap_or((error, "0"));
            let (ulps, absolute): (u64, f64) = (ulps.parse().unwrap(), absolute.parse().unwrap());
            let bound = Bound { ulps: 2 * ulps, absolute: 2.0 * absolute };
            let Group { types, functions, .. } = &mut groups[index];
            let (suffix, name) = match types.first() {
                Some(Type::Float(32)) => ("f", "float"),
                Some(Type::Float(16)) => ("", "half"),
                Some(Type::BFloat) => ("", "bfloat16"),
                _ => ("", "double"),
            };
            for function in expand(&pattern.replace('$', suffix).replace('@', name)) {
                if functions.iter().all(|(known, _)| *known != function) {
                    functions.push((function, bound));
                }
            }
        }
    }
    groups
}

fn find_or_add(groups: &mut Vec<Group>, names: &str) -> usize {
    let types = names.split_whitespace().filter(|&name| name != "lanes");
    let types = Vec::from_iter(types.map(|name| name.parse().unwrap()));
    let inputs =
        if names.contains("lanes") { Inputs::lanes(types[0]) } else { Inputs::new(&types) };
    groups.iter().position(|group| group.inputs == inputs).unwrap_or_else(|| {
        groups.push(Group { types, inputs, functions: Vec::new() });
        groups.len() - 1
    })
}

/// Expands `{a,b}` as a shell does.
fn expand(pattern: &str) -> Vec<String> {
    let Some((before, rest)) = pattern.split_once('{') else { return vec![pattern.to_owned()] };
    let (words, after) = rest.split_once('}').unwrap();
    words.split(',').flat_map(|word| expand(&format!("{before}{word}{after}"))).collect()
}

fn source(groups: &[Group]) -> Source {
    // Naming a header of the toolkit brings in NVIDIA's own 16-bit types, and not simt's stand-ins.
    let is_reference = Sweep::is_recording() && GPU.api() == ComputeApi::Cuda;
    let mut text = if is_reference { "#include <driver_types.h>\n" } else { "" }.to_owned();
    text += include_str!("../../../sweep/sweep.h");
    for (index, Group { types, functions, .. }) in groups.iter().enumerate() {
        let (first, count) = (types.first().unwrap_or(&Type::Signed(32)), functions.len());
        _ = writeln!(
            text,
            "extern \"C\" __global__ void __launch_bounds__({BLOCK})
             group_{index}(const u64* in, u64* cells, u64* out) {{
                 typedef {first} T;
                 typedef Pair<T>::Type P;
                 __shared__ u64 shared[{BLOCK}];
                 int thread = blockIdx.x * {BLOCK} + threadIdx.x, lane = thread % 32, n;
                 T a, b, pair[2];
                 bool is[2];
                 in += 4 * thread, out += 2 * {count} * thread;"
        );
        // The reads are volatile, so that the compiler shares no work between two expressions.
        let arguments = types.iter().zip(["x", "y", "z"]).enumerate().map(|(at, (ty, name))| {
            format!("{ty} {name} = from_bits<{ty}>(((const volatile u64*)in)[{at}]); ")
        });
        let arguments = String::from_iter(arguments);
        for (at, (function, _)) in functions.iter().enumerate() {
            _ = writeln!(text, "{{ {arguments}result(out + 2 * {at}, {function}); }}");
        }
        text += "}\n";
    }
    Source::new("sweep.cu", text)
}

/// The type that `result` in `sweep.h` stores.
fn type_of(code: u64) -> Type {
    match char::from((code >> 8) as u8) {
        '?' => Type::Bool,
        'b' => Type::BFloat,
        letter => format!("{letter}{}", code & 0xff).parse().unwrap(),
    }
}

#[test]
fn every_function_gives_the_recorded_answers_on_corner_cases() -> Result<()> {
    let mut sweep = Sweep::new("dialect.txt", include_str!("../../../sweep/dialect.txt"));
    let groups = groups();
    let module = GPU.compile(&source(&groups)).unwrap_or_else(|error| panic!("{error}"));
    for (index, Group { inputs, functions, .. }) in groups.iter().enumerate() {
        let threads = inputs.cases().next_multiple_of(BLOCK);
        let arguments = upload(inputs.for_threads(threads).as_flattened());
        let mut cells = GPU.zeroed::<u64>(threads)?;
        let mut out = GPU.zeroed::<u64>(2 * threads * functions.len())?;
        let kernel =
            Kernel::<(*const u64, *mut u64, *mut u64)>::new(&module, &format!("group_{index}"))?;
        let params = LaunchParams::new((threads / BLOCK) as u32, BLOCK as u32);
        // SAFETY: each thread has its arguments, a cell, and two words for each function.
        unsafe { kernel.launch(params, (&arguments, &mut cells, &mut out))? };
        let out = out.to_vec()?;
        for (at, (function, bound)) in functions.iter().enumerate() {
            let results = out[2 * at..].iter().step_by(2 * functions.len()).take(inputs.cases());
            let results = Vec::from_iter(results.copied());
            let ty = match type_of(out[2 * at + 1]) {
                // CUDA lets `isnan` and its kin give either type, and NVRTC's give an `int`.
                Type::Bool if ["isnan(x)", "isinf(x)", "isfinite(x)"].contains(&&**function) => {
                    Type::Signed(32)
                }
                ty => ty,
            };
            sweep.add(function, inputs, (ty, &results), |_| *bound);
        }
    }
    sweep.finish(&GPU.properties().name);
    Ok(())
}
