//! Following doubtful bytes from a load to where they matter.
//!
//! Compilers widen loads and hoist them out of conditions, and tiled kernels compute on whatever lies past a
//! matrix's edge and then drop those results. So a bad read is a bug only if its value reaches global memory,
//! an address or a branch. Until then the doubt moves with it, through registers, LDS and private memory.
//!
//! Where an instruction's effect is not known exactly, the doubt is dropped: that can miss a bug, but never
//! invents one.

mod flow;
mod follow;
mod memory;

use std::any::Any;
use std::sync::Arc;

pub(crate) use flow::Flow;
pub(crate) use follow::follow;
pub(crate) use memory::{Place, StoredSuspects};

use crate::WaveAccess;
use crate::inst::{AGPR, Code, NULL, Part, VGPR};

/// What an observer wants to be reminded of.
pub type Tag = Arc<dyn Any + Send + Sync>;

const REGISTERS: usize = AGPR as usize + 256;
/// Codes from here to the vector registers are constants.
const SCALARS: Code = 128;

/// The doubtful bits in one wave's registers.
#[derive(Debug, Default)]
pub struct Suspects {
    /// By code. It is empty until the first suspect.
    registers: Vec<Option<Suspect>>,
    count: usize,
}

/// The same bits of a register, in some lanes.
#[derive(Clone, Debug)]
struct Suspect {
    /// All of them, for a scalar register.
    lanes: u64,
    bits: u32,
    /// Whether they are still as they were loaded.
    is_copy: bool,
    tag: Tag,
}

impl Suspect {
    fn within(&self, lanes: u64, bits: u32) -> Option<Self> {
        let (lanes, bits) = (self.lanes & lanes, self.bits & bits);
        (lanes != 0 && bits != 0).then(|| Self { lanes, bits, ..self.clone() })
    }

    fn computed(self, bits: u32) -> Self {
        Self { bits, is_copy: false, ..self }
    }
}

impl Suspects {
    /// Has [`Observer::used`](crate::Observer::used) called if a lane uses these bytes of what `load`
    /// reads, of which each has a bit.
    pub fn add(&mut self, load: &WaveAccess, lane: u32, bytes: u64, tag: &Tag) {
        if let Some(result) = load.result {
            self.add_loaded(result, lane, bytes & u64::MAX >> (64 - load.size), true, tag);
        }
    }

    fn add_loaded(
        &mut self,
        (first, part): (Code, Part),
        lane: u32,
        mut bytes: u64,
        is_copy: bool,
        tag: &Tag,
    ) {
        let lanes = if first < VGPR { u64::MAX } else { 1 << lane };
        let mut register = first;
        while bytes != 0 {
            let bits = u32::from_le_bytes([0, 1, 2, 3].map(|byte| (bytes >> byte & 1) as u8 * 0xff));
            self.merge(register, Suspect { lanes, bits: bits << part.shift, is_copy, tag: tag.clone() });
            (register, bytes) = (register + 1, bytes >> 4);
        }
    }

    #[inline(always)]
    pub(crate) fn is_empty(&self) -> bool {
        self.count == 0
    }

    #[inline]
    fn get(&self, register: Code) -> Option<&Suspect> {
        self.registers.get(usize::from(register))?.as_ref()
    }

    /// A register has one suspect, so two that differ in both lanes and bits keep only what is sure.
    fn merge(&mut self, register: Code, new: Suspect) {
        let is_register = register < SCALARS && register != NULL || register >= VGPR;
        if !is_register || new.lanes == 0 || new.bits == 0 {
            return;
        }
        self.registers.resize(REGISTERS, None);
        let Some(slot) = self.registers.get_mut(usize::from(register)) else { return };
        match slot {
            Some(old) if old.lanes == new.lanes => old.bits |= new.bits,
            Some(old) if old.bits & new.bits != 0 => {
                old.lanes |= new.lanes;
                old.bits &= new.bits;
            }
            Some(old) => *old = new,
            None => {
                *slot = Some(new);
                self.count += 1;
            }
        }
    }

    /// These bits of these lanes get new values.
    #[inline]
    fn overwrite(&mut self, register: Code, lanes: u64, bits: u32) {
        let Some(Some(old)) = self.registers.get_mut(usize::from(register)) else { return };
        if old.bits & !bits == 0 {
            old.lanes &= !lanes;
        } else if old.lanes & lanes != 0 {
            old.bits &= !bits;
        }
        if old.lanes == 0 {
            self.registers[usize::from(register)] = None;
            self.count -= 1;
        }
    }

    /// What is doubtful among some lanes' bits of a register. Those lanes are forgotten, so that an observer hears once.
    #[inline]
    fn take(&mut self, register: Code, lanes: u64, bits: u32) -> Option<Suspect> {
        let suspect = self.get(register)?.within(lanes, bits)?;
        self.overwrite(register, if register < VGPR { u64::MAX } else { lanes }, u32::MAX);
        Some(suspect)
    }
}
