//! The functions that `simt-kernel` calls for what Rust cannot spell: address spaces, the scopes of
//! fences and atomics, the target, and AMD's entry points.

use simt_image::Target;

use super::bitcode::{Binary, Body, Cast, Convention, Module, Ordering, Type, Value};
use super::casts;

const FLAT: Type = Type::Pointer { space: 0 };
const BOOL: Type = Type::Integer { bits: 1 };
const I16: Type = Type::Integer { bits: 16 };
const I32: Type = Type::Integer { bits: 32 };
const I64: Type = Type::Integer { bits: 64 };
const I128: Type = Type::Integer { bits: 128 };

const SHARED_SPACE: u64 = 3;

/// On AMD, returns the shared memory in which each warp notes its live lanes.
pub(super) const LIVE_LANES: &str = "__simt_live_lanes";
/// `simt-kernel`'s function that makes a warp's first such note.
pub(super) const START_WARP: &str = "__simt_start_warp";

/// An AMD kernel, with the size and the alignment of each parameter.
pub(super) struct Entry {
    pub name: String,
    pub params: Vec<(u64, u64)>,
    /// Whether it can reach [`LIVE_LANES`]. Only such a kernel pays for that memory.
    pub has_warp_calls: bool,
}

pub(super) fn for_nvidia(target: &Target) -> Module {
    let mut module = common(target, "block", "device");
    define(&mut module, "in_shared", (I32, &[FLAT]), |body| {
        let shared = Type::Pointer { space: SHARED_SPACE };
        let address = body.cast(Cast::AddressSpace, Value::Local(0), &shared)?;
        body.cast(Cast::Address, address, &I32)
    });
    module
}

pub(super) fn for_amd(
    target: &Target,
    entries: &[Entry],
    code_object_version: u32,
    stack_margin: u32,
) -> Module {
    let mut module = common(target, "workgroup", "agent");
    for (name, scope, barrier) in [
        ("sync_threads", "workgroup", "llvm.amdgcn.s.barrier"),
        ("sync_warp", "wavefront", "llvm.amdgcn.wave.barrier"),
    ] {
        define(&mut module, name, (Type::Void, &[]), |body| {
            body.fence(Ordering::Release, scope);
            body.call(barrier, Type::Void, &[]);
            body.fence(Ordering::Acquire, scope)
        });
    }
    define(&mut module, "end_lane", (Type::Void, &[]), |body| {
        let keep = body.constant(&BOOL, 0);
        body.call("llvm.amdgcn.kill", Type::Void, &[(BOOL, keep)])
    });
    define(&mut module, "end_warp", (Type::Void, &[]), |body| {
        body.call("llvm.amdgcn.endpgm", Type::Void, &[])
    });
    define(&mut module, "stack_margin", (I32, &[]), |body| {
        Some(body.constant(&I32, stack_margin.into()))
    });
    define(&mut module, "warp_size", (I32, &[]), |body| {
        body.call("llvm.amdgcn.wavefrontsize", I32, &[])
    });
    define(&mut module, "dispatch", (FLAT, &[]), |body| amd_table(body, "dispatch"));
    define(&mut module, "hidden_arguments", (FLAT, &[]), |body| amd_table(body, "implicitarg"));
    define(&mut module, "by_version", (I32, &[I32, I32]), |_| {
        Some(Value::Local(usize::from(code_object_version > 4)))
    });
    // A block has 32 warps at most.
    let notes = module.variable("__simt_lanes", &Type::Array(32, Box::new(I64)), SHARED_SPACE, 16);
    module.define(LIVE_LANES, Convention::C, (FLAT, &[]), |body| body.flatten(notes));
    for Entry { name, params, has_warp_calls } in entries {
        let params: Vec<_> = params.iter().map(|&(size, align)| placeholder(size, align)).collect();
        module.define(name, Convention::AmdKernel, (Type::Void, &params), |body| {
            if *has_warp_calls {
                body.call(START_WARP, Type::Void, &[]);
            }
            let arguments = amd_table(body, "kernarg.segment")?;
            body.call(&format!("__simt_body.{name}"), Type::Void, &[(FLAT, arguments)])
        });
    }
    module
}

/// Returns what both vendors need, with their names for the scopes of a block and of a device.
fn common(target: &Target, block: &'static str, device: &'static str) -> Module {
    let mut module = Module::new();
    let bytes = Type::Array(0, Box::new(Type::Integer { bits: 8 }));
    let shared = module.variable("__simt_shared", &bytes, SHARED_SPACE, 16);
    define(&mut module, "shared_memory", (FLAT, &[]), |body| body.flatten(shared));
    define(&mut module, "target_capability", (I32, &[]), |body| {
        Some(body.constant(&I32, target.capability().unsigned_abs().into()))
    });
    for kind @ (sign, float) in casts::KINDS {
        let float = if float == "f32" { Type::Float } else { Type::Double };
        module.define(
            &casts::renamed(kind),
            Convention::C,
            (I128, std::slice::from_ref(&float)),
            |body| {
                let wide = match float {
                    Type::Float => body.cast(Cast::WidenFloat, Value::Local(0), &Type::Double)?,
                    _ => Value::Local(0),
                };
                body.call(&format!("__simt_cast_{sign}"), I128, &[(Type::Double, wide)])
            },
        );
    }

    define_bfloat(&mut module);
    define(&mut module, "hide", (I32, &[I32]), |_| Some(Value::Local(0)));

    for (name, scope) in [("fence_block", block), ("fence_device", device), ("fence_system", "")] {
        define(&mut module, name, (Type::Void, &[]), |body| {
            body.fence(Ordering::Sequential, scope)
        });
    }

    let mut atomic = |name: &str, operation, ty: Type| {
        let signature = (ty.clone(), &[FLAT, ty][..]);
        define(&mut module, &format!("atomic_{name}"), signature, |body| {
            body.atomic(operation, device)
        });
    };
    let operations = [("xchg", 0), ("add", 1), ("and", 3), ("or", 5), ("xor", 6)];
    let extremes = [("max", 7), ("min", 8), ("umax", 9), ("umin", 10)];
    for (name, operation) in operations.into_iter().chain(extremes) {
        atomic(&format!("{name}_u32"), operation, I32);
        atomic(&format!("{name}_u64"), operation, I64);
    }
    atomic("fadd_f32", 11, Type::Float);
    atomic("fadd_f64", 11, Type::Double);
    module
}

/// Defines the operations that the copy of `half` calls, on the low halves of words.
fn define_bfloat(module: &mut Module) {
    let to_word = |body: &mut Body<'_>, value| {
        let bits = body.cast(Cast::Bits, value, &I16)?;
        body.cast(Cast::Widen, bits, &I32)
    };
    define(module, "bf16_from_f32", (I32, &[Type::Float]), |body| {
        let narrow = body.cast(Cast::NarrowFloat, Value::Local(0), &Type::BFloat)?;
        to_word(body, narrow)
    });
    let operations = [("add", Binary::Add), ("sub", Binary::Subtract), ("mul", Binary::Multiply)];
    for (name, operation) in operations {
        define(module, &format!("bf16_{name}"), (I32, &[I32, I32]), |body| {
            let [left, right] = [0, 1].map(|param| {
                let bits = body.cast(Cast::Truncate, Value::Local(param), &I16)?;
                body.cast(Cast::Bits, bits, &Type::BFloat)
            });
            let result = body.binary(operation, left?, right?)?;
            to_word(body, result)
        });
    }
}

fn define(
    module: &mut Module,
    name: &str,
    signature: (Type, &[Type]),
    body: impl FnOnce(&mut Body<'_>) -> Option<Value>,
) {
    module.define(&format!("__simt_{name}"), Convention::C, signature, body);
}

/// Returns the address of one of the tables that AMD's runtime gives a kernel.
fn amd_table(body: &mut Body<'_>, table: &str) -> Option<Value> {
    const CONSTANT: Type = Type::Pointer { space: 4 };
    let address = body.call(&format!("llvm.amdgcn.{table}.ptr"), CONSTANT, &[])?;
    body.flatten(address)
}

/// Returns a type of this size and alignment, from which LLVM describes the parameter to the
/// runtime.
fn placeholder(size: u64, align: u64) -> Type {
    let unit = match align {
        16 => Type::Vector(4, Box::new(I32)),
        _ => Type::Integer { bits: align * 8 },
    };
    if size == align { unit } else { Type::Array(size / align, Box::new(unit)) }
}
