//! Writes LLVM modules whose functions have no branches.
//!
//! Rust's toolchain links bitcode but has no assembler for it. Every later LLVM reads today's
//! bitcode, so what is written here does not age. The numbers are those of `LLVMBitCodes.h`.

use super::bitstream::Bitstream;

/// The services of AMD's runtime that no Rust kernel uses. LLVM asks for each unless it can prove
/// that, and the runtime refuses a kernel that asks for host calls on a host without PCIe atomics.
const AMD_KERNEL_ATTRIBUTES: [&str; 5] = [
    "amdgpu-no-hostcall-ptr",
    "amdgpu-no-heap-ptr",
    "amdgpu-no-multigrid-sync-arg",
    "amdgpu-no-default-queue",
    "amdgpu-no-completion-action",
];

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Type {
    Void,
    BFloat,
    Float,
    Double,
    Integer { bits: u64 },
    Pointer { space: u64 },
    Array(u64, Box<Type>),
    Vector(u64, Box<Type>),
    IrFunction(Box<Type>, Vec<Type>),
}

#[derive(Clone, Copy)]
pub(super) enum Value {
    Variable(usize),
    Constant(usize),
    /// A parameter, or after those the result of an instruction.
    Local(usize),
}

#[derive(Clone, Copy)]
pub(super) enum Ordering {
    Relaxed = 2,
    Acquire = 3,
    Release = 4,
    Sequential = 6,
}

#[derive(Clone, Copy)]
pub(super) enum Cast {
    Truncate = 0,
    Widen = 1,
    NarrowFloat = 7,
    WidenFloat = 8,
    Address = 9,
    Bits = 11,
    AddressSpace = 12,
}

/// Of integers or of floats.
#[derive(Clone, Copy)]
pub(super) enum Binary {
    Add = 0,
    Subtract = 1,
    Multiply = 2,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Convention {
    C = 0,
    AmdKernel = 91,
}

enum Operand {
    Number(u64),
    Value(Value),
    IrFunction(usize),
}
use Operand::Number;

struct Instruction {
    code: u64,
    operands: Vec<Operand>,
    has_result: bool,
}

struct IrFunction {
    name: String,
    ty: u64,
    convention: Convention,
    params: usize,
    /// Empty in a declaration.
    body: Vec<Instruction>,
}

struct Variable {
    name: &'static str,
    ty: u64,
    space: u64,
    align: u64,
}

pub(super) struct Module {
    /// Each type's record.
    types: Vec<(u64, Vec<u64>)>,
    scopes: Vec<&'static str>,
    variables: Vec<Variable>,
    functions: Vec<IrFunction>,
    /// The type and the value of each integer.
    constants: Vec<(u64, u64)>,
}

/// The body of a function that is being defined.
pub(super) struct Body<'a> {
    module: &'a mut Module,
    instructions: Vec<Instruction>,
    locals: usize,
}

impl Module {
    pub fn new() -> Self {
        // The first two scopes have fixed numbers; the second is the whole system.
        let scopes = vec!["singlethread", ""];
        let (variables, functions) = (Vec::new(), Vec::new());
        Self { types: Vec::new(), scopes, variables, functions, constants: Vec::new() }
    }

    /// Declares a variable that is defined elsewhere.
    pub fn variable(&mut self, name: &'static str, ty: &Type, space: u64, align: u64) -> Value {
        let ty = self.type_id(ty);
        self.variables.push(Variable { name, ty, space, align });
        Value::Variable(self.variables.len() - 1)
    }

    /// Defines a function that returns what `body` does. Its parameters are the first locals.
    pub fn define(
        &mut self,
        name: &str,
        convention: Convention,
        (result, params): (Type, &[Type]),
        body: impl FnOnce(&mut Body<'_>) -> Option<Value>,
    ) {
        const RETURN: u64 = 10;
        let index = self.function(name, result, params);
        let mut builder = Body { module: self, instructions: Vec::new(), locals: params.len() };
        let returned = body(&mut builder);
        builder.push(RETURN, returned.map(Operand::Value).into_iter().collect(), false);
        self.functions[index].body = builder.instructions;
        self.functions[index].convention = convention;
    }

    fn function(&mut self, name: &str, result: Type, params: &[Type]) -> usize {
        self.functions.iter().position(|function| function.name == name).unwrap_or_else(|| {
            let ty = self.type_id(&Type::IrFunction(Box::new(result), params.to_vec()));
            let (name, convention, params) = (name.to_owned(), Convention::C, params.len());
            self.functions.push(IrFunction { name, ty, convention, params, body: Vec::new() });
            self.functions.len() - 1
        })
    }

    fn type_id(&mut self, ty: &Type) -> u64 {
        let record = match ty {
            Type::Void => (2, vec![]),
            Type::BFloat => (23, vec![]),
            Type::Float => (3, vec![]),
            Type::Double => (4, vec![]),
            Type::Integer { bits } => (7, vec![*bits]),
            Type::Pointer { space } => (25, vec![*space]),
            Type::Array(len, element) => (11, vec![*len, self.type_id(element)]),
            Type::Vector(len, element) => (12, vec![*len, self.type_id(element)]),
            Type::IrFunction(result, params) => {
                let types = [&**result].into_iter().chain(params).map(|ty| self.type_id(ty));
                (21, [0 /* not variadic */].into_iter().chain(types).collect())
            }
        };
        intern(&mut self.types, record)
    }

    pub fn write(&self, triple: &str, data_layout: &str) -> Vec<u8> {
        const MODULE: u64 = 8;
        const STRING_TABLE: u64 = 23;
        let mut names = String::new();
        let mut stream = Bitstream::new(*b"BC\xC0\xDE");
        stream.block(MODULE, |stream| {
            stream.record(1, &[2]); // The version in which names are in the string table.
            self.write_tables(stream);
            stream.text(2, triple);
            stream.text(3, data_layout);
            self.write_symbols(stream, &mut names);
            self.write_constants(stream);
            for function in self.functions.iter().filter(|function| !function.body.is_empty()) {
                self.write_body(stream, function);
            }
        });
        stream.block(STRING_TABLE, |stream| stream.blob(1, names.as_bytes()));
        stream.finish()
    }

    fn write_tables(&self, stream: &mut Bitstream) {
        const ATTRIBUTE_LISTS: u64 = 9;
        const ATTRIBUTE_GROUPS: u64 = 10;
        const TYPES: u64 = 17;
        const SYNC_SCOPES: u64 = 26;
        const OF_FUNCTION: u64 = u32::MAX as u64;
        const ALWAYS_INLINE: u64 = 2;
        const NO_UNWIND: u64 = 18;
        const CONVERGENT: u64 = 43;
        const NAMED: u64 = 3;
        let of_all = [OF_FUNCTION, 0, NO_UNWIND, 0, CONVERGENT, 0, ALWAYS_INLINE];
        let named = AMD_KERNEL_ATTRIBUTES
            .iter()
            .flat_map(|name| [NAMED].into_iter().chain(name.bytes().map(u64::from)).chain([0]));
        stream.block(ATTRIBUTE_GROUPS, |stream| {
            stream.record(3, &Vec::from_iter([1].into_iter().chain(of_all)));
            stream.record(3, &Vec::from_iter([2].into_iter().chain(of_all).chain(named.clone())));
        });
        // The first list is for any function that is defined, and the second for AMD's kernels.
        stream
            .block(ATTRIBUTE_LISTS, |stream| (1..=2).for_each(|group| stream.record(2, &[group])));
        stream.block(TYPES, |stream| {
            stream.record(1, &[self.types.len() as u64]);
            self.types.iter().for_each(|(code, operands)| stream.record(*code, operands));
        });
        stream
            .block(SYNC_SCOPES, |stream| self.scopes.iter().for_each(|name| stream.text(1, name)));
    }

    fn write_symbols(&self, stream: &mut Bitstream, names: &mut String) {
        const VARIABLE: u64 = 7;
        const FUNCTION: u64 = 8;
        const EXPLICIT_TYPE: u64 = 2;
        const EXTERNAL: u64 = 0;
        const HIDDEN: u64 = 1;
        const PROTECTED: u64 = 2;
        let mut store = |name: &str| {
            names.push_str(name);
            ((names.len() - name.len()) as u64, name.len() as u64)
        };
        for Variable { name, ty, space, align } in &self.variables {
            let ((at, len), kind) = (store(name), space << 2 | EXPLICIT_TYPE);
            let align = u64::from(align.ilog2()) + 1;
            stream.record(VARIABLE, &[at, len, *ty, kind, 0, EXTERNAL, align, 0, HIDDEN]);
        }
        for IrFunction { name, ty, convention, body, .. } in &self.functions {
            let ((at, len), defined) = (store(name), u64::from(!body.is_empty()));
            let is_kernel = *convention == Convention::AmdKernel;
            let (visibility, attributes) = if is_kernel { (PROTECTED, 2) } else { (0, defined) };
            let convention = *convention as u64;
            let head = [at, len, *ty, convention, 1 - defined, EXTERNAL];
            stream.record(FUNCTION, &[&head[..], &[attributes, 0, 0, visibility]].concat());
        }
    }

    fn write_constants(&self, stream: &mut Bitstream) {
        const CONSTANTS: u64 = 11;
        const SET_TYPE: u64 = 1;
        const INTEGER: u64 = 4;
        stream.block(CONSTANTS, |stream| {
            for &(ty, value) in &self.constants {
                stream.record(SET_TYPE, &[ty]);
                stream.record(INTEGER, &[value << 1]); // The lowest bit is the sign.
            }
        });
    }

    /// An operand is written as the distance back to it, among all of the module's values.
    fn write_body(&self, stream: &mut Bitstream, function: &IrFunction) {
        const BODY: u64 = 12;
        let first_constant = self.variables.len() + self.functions.len();
        let first_local = first_constant + self.constants.len();
        let mut next = first_local + function.params;
        stream.block(BODY, |stream| {
            stream.record(1, &[1]); // It has one basic block.
            for Instruction { code, operands, has_result } in &function.body {
                let encode = |operand: &Operand| match *operand {
                    Number(number) => number,
                    Operand::Value(Value::Variable(index)) => (next - index) as u64,
                    Operand::IrFunction(index) => (next - self.variables.len() - index) as u64,
                    Operand::Value(Value::Constant(index)) => {
                        (next - first_constant - index) as u64
                    }
                    Operand::Value(Value::Local(index)) => (next - first_local - index) as u64,
                };
                stream.record(*code, &operands.iter().map(encode).collect::<Vec<_>>());
                next += usize::from(*has_result);
            }
        });
    }
}

impl Body<'_> {
    /// Calls a function, which is declared by this use.
    pub fn call(&mut self, name: &str, result: Type, args: &[(Type, Value)]) -> Option<Value> {
        const CALL: u64 = 34;
        const EXPLICIT_TYPE: u64 = 1 << 15;
        let has_result = result != Type::Void;
        let (params, args): (Vec<_>, Vec<_>) = args.iter().cloned().unzip();
        let callee = self.module.function(name, result, &params);
        let ty = self.module.functions[callee].ty;
        let head = [Number(0), Number(EXPLICIT_TYPE), Number(ty), Operand::IrFunction(callee)];
        self.push(
            CALL,
            head.into_iter().chain(args.into_iter().map(Operand::Value)).collect(),
            has_result,
        )
    }

    pub fn constant(&mut self, ty: &Type, value: u64) -> Value {
        let ty = self.module.type_id(ty);
        Value::Constant(intern(&mut self.module.constants, (ty, value)) as usize)
    }

    pub fn cast(&mut self, cast: Cast, value: Value, to: &Type) -> Option<Value> {
        const CAST: u64 = 3;
        let to = self.module.type_id(to);
        self.push(CAST, vec![Operand::Value(value), Number(to), Number(cast as u64)], true)
    }

    pub fn binary(&mut self, operation: Binary, left: Value, right: Value) -> Option<Value> {
        const BINARY: u64 = 2;
        let operands = [Operand::Value(left), Operand::Value(right), Number(operation as u64)];
        self.push(BINARY, operands.into(), true)
    }

    /// Returns the same address in the space that Rust's pointers are in.
    pub fn flatten(&mut self, pointer: Value) -> Option<Value> {
        self.cast(Cast::AddressSpace, pointer, &Type::Pointer { space: 0 })
    }

    pub fn fence(&mut self, ordering: Ordering, scope: &'static str) -> Option<Value> {
        const FENCE: u64 = 36;
        let scope = intern(&mut self.module.scopes, scope);
        self.push(FENCE, vec![Number(ordering as u64), Number(scope)], false)
    }

    /// Adds a relaxed `atomicrmw` of the first two parameters, at the value's own alignment.
    pub fn atomic(&mut self, operation: u64, scope: &'static str) -> Option<Value> {
        const ATOMIC: u64 = 59;
        let scope = intern(&mut self.module.scopes, scope);
        let values = [0, 1].map(|param| Operand::Value(Value::Local(param)));
        let numbers =
            [operation, 0 /* not volatile */, Ordering::Relaxed as u64, scope].map(Number);
        self.push(ATOMIC, values.into_iter().chain(numbers).collect(), true)
    }

    fn push(&mut self, code: u64, operands: Vec<Operand>, has_result: bool) -> Option<Value> {
        self.instructions.push(Instruction { code, operands, has_result });
        self.locals += usize::from(has_result);
        has_result.then(|| Value::Local(self.locals - 1))
    }
}

/// Returns the index of `item` in `table`, which gains it if need be.
fn intern<T: PartialEq>(table: &mut Vec<T>, item: T) -> u64 {
    let index = table.iter().position(|known| *known == item).unwrap_or_else(|| {
        table.push(item);
        table.len() - 1
    });
    index as u64
}
