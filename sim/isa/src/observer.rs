//! Watching what waves do, for a checker outside the interpreter.

use std::ops::Range;

use crate::inst::{Code, Inst, Part, VGPR};
use crate::machine::Machine;
use crate::wave::{Wave, join, lanes_of};
use crate::{Access, Site, Suspects, Tag};

/// Hears of one workgroup's accesses, calls and barriers, each just before it takes effect.
pub trait Observer {
    /// Lanes access LDS or global memory. Private memory is left out.
    fn access(&mut self, access: &WaveAccess, suspects: &mut Suspects);

    /// Bytes that were [suspected](Suspects::add), or a value made from them, reach global memory, an address
    /// or a branch in this lane, or can be followed no further.
    fn used(&mut self, tag: &Tag, lane: u32, how: Use);

    /// A wave calls, returns, or jumps through a register.
    fn jump(&mut self, jump: &mut Jump);

    /// A wave reaches the workgroup's barrier. On gfx12 it may go on for a while before it waits.
    fn barrier_signalled(&mut self, wave: u32);

    /// Every wave that has not ended has reached the barrier.
    fn barrier_released(&mut self);

    /// A wave writes back or invalidates caches, as a fence for the whole GPU or more does.
    fn fence(&mut self);

    /// A wave reaches a global wave sync instruction: a barrier for this many waves, or else a semaphore.
    fn gws_reached(&mut self, parties: Option<u64>);

    /// A wave goes on from such an instruction.
    fn gws_passed(&mut self, parties: Option<u64>);
}

/// What a lane does with a value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Use {
    /// Stores it in global memory.
    Stored {
        /// Where its doubtful bytes go, from the first to the last.
        bytes: Range<u64>,
        /// Whether they are still as they were loaded.
        is_copy: bool,
    },
    /// Gives it to an instruction whose effect on it is not known exactly.
    Lost,
    /// Anything else.
    Computed,
}

/// The memory that an access lands in, after flat addresses have been resolved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Space {
    /// Anything with a GPU address that the kernel computed.
    Global,
    /// The workgroup's LDS. Addresses are offsets into it.
    Lds,
}

/// The accesses that lanes of one instruction make, all of one kind and size.
#[derive(Clone, Copy, Debug)]
pub struct WaveAccess<'a> {
    /// The instruction that makes them.
    pub site: Site,
    /// A bit for each lane that takes part. A scalar access counts as the first active lane's.
    pub lanes: u64,
    /// Which memory.
    pub space: Space,
    /// Read, write or atomic.
    pub access: Access,
    /// Each lane's first byte. Those of lanes that take no part mean nothing.
    pub addresses: &'a [u64; 64],
    /// How many bytes each lane accesses.
    pub size: u32,
    /// Whether its cache bits are those of an atomic or volatile load or store. Before gfx942 and gfx12, such a
    /// store has none.
    pub is_coherent: bool,
    /// The workgroup's LDS before the access.
    pub lds: &'a [u8],
    /// The lanes whose bytes do not adjoin those of the lane before.
    pub(crate) run_starts: u64,
    /// The first register that takes what is read.
    pub(crate) result: Option<(Code, Part)>,
    /// The registers that hold what is stored, or an atomic's operand, each with a dword for every lane.
    pub(crate) data: Option<(&'a [u32], Part)>,
}

impl WaveAccess<'_> {
    /// Whether what is read reaches a register.
    pub fn returns(&self) -> bool {
        self.result.is_some()
    }

    /// Whether the wave makes it once, for all its lanes.
    pub fn is_scalar(&self) -> bool {
        self.result.is_some_and(|(code, _)| code < VGPR)
    }

    /// What is left of it without some lanes, if anything is.
    pub fn without(&self, lanes: u64) -> Option<Self> {
        let lanes = self.lanes & !lanes;
        (lanes != 0).then_some(Self { lanes, run_starts: lanes & (self.run_starts | !(lanes << 1)), ..*self })
    }

    /// Each lane that takes part and its bytes, lowest lane first.
    pub fn each(&self) -> impl Iterator<Item = (u32, Range<u64>)> {
        lanes_of(self.lanes).map(|lane| (lane as u32, self.bytes(lane, lane)))
    }

    /// What a lane stores, or an atomic's operand, if that comes straight from vector registers. Only the first
    /// [`size`](Self::size) bytes count.
    #[inline]
    pub fn data(&self, lane: u32) -> Option<[u8; 16]> {
        let (registers, part) = self.data?;
        let (mut dwords, count) = ([0u32; 4], self.size.div_ceil(4) as usize);
        let lanes = registers.len() / count;
        for (index, dword) in dwords.iter_mut().enumerate().take(count) {
            *dword = (registers[index * lanes + lane as usize] >> part.shift).to_le();
        }
        Some(zerocopy::transmute!(dwords))
    }

    /// The same bytes in fewer pieces: those of neighbouring lanes are joined where they touch.
    #[inline]
    pub fn runs(&self) -> impl Iterator<Item = Range<u64>> {
        self.runs_with_lanes().map(|(_, run)| run)
    }

    /// Each of the [`runs`](Self::runs), after the lanes that make it.
    #[inline]
    pub fn runs_with_lanes(&self) -> impl Iterator<Item = (Range<u32>, Range<u64>)> {
        let run_ends = self.lanes & (self.run_starts | !self.lanes).rotate_right(1);
        let runs = lanes_of(self.run_starts).zip(lanes_of(run_ends));
        runs.map(|(first, last)| (first as u32..last as u32 + 1, self.bytes(first, last)))
    }

    #[inline]
    fn bytes(&self, first: usize, last: usize) -> Range<u64> {
        self.addresses[first]..self.addresses[last].saturating_add(self.size.into())
    }
}

/// A call, a return or a far jump.
#[derive(Debug)]
pub struct Jump<'a> {
    /// The instruction.
    pub site: Site,
    /// Where it leads.
    pub target: u64,
    /// Where a call will return to.
    pub link: Option<u64>,
    wave: &'a mut Wave,
}

impl Jump<'_> {
    /// A bit for each active lane.
    pub fn lanes(&self) -> u64 {
        self.wave.exec()
    }

    /// A lane's `v0` and `v1`, which hold a function's first 64-bit argument and then its result.
    pub fn value(&self, lane: u32) -> u64 {
        let (lane, lanes) = (lane as usize, self.wave.lanes());
        self.wave.vectors(VGPR, 2).map_or(0, |pair| join(pair[lane], pair[lanes + lane]))
    }

    /// Replaces a lane's [`value`](Self::value).
    pub fn set_value(&mut self, lane: u32, value: u64) {
        let (lane, lanes) = (lane as usize, self.wave.lanes());
        if let Ok(pair) = self.wave.vectors_mut(VGPR, 2) {
            (pair[lane], pair[lanes + lane]) = (value as u32, (value >> 32) as u32);
        }
    }
}

impl Machine<'_> {
    pub(crate) fn announce_jump(&mut self, inst: &Inst, target: u64, link: Option<u64>) {
        let site = self.site(inst);
        if let Some(observer) = &mut self.observer {
            observer.jump(&mut Jump { site, target, link, wave: self.wave });
        }
    }
}
