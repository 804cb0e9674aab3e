//! The code objects that the runtime has loaded, and which kernel a descriptor belongs to.

use std::ops::Range;
use std::slice;

use object::elf::{PF_W, PT_LOAD};
use object::read::elf::{ElfFile64, ProgramHeader};
use object::{LittleEndian, Object, ObjectSymbol};
use parking_lot::Mutex;
use simt_core::image::KernelInfo;

use crate::memory::View;

static SEEN: Mutex<Vec<&'static CodeObject>> = Mutex::new(Vec::new());

pub(crate) struct CodeObject {
    pub file: &'static [u8],
    kernels: Vec<KernelInfo>,
    /// Each symbol's name and addresses, counted from where the object is loaded.
    symbols: Vec<(&'static str, Range<u64>)>,
    /// The address and contents of each segment that never changes.
    constant_segments: Vec<(u64, &'static [u8])>,
}

/// A kernel of a code object that lies in a card's memory.
pub(crate) struct LoadedKernel {
    pub object: &'static CodeObject,
    pub info: &'static KernelInfo,
    base: u64,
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
        object.symbols.iter().find_map(|(symbol, addresses)| {
            let base = descriptor.checked_sub(addresses.start).filter(|base| base % 4096 == 0)?;
            let name = symbol.strip_suffix(".kd").filter(|_| object.lies_at(view, base))?;
            let info = object.kernels.iter().find(|kernel| kernel.name == name)?;
            Some(LoadedKernel { object, info, base })
        })
    })
}

impl CodeObject {
    fn parse(file: &'static [u8]) -> Option<Self> {
        let elf = ElfFile64::<LittleEndian>::parse(file).ok()?;
        let symbols = elf.dynamic_symbols().chain(elf.symbols()).filter_map(|symbol| {
            Some((symbol.name().ok()?, symbol.address()..symbol.address() + symbol.size()))
        });
        let constant_segments = elf.elf_program_headers().iter().filter_map(|segment| {
            let is_loaded = segment.p_type(LittleEndian) == PT_LOAD;
            (is_loaded && segment.p_flags(LittleEndian) & PF_W == 0).then_some(())?;
            Some((segment.p_vaddr(LittleEndian), segment.data(LittleEndian, file).ok()?))
        });
        Some(Self {
            file,
            kernels: simt_core::image::inspect(file).ok()?.pop()?.kernels,
            symbols: symbols.collect(),
            constant_segments: constant_segments.collect(),
        })
    }

    fn lies_at(&self, view: View, base: u64) -> bool {
        self.constant_segments.iter().all(|(address, contents)| {
            view.try_reach(base + address, contents.len() as u64).is_some_and(|loaded| {
                // SAFETY: `try_reach` found the range in memory that is mapped.
                *contents == unsafe { slice::from_raw_parts(loaded, contents.len()) }
            })
        })
    }
}

impl LoadedKernel {
    /// Where a symbol of the kernel's code object lies on the card.
    pub fn symbol(&self, name: &str) -> Option<Range<u64>> {
        let (_, addresses) = self.object.symbols.iter().find(|(symbol, _)| *symbol == name)?;
        Some(self.base + addresses.start..self.base + addresses.end)
    }

    /// Whether the kernel reads the program counter, as it must to reach a global or a function.
    pub fn may_use_globals(&self, view: View) -> bool {
        /// `s_getpc_b64` without its destination, on gfx9, gfx10, and from gfx11.
        const GET_PC: [u32; 3] = [0xbe80_1c00, 0xbe80_1f00, 0xbe80_4700];
        self.symbol(&self.info.name).is_none_or(|code| {
            let code = view.read(code.start, (code.end - code.start) as usize);
            let mut words = code.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word));
            words.any(|word| GET_PC.contains(&(word & 0xff80_ffff)))
        })
    }
}
