//! The vector instructions that touch memory, in which each lane has an address of its own.

use super::addressing::Addressing;
use super::atomic::{self, Atomic};
use super::{Width, returns_data};
use crate::machine::Machine;
use crate::space::{Bytes, SHARED_APERTURE, Window};
use crate::syntax::{Kind, Syntax};
use crate::waits::Counter;
use crate::wave::{Lanes, Wave, lanes_of};
use crate::{Result, Target};

pub(super) struct Access {
    addressing: Addressing,
    /// Two for the instructions that have two addresses in shared memory, and otherwise one.
    offsets: Vec<i64>,
    verb: Verb,
    destination: Option<Kind>,
    /// Whether it counts among the wave's loads. From gfx10, stores have their own counter.
    is_counted: bool,
}

enum Verb {
    Load {
        first: usize,
        width: Width,
    },
    /// The first register of the data for each offset.
    Store {
        data: Vec<usize>,
        width: Width,
    },
    Atomic {
        result: Option<usize>,
        data: usize,
        compared: Option<usize>,
        atomic: Atomic,
    },
}

impl Access {
    pub fn decode(syntax: &mut Syntax, target: Target) -> Result<Option<Self>> {
        let returns = returns_data(syntax);
        let (family, name) = syntax.name.split_once('_').unwrap_or_default();
        let kind = |index: usize| syntax.operand(index).map(|operand| operand.kind);
        let (start, last) = (usize::from(returns), syntax.operands.len().saturating_sub(1));
        let addressing = match family {
            "flat" => Addressing::Flat(kind(start)?),
            "global" => Addressing::Global(kind(start)?, kind(last)?),
            "scratch" => Addressing::Scratch(kind(start)?, kind(last)?),
            "ds" => Addressing::Shared(kind(start)?),
            _ if name.contains("atomic") => return Ok(None),
            _ => Addressing::Buffer {
                lane_offset: kind(1)?,
                descriptor: syntax.scalar(2)?,
                wave_offset: kind(3)?,
            },
        };
        let data = if family == "buffer" { 0 } else { start + 1 };
        let mut destination = returns.then(|| kind(0)).transpose()?;
        syntax.flag("offen");

        let verb = name.split('_').next().unwrap_or_default();
        let is_paired = name.contains("2addr") || verb.ends_with('2') || verb.ends_with("2st64");
        let mut offsets = vec![syntax.number("offset").unwrap_or(0)];
        let verb = match (verb.trim_end_matches("st64").trim_end_matches('2'), Width::of(name)) {
            (verb @ ("load" | "read" | "store" | "write"), Some(width)) => {
                if is_paired {
                    let stride =
                        if name.contains("st64") || name.contains("stride64") { 64 } else { 1 };
                    let offset =
                        |key| syntax.number(key).unwrap_or(0) * stride * width.bytes as i64;
                    offsets = ["offset0", "offset1"].map(offset).into();
                }
                if let Some(Kind::Vector { half, .. }) = &mut destination {
                    *half = width.half;
                }
                if matches!(verb, "load" | "read") {
                    Verb::Load { first: syntax.vector(0)?, width }
                } else {
                    let data = (data..data + offsets.len()).map(|index| syntax.vector(index));
                    Verb::Store { data: data.collect::<Result<_>>()?, width }
                }
            }
            _ => {
                let name = name.trim_start_matches("atomic_").replace("_rtn", "");
                let Some(atomic) = atomic::find(&name).filter(|_| !is_paired) else {
                    return Ok(None);
                };
                let compared = match family {
                    _ if !name.starts_with("cmp") => None,
                    "ds" => Some(syntax.vector(data + 1)?),
                    _ => Some(syntax.vector(data)? + atomic.bytes / 4),
                };
                let result = returns.then(|| syntax.vector(0)).transpose()?;
                Verb::Atomic { result, data: syntax.vector(data)?, compared, atomic }
            }
        };
        let is_counted = returns || target.major() == 9;
        Ok(Some(Self { addressing, offsets, verb, destination, is_counted }))
    }

    pub fn run(&self, machine: &mut Machine) -> Result {
        // Both addresses come first, since the first load may overwrite their register.
        let mut addresses = [[0; 64]; 2];
        for (offset, addresses) in self.offsets.iter().zip(&mut addresses) {
            self.addressing.addresses(machine.wave, *offset, addresses)?;
        }
        let mut lanes = Touched { machine, used_shared: false, used_other: false };
        for (index, addresses) in addresses[..self.offsets.len()].iter().enumerate() {
            // With a constant width, the compiler makes a tight loop of each.
            match self.verb.bytes() {
                4 => self.verb.run(&mut lanes, addresses, index, 4),
                8 => self.verb.run(&mut lanes, addresses, index, 8),
                16 => self.verb.run(&mut lanes, addresses, index, 16),
                bytes => self.verb.run(&mut lanes, addresses, index, bytes),
            }?;
        }
        // A flat access counts as both kinds, and its data come with the kind that it really is.
        let Wave { waits, pc, .. } = lanes.machine.wave;
        if matches!(self.addressing, Addressing::Shared(_) | Addressing::Flat(_)) {
            waits.issue(Counter::Shared, self.destination.filter(|_| lanes.used_shared), *pc);
        }
        if self.is_counted && !matches!(self.addressing, Addressing::Shared(_)) {
            waits.issue(Counter::Vector, self.destination.filter(|_| lanes.used_other), *pc);
        }
        Ok(())
    }
}

/// A machine, and the kinds of memory that one instruction's lanes have touched in it.
struct Touched<'a, 'wave, 'card> {
    machine: &'a mut Machine<'wave, 'card>,
    used_shared: bool,
    used_other: bool,
}

impl Touched<'_, '_, '_> {
    /// Calls `visit` with the registers, each active lane and its bytes.
    #[inline(always)]
    fn each(
        &mut self,
        addresses: &Lanes<u64>,
        len: usize,
        visit: impl Fn(&mut [Lanes], usize, Bytes) -> Result,
    ) -> Result {
        let mut window = Window::NONE;
        for lane in lanes_of(self.machine.wave.exec()) {
            let address = addresses[lane];
            let bytes = window.bytes(address, len, lane).or_else(|| {
                let Machine { wave, shared, global, .. } = self.machine;
                window = Window::around(wave, shared, global, address);
                self.used_shared |= window.start == SHARED_APERTURE;
                self.used_other |= window.start != SHARED_APERTURE;
                window.bytes(address, len, lane)
            });
            let miss = || format!("in lane {lane}, {}", window.miss(address, len));
            visit(&mut self.machine.wave.vectors, lane, bytes.ok_or_else(miss)?)?;
        }
        Ok(())
    }
}

impl Verb {
    fn bytes(&self) -> usize {
        match self {
            Self::Load { width, .. } | Self::Store { width, .. } => width.bytes,
            Self::Atomic { atomic, .. } => atomic.bytes,
        }
    }

    /// Does the work for the offset of this index.
    #[inline(always)]
    fn run(&self, lanes: &mut Touched, addresses: &Lanes<u64>, index: usize, len: usize) -> Result {
        let count = len.div_ceil(4);
        match self {
            Self::Load { first, width } => lanes.each(
                addresses,
                len,
                #[inline(always)]
                |registers, lane, bytes| {
                    let mut words = [0; 4];
                    bytes.load(&mut words);
                    for (register, word) in
                        registers[first + index * count..][..count].iter_mut().zip(words)
                    {
                        register[lane] =
                            if len < 4 { width.extend(word, register[lane]) } else { word };
                    }
                    Ok(())
                },
            ),
            Self::Store { data, width } => lanes.each(
                addresses,
                len,
                #[inline(always)]
                |registers, lane, bytes| {
                    let mut words = [0; 4];
                    for (register, word) in registers[data[index]..][..count].iter().zip(&mut words)
                    {
                        *word = register[lane] >> (16 * width.half.unwrap_or(0));
                    }
                    bytes.store(&words);
                    Ok(())
                },
            ),
            Self::Atomic { result, data, compared, atomic } => {
                lanes.each(addresses, len, |registers, lane, bytes| {
                    if bytes.is_remote && !atomic.crosses_pcie {
                        return Err(
                            "PCIe cannot carry this atomic operation to the host's memory".into()
                        );
                    }
                    let read = |first: usize| {
                        let words = registers[first..][..count].iter().rev();
                        words.fold(0, |sum, register| sum << 32 | u64::from(register[lane]))
                    };
                    let (data, compared) = (read(*data), compared.map_or(0, read));
                    let old = bytes.update(|old| (atomic.apply)(old, data, compared))?;
                    if let Some(first) = result {
                        for (word, register) in registers[*first..][..count].iter_mut().enumerate()
                        {
                            register[lane] = (old >> (32 * word)) as u32;
                        }
                    }
                    Ok(())
                })
            }
        }
    }
}
