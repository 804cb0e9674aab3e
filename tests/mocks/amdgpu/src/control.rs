//! Branches, waits, barriers, messages and the hardware registers.

use std::sync::LazyLock;
use std::time::Instant;

use crate::machine::{Decoded, Flow, action};
use crate::syntax::{Syntax, integer};
use crate::waits::Counter;
use crate::wave::{VCC, Wave};
use crate::{PRIVATE_APERTURE, Result, SHARED_APERTURE, Target};

/// These only tune speed, or wait for what is never late here.
const HINTS: [&str; 16] = [
    "s_clause",
    "s_delay_alu",
    "s_inst_prefetch",
    "s_nop",
    "s_set_inst_prefetch_distance",
    "s_setprio",
    "s_wait_alu",
    "s_wait_bvhcnt",
    "s_wait_expcnt",
    "s_wait_samplecnt",
    "s_wait_storecnt",
    "s_waitcnt_depctr",
    "s_waitcnt_expcnt",
    "s_waitcnt_vscnt",
    "s_wakeup",
    "v_nop",
];

pub(crate) fn decode(syntax: &mut Syntax, target: Target) -> Decoded {
    let flow = |flow: Flow| -> Decoded { Ok(Some(Box::new(move |_| Ok(flow)))) };
    match syntax.name {
        name if HINTS.contains(&name) => {
            syntax.modifiers.clear();
            flow(Flow::Continue)
        }
        "s_endpgm" => flow(Flow::End),
        "s_sleep" => flow(Flow::Sleep),
        "s_trap" => action(|_| Err("the kernel trapped".into())),
        "s_barrier" => flow(Flow::Barrier { arrives: true, waits: true }),
        // Barrier -1 is the whole block's.
        "s_barrier_signal" | "s_barrier_wait" if syntax.constant(0)? as i16 == -1 => {
            let arrives = syntax.name == "s_barrier_signal";
            flow(Flow::Barrier { arrives, waits: !arrives })
        }
        "s_getpc_b64" | "s_setpc_b64" | "s_swappc_b64" => jump(syntax),
        "s_getreg_b32" | "s_setreg_b32" | "s_setreg_imm32_b32" => hardware_register(syntax),
        "s_round_mode" | "s_denorm_mode" => {
            let first = if syntax.name == "s_round_mode" { 0 } else { 4 };
            let value = syntax.constant(0)? as u32;
            action(move |machine| {
                set_mode(machine.wave, first, 4, value);
                Ok(())
            })
        }
        "s_memtime" | "s_memrealtime" => read_clock(syntax),
        "s_sendmsg" | "s_sendmsg_rtn_b64" => match syntax.take("sendmsg") {
            Some("MSG_DEALLOC_VGPRS") => flow(Flow::Continue),
            Some("MSG_RTN_GET_REALTIME") => read_clock(syntax),
            Some("MSG_INTERRUPT") => action(|machine| {
                machine.global.card.interrupt();
                Ok(())
            }),
            _ => Ok(None),
        },
        name if name.starts_with("s_wait") => wait(syntax, target),
        _ => branch(syntax),
    }
}

fn branch(syntax: &Syntax) -> Decoded {
    let is_taken: fn(&Wave) -> bool = match syntax.name {
        "s_branch" => |_| true,
        "s_cbranch_scc0" => |wave| !wave.scc,
        "s_cbranch_scc1" => |wave| wave.scc,
        "s_cbranch_vccz" => |wave| wave.lane_mask(VCC) == 0,
        "s_cbranch_vccnz" => |wave| wave.lane_mask(VCC) != 0,
        "s_cbranch_execz" => |wave| wave.exec() == 0,
        "s_cbranch_execnz" => |wave| wave.exec() != 0,
        _ => return Ok(None),
    };
    let distance = 4 * i64::from(syntax.constant(0)? as i16);
    action(move |machine| {
        if is_taken(machine.wave) {
            machine.wave.pc = machine.wave.pc.wrapping_add_signed(distance);
        }
        Ok(())
    })
}

fn jump(syntax: &Syntax) -> Decoded {
    let (link, destination) = match syntax.name {
        "s_getpc_b64" => (Some(syntax.scalar(0)?), None),
        "s_setpc_b64" => (None, Some(syntax.scalar(0)?)),
        _ => (Some(syntax.scalar(0)?), Some(syntax.scalar(1)?)),
    };
    action(move |machine| {
        let wave = &mut *machine.wave;
        let next = wave.pc;
        wave.pc = destination.map_or(next, |pair| wave.scalar_pair(pair));
        if let Some(link) = link {
            wave.set_scalars(link, 2, next);
        }
        Ok(())
    })
}

fn wait(syntax: &mut Syntax, target: Target) -> Decoded {
    let both = |left| vec![(Counter::Shared, left), (Counter::Scalar, left)];
    let last = syntax.constant(syntax.operands.len().saturating_sub(1));
    let waits = match syntax.name {
        "s_waitcnt" if target.major() < 12 => {
            syntax.take("expcnt");
            let mut waits = syntax.number("lgkmcnt").map(both).unwrap_or_default();
            waits.extend(syntax.number("vmcnt").map(|left| (Counter::Vector, left)));
            waits
        }
        "s_waitcnt_lgkmcnt" => both(last?),
        "s_waitcnt_vmcnt" | "s_wait_loadcnt" => vec![(Counter::Vector, last?)],
        "s_wait_dscnt" => vec![(Counter::Shared, last?)],
        "s_wait_kmcnt" => vec![(Counter::Scalar, last?)],
        "s_wait_storecnt_dscnt" => vec![(Counter::Shared, last? & 63)],
        "s_wait_loadcnt_dscnt" => {
            let counts = last?;
            vec![(Counter::Vector, counts >> 8), (Counter::Shared, counts & 63)]
        }
        _ => return Ok(None),
    };
    action(move |machine| {
        waits.iter().for_each(|&(counter, left)| machine.wave.waits.wait(counter, left as u64));
        Ok(())
    })
}

/// The card's clocks all tick at 100 MHz.
fn clock() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    (START.elapsed().as_nanos() / 10) as u64
}

fn read_clock(syntax: &Syntax) -> Decoded {
    let (pair, destination) = (syntax.scalar(0)?, syntax.operand(0)?.kind);
    action(move |machine| {
        let wave = &mut *machine.wave;
        wave.set_scalars(pair, 2, clock());
        wave.waits.issue(Counter::Scalar, Some(destination), wave.pc);
        Ok(())
    })
}

fn set_mode(wave: &mut Wave, first: u32, bits: u32, value: u32) {
    let mask = u32::MAX >> (32 - bits) << first;
    wave.mode = wave.mode & !mask | value << first & mask;
}

fn hardware_register(syntax: &mut Syntax) -> Decoded {
    let mut fields = syntax.take("hwreg").unwrap_or_default().split(", ");
    let name = fields.next().unwrap_or_default().replace("HW_REG_", "").replace("WAVE_", "");
    let [first, bits] =
        [0, 32].map(|whole| fields.next().and_then(integer).unwrap_or(whole) as u32);
    let unknown = || -> Result<_> { Err(format!("the hardware register {name} is unknown")) };
    if syntax.name != "s_getreg_b32" {
        let value = syntax.operand(0)?.kind;
        return match &*name {
            "MODE" => action(move |machine| {
                set_mode(machine.wave, first, bits, machine.wave.read(value, 0) as u32);
                Ok(())
            }),
            // A wave owns its scratch memory here, so the base of it means nothing.
            "FLAT_SCR_LO" | "FLAT_SCR_HI" => action(|_| Ok(())),
            _ => unknown(),
        };
    }
    let read: fn(&Wave) -> u32 = match &*name {
        "MODE" => |wave| wave.mode,
        "SH_MEM_BASES" => |_| (SHARED_APERTURE >> 32 | PRIVATE_APERTURE >> 48) as u32,
        "SHADER_CYCLES" | "SHADER_CYCLES_LO" => |_| clock() as u32,
        "SHADER_CYCLES_HI" => |_| (clock() >> 32) as u32,
        // Every wave runs on the first compute unit.
        "HW_ID" | "HW_ID1" | "XCC_ID" => |_| 0,
        _ => return unknown(),
    };
    let destination = syntax.scalar(0)?;
    action(move |machine| {
        let value = read(machine.wave) >> first & u32::MAX >> (32 - bits);
        machine.wave.set_scalars(destination, 1, value.into());
        Ok(())
    })
}
