//! Runs each instruction and its pseudocode on the same random and corner operands.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::f64::consts::PI;
use std::fs;

use fastrand::Rng;
use simt_test_support::Tool;

use super::errata::ERRATA;
use super::evaluate::{Manual, Scope};
use super::number::{F64, Format, Number, mask};
use super::syntax::{Failure, parse};
use super::{Bench, corner};
use crate::Target;
use crate::instruction::Instruction;
use crate::wave::{EXEC, VCC};

/// Their pseudocode is about the whole wave or is only prose, so kernels test them instead.
const NOT_BY_LANE: &str = "branch barrier pc_b64 reg_ _gpr_idx movrel lane permute swizzle wmma mfma \
    s_wait s_nop s_sleep s_trap s_delay s_setprio s_load 2addr read2 write2 v_swap v_pk_mov";

/// Each instruction's text in the data of one generation.
fn read_manual(generation: &str) -> Option<BTreeMap<String, String>> {
    let path = Tool::AmdPseudocode.find()?.join(generation).join("str_pcode.py");
    let file = fs::read_to_string(path).unwrap();
    let entries = file.lines().filter_map(|line| {
        let (name, quoted) = line.strip_prefix("  ")?.split_once('.')?.1.split_once(": ")?;
        let name = name.to_lowercase().replace("_e32", "").replace("_e64", "");
        Some((name, quoted[1..quoted.len() - 2].replace("\\n", "\n").replace("\\'", "'")))
    });
    Some(entries.collect())
}

/// The instruction with a register for each operand that its pseudocode names.
fn with_operands(name: &str, code: &str) -> String {
    let has = |word: &str| code.contains(word);
    let is_scalar = name.starts_with("s_") || name.starts_with("v_s_");
    let file = if is_scalar { 's' } else { 'v' };
    let operands = match name.split('_').next().unwrap() {
        "ds" => vec![
            (name.contains("rtn") || name.contains("load") || name.contains("read"), "v10"),
            (true, "v2"),
            (!name.contains("load") && !name.contains("read"), "v20"),
            (has("DATA2"), "v22"),
        ],
        "global" => vec![
            (!name.contains("store"), "v10"),
            (true, "v[4:5]"),
            (!name.contains("load"), "v20"),
            (true, "off"),
        ],
        "v" | "s" => {
            let mut inputs = [("S0", "#20"), ("S1", "#22"), ("S2", "#24"), ("SIMM", "#26")];
            if name.contains("mk_") {
                inputs[1..].rotate_right(1);
            }
            let writes_flags = has("D0.u64[laneId]");
            let carries = has("VCC.u64[laneId] =") || has("VCC =") || has("D1");
            let results = [(has("D0"), if writes_flags { "s10" } else { "#10" }), (carries, "vcc")];
            results
                .into_iter()
                .chain(
                    inputs.map(|(word, text)| (has(word) || has("S[i]") && word.len() == 2, text)),
                )
                .collect()
        }
        _ => return String::new(),
    };
    let operands = operands.iter().filter(|(used, _)| *used).map(|(_, text)| *text);
    let mix = if has("OPSEL_HI") { " op_sel:[0,1,0] op_sel_hi:[1,1,0]" } else { "" };
    let signs = if has("NEG[0]") { " neg_lo:[1,0,0]" } else { "" };
    format!(
        "{name} {}{mix}{signs}",
        Vec::from_iter(operands).join(", ").replace('#', &file.to_string())
    )
}

/// The formats in an instruction's name: that of its result, and that of its inputs.
fn formats(name: &str) -> [Format; 2] {
    let named: Vec<_> = name.split('_').filter_map(|word| Format::named(word).ok()).collect();
    let [first, last] =
        [named.first(), named.last()].map(|it| *it.unwrap_or(&Format::Unsigned(32)));
    [if name.contains("pack") { last } else { first }, last]
}

/// NaNs need not agree in their payloads, nor the approximate instructions in their last bits.
fn agree(name: &str, actual: i128, expected: i128, bits: i128) -> bool {
    let format = formats(name)[0];
    let Format::Float(width, fraction) = format else { return (actual ^ expected) & bits == 0 };
    let is_approximate = ["rsq", "exp", "log", "sin", "cos"].iter().any(|it| name.contains(it));
    (0..128).step_by(width as usize).all(|first| {
        let [a, b] =
            [actual, expected].map(|raw| Number::unsigned((raw & bits) >> first, 64).view(format));
        let scale =
            if name.contains("sin") || name.contains("cos") { 1.0 } else { b.value().abs() };
        let is_near = (a.value() - b.value()).abs() <= libm::ldexp(scale, 1 - fraction as i32);
        a.raw == b.raw || a.value().is_nan() && b.value().is_nan() || is_approximate && is_near
    })
}

/// Runs one wave of cases, or one case of a scalar instruction.
fn compare(
    name: &str,
    instruction: &Instruction,
    manual: &Manual,
    target: Target,
    rng: &mut Rng,
) -> Result<(), Failure> {
    let is_scalar = name.starts_with("s_") || name.starts_with("v_s_");
    let mut bench = Bench::new(target);
    let lanes = if is_scalar { 1 } else { bench.wave.size };
    let [exec, vcc] = [if is_scalar { rng.u64(..) } else { u64::MAX }, rng.u64(..)];
    let scc = rng.bool();
    bench.wave.set_scalars(EXEC, 2, exec);
    bench.wave.set_scalars(VCC, 2, vcc);
    bench.wave.scc = scc;
    let mut cases = Vec::new();
    for lane in 0..lanes {
        let mut case = [(); 5].map(|()| corner(formats(name)[usize::from(rng.u8(..4) > 0)], rng));
        case[rng.usize(..5)] = case[rng.usize(..5)];
        for (register, value) in [20, 22, 24, 26, 10].into_iter().zip(case) {
            bench.set(is_scalar, register, lane, value);
        }
        bench.set_memory(lane, i128::from(case[2]) | i128::from(case[3]) << 64);
        cases.push(case);
    }
    bench.run(instruction)?;

    for (lane, [a, b, c, d, old]) in cases.into_iter().enumerate() {
        let data = i128::from(a) | i128::from(b) << 64;
        let mut variables = constants();
        let words = [
            ("S0", a),
            ("S1", b),
            ("S2", c),
            ("SIMM16", d),
            ("SIMM32", d),
            ("DATA2", b),
            ("S[0]", a),
            ("S[1]", b),
            ("S[2]", c),
        ];
        let state =
            [("D0", old), ("RETURN_DATA", old), ("EXEC", exec), ("VCC", vcc), ("SCC", scc.into())];
        let wide = [
            ("DATA", data),
            ("VDATA", if name.contains("load") { old.into() } else { data }),
            ("MEM", i128::from(c) | i128::from(d) << 64),
            ("laneId", lane as i128),
        ];
        let values =
            words.into_iter().chain(state).map(|(name, value)| (name, value.into())).chain(wide);
        variables
            .extend(values.map(|(name, value)| (name.to_owned(), Number::unsigned(value, 64))));
        let mut scope = Scope::new(manual, variables);
        _ = scope.run(manual[name].as_ref()?)?;

        let (wave, this_lane) = (&bench.wave, 1 << lane);
        let result = bench.get(is_scalar, 10, lane);
        let is_returned =
            !name.starts_with("ds_") || name.contains("rtn") || !scope.written.contains_key("MEM");
        let outputs = [
            if name.starts_with("v_cmp") {
                ("D0", wave.scalar_pair(10).into(), this_lane)
            } else {
                ("D0", result, mask(64))
            },
            ("RETURN_DATA", result, if is_returned { -1 } else { 0 }),
            ("VDATA", result, -1),
            ("MEM", bench.memory(lane), -1),
            ("SCC", wave.scc.into(), 1),
            ("EXEC", wave.scalar_pair(EXEC).into(), if is_scalar { mask(64) } else { this_lane }),
            ("VCC", wave.scalar_pair(VCC).into(), this_lane),
            ("D1", (wave.scalar_pair(VCC) >> lane).into(), 1),
        ];
        if outputs.iter().all(|(output, ..)| !scope.written.contains_key(*output))
            && !name.contains("cmov")
        {
            return Err("the pseudocode has no result".into());
        }
        if !scope.written.contains_key("SCC") && wave.scc != scc {
            return Err("SCC changed".into());
        }
        for (output, actual, bits) in outputs {
            let Some(written) = scope.written.get(output) else { continue };
            let (expected, bits) = (scope.variables[output].raw, bits & written);
            let is_flag =
                matches!(output, "SCC" | "EXEC" | "VCC" | "D1") || name.starts_with("v_cmp");
            if !agree(if is_flag { "" } else { name }, actual, expected, bits) {
                let (actual, expected) = (actual & bits, expected & bits);
                return Err(format!(
                    "{output} of {:x?} is {actual:#x}, not {expected:#x}",
                    [a, b, c, d, old]
                ));
            }
        }
    }
    Ok(())
}

fn constants() -> HashMap<String, Number> {
    let zeros = ["ADDR", "OFFSET", "ROUND_MODE", "ROUND_NEAREST_EVEN"].map(|name| (name, 0));
    let others = [
        ("ROUND_TOWARD_ZERO", 1),
        ("WAVE_MODE.IEEE", 1),
        ("NEG", 1),
        ("OPSEL", 2),
        ("OPSEL_HI", 3),
    ];
    let integers =
        zeros.into_iter().chain(others).map(|(name, value)| (name, Number::unsigned(value, 32)));
    let floats = [("INF", f64::INFINITY), ("PI", PI)]
        .map(|(name, value)| (name, Number::rounded(value, F64)));
    integers.chain(floats).map(|(name, value)| (name.to_owned(), value)).collect()
}

/// The instructions that differ from a manual, each with the first difference, and how many agree.
fn differences(
    texts: &BTreeMap<String, String>,
    target: Target,
    names: &[&String],
) -> (BTreeMap<String, Failure>, usize) {
    let manual: Manual = texts.iter().map(|(name, code)| (name.clone(), parse(code))).collect();
    let (mut differences, mut agreed) = (BTreeMap::new(), 0);
    for &name in names {
        let Ok(instruction) = Instruction::decode(&with_operands(name, &texts[name]), target)
        else {
            continue;
        };
        let mut rng = Rng::with_seed(1);
        let rounds = if name.starts_with("s_") || name.starts_with("v_s_") { 300 } else { 8 };
        match (0..rounds).try_for_each(|_| compare(name, &instruction, &manual, target, &mut rng)) {
            Ok(()) => agreed += 1,
            Err(failure) => drop(differences.insert(name.clone(), failure)),
        }
    }
    (differences, agreed)
}

#[test]
fn instructions_do_what_their_pseudocode_says() {
    let (mut report, mut needed) = (String::new(), BTreeSet::new());
    for (generation, target, least) in
        [("rdna3", 110_000, 600), ("rdna4", 120_001, 600), ("cdna", 90_402, 600)]
    {
        let Some(mut texts) = read_manual(generation) else { return };
        let names = texts.clone();
        // Some instructions call others that only a later manual has.
        for (name, text) in read_manual("rdna4").unwrap() {
            texts.entry(name).or_insert(text);
        }
        let is_by_lane =
            |name: &&String| !NOT_BY_LANE.split_whitespace().any(|it| name.contains(it));
        let names: Vec<_> = names.keys().filter(is_by_lane).collect();
        let (differing, agreed) = differences(&texts, Target(target), &names);
        println!("{generation}: {agreed} agree as printed, and {} differ", differing.len());
        assert!(
            agreed >= least,
            "only {agreed} instructions of {generation} agree: {differing:#?}"
        );

        let mut again = Vec::new();
        for name in differing.keys() {
            let mut errata = ERRATA.iter().filter(|erratum| erratum.covers(name)).peekable();
            let is_compared = errata.peek().is_none_or(|erratum| erratum.mend.is_some());
            for erratum in errata {
                needed.insert(erratum.instructions);
                let text = texts.get_mut(name).unwrap();
                *text = erratum.mended(name, text);
            }
            again.extend(is_compared.then_some(name));
        }
        for (name, failure) in differences(&texts, Target(target), &again).0 {
            report += &format!("{generation} {name}: {failure}\n");
        }
    }
    assert!(report.is_empty(), "{report}");
    for erratum in ERRATA {
        assert!(
            needed.contains(erratum.instructions),
            "no erratum is needed for {}",
            erratum.instructions
        );
    }
}
