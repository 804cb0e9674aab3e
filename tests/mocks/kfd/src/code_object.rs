//! The code objects that the runtime has loaded, and which kernel a descriptor belongs to.

use std::path::Path;
use std::{env, slice};

use object::elf::{PF_W, PT_LOAD};
use object::read::elf::{ElfFile64, ProgramHeader};
use object::{LittleEndian, Object, ObjectSymbol};
use parking_lot::Mutex;
use simt_test_mock_amdgpu::{Program, Target};

use crate::fail;
use crate::memory::View;

static SEEN: Mutex<Vec<&'static CodeObject>> = Mutex::new(Vec::new());

pub(crate) struct CodeObject {
    file: &'static [u8],
    /// Each kernel's name, and its descriptor's address counted from where the object is loaded.
    kernels: Vec<(&'static str, u64)>,
    /// The address and contents of each segment that never changes.
    constant_segments: Vec<(u64, &'static [u8])>,
    /// An object for a generic target may run on different cards.
    programs: Mutex<Vec<(Target, &'static Program)>>,
}

/// A kernel of a code object that lies in a card's memory.
pub(crate) struct LoadedKernel {
    pub object: &'static CodeObject,
    pub name: &'static str,
    pub base: u64,
}

/// Keeps a copy of a file that the runtime is about to load. A damaged one is the runtime's to
/// refuse.
pub(crate) fn remember(file: &[u8]) {
    let mut seen = SEEN.lock();
    if !seen.iter().any(|object| object.file == file)
        && let Some(object) = CodeObject::parse(file.to_vec().leak())
    {
        seen.push(Box::leak(Box::new(object)));
    }
}

/// The kernel whose descriptor lies at this address.
pub(crate) fn kernel_at(view: View, descriptor: u64) -> Option<LoadedKernel> {
    let seen = SEEN.lock().clone();
    seen.into_iter().rev().find_map(|object| {
        object.kernels.iter().find_map(|&(name, address)| {
            let base = descriptor.checked_sub(address).filter(|base| base % 4096 == 0)?;
            object.lies_at(view, base).then_some(LoadedKernel { object, name, base })
        })
    })
}

impl CodeObject {
    fn parse(file: &'static [u8]) -> Option<Self> {
        let elf = ElfFile64::<LittleEndian>::parse(file).ok()?;
        let kernels = elf.dynamic_symbols().filter_map(|symbol| {
            Some((symbol.name().ok()?.strip_suffix(".kd")?, symbol.address()))
        });
        let constant_segments = elf.elf_program_headers().iter().filter_map(|segment| {
            let is_loaded = segment.p_type(LittleEndian) == PT_LOAD;
            (is_loaded && segment.p_flags(LittleEndian) & PF_W == 0).then_some(())?;
            Some((segment.p_vaddr(LittleEndian), segment.data(LittleEndian, file).ok()?))
        });
        let (kernels, constant_segments) = (kernels.collect(), constant_segments.collect());
        Some(Self { file, kernels, constant_segments, programs: Mutex::default() })
    }

    fn lies_at(&self, view: View, base: u64) -> bool {
        self.constant_segments.iter().all(|(address, contents)| {
            view.try_reach(base + address, contents.len() as u64).is_some_and(|loaded| {
                // SAFETY: `try_reach` found the range in memory that is mapped.
                *contents == unsafe { slice::from_raw_parts(loaded, contents.len()) }
            })
        })
    }

    /// The object's instructions, which are disassembled when one of its kernels first runs.
    pub fn program(&self, target: Target) -> &'static Program {
        let mut programs = self.programs.lock();
        if let Some((_, program)) = programs.iter().find(|(known, _)| *known == target) {
            return program;
        }
        let objdump = env::var_os("SIMT_MOCK_OBJDUMP").unwrap_or_default();
        let program = Program::disassemble(Path::new(&objdump), self.file, target);
        let program = program.unwrap_or_else(|e| fail(format_args!("cannot run {objdump:?}: {e}")));
        programs.push_mut((target, Box::leak(Box::new(program)))).1
    }
}
