//! Telling the observer of an instruction's accesses.

use super::operation::{Operation, Width};
use super::port::Target;
use crate::inst::{Code, Inst, Part, VGPR};
use crate::machine::Machine;
use crate::simd::vectorised;
use crate::suspects::Place;
use crate::wave::{ROW, halves, lanes_of};
use crate::{Access, Generation, Scope, Space, WaveAccess};

/// What some lanes do, and where their results go.
#[derive(Clone, Copy)]
pub(super) struct Transfer {
    pub(super) operation: Operation,
    pub(super) lanes: u64,
    pub(super) result: Option<Code>,
    /// The first register of what a store stores, or of an atomic's operand.
    pub(super) data: Option<Code>,
}

impl Transfer {
    pub(super) fn of(operation: Operation, inst: &Inst, lanes: u64) -> Self {
        let returns = match operation {
            Operation::Load(_) => inst.shape.moves != Some([0; 3]) && !inst.memory.to_lds,
            Operation::Store(_) => false,
            Operation::Atomic(_) => inst.memory.returns,
        };
        let has_data = !matches!(operation, Operation::Load(_)) && inst.shape.moves != Some([0; 3]);
        let data = Some(inst.src[1].code).filter(|&code| has_data && !inst.memory.to_lds && code >= VGPR);
        Self { operation, lanes, result: returns.then_some(inst.dst.code), data }
    }

    /// The part of a register that its narrow data is in.
    fn part(self) -> Part {
        match self.operation {
            Operation::Load(width) | Operation::Store(width) => width.part,
            Operation::Atomic(_) => Part::WHOLE,
        }
    }

    /// What is left of it in a buffer that ends `room` bytes on.
    fn clipped(self, room: u64) -> Option<Self> {
        let clip = |width| Width { bytes: room as usize & !3, ..width };
        let operation = match self.operation {
            whole if room >= whole.bytes() as u64 => whole,
            Operation::Load(width) if room >= 4 => Operation::Load(clip(width)),
            Operation::Store(width) if room >= 4 => Operation::Store(clip(width)),
            _ => return None,
        };
        Some(Self { operation, ..self })
    }
}

impl Machine<'_> {
    #[inline(never)]
    pub(super) fn announce(&mut self, inst: &Inst, space: Space, transfer: Transfer, addresses: &[u64; 64]) {
        let (Transfer { operation, lanes, result, data }, site) = (transfer, self.site(inst));
        let is_coherent = space == Space::Global && self.is_coherent(inst);
        // What a trap handler does is not the kernel's doing.
        let is_heard = lanes != 0 && self.wave.trap.site.is_none();
        let Some(observer) = self.observer.as_mut().filter(|_| is_heard) else { return };
        let (access, size, part) = (operation.access(), operation.bytes() as u32, transfer.part());
        let apart = vectorised!(|addresses| apart(addresses, lanes, size.into()));
        let (run_starts, result) = (lanes & (apart | !(lanes << 1)), result.map(|code| (code, part)));
        let rows = data.map(|code| (self.wave.first_row(code), size.div_ceil(4) as usize * self.wave.halves));
        let registers = rows.and_then(|(first, count)| self.wave.rows.get(first..first + count));
        let access = WaveAccess {
            site,
            lanes,
            space,
            access,
            addresses,
            size,
            is_coherent,
            lds: self.lds,
            run_starts,
            result,
            data: registers.map(|rows| (rows.as_flattened(), part)),
        };
        observer.access(&access, &mut self.wave.suspects);
        match (space, operation, data) {
            (Space::Lds, ..) => self.follow_suspects(transfer, |lane| Place::Lds(addresses[lane] as u32)),
            (Space::Global, Operation::Store(_), Some(first)) if !self.wave.suspects.is_empty() => {
                self.wave.suspects.publish(&mut **observer, (first, part), size, lanes, addresses);
            }
            _ => {}
        }
    }

    /// Before gfx12, `glc` alone is for an atomic at the workgroup's scope.
    fn is_coherent(&self, inst: &Inst) -> bool {
        match self.env.generation {
            Generation::Rdna4 => inst.memory.scope > Scope::Unit,
            _ => inst.memory.scope >= Scope::Agent || inst.memory.returns,
        }
    }

    /// Moves suspects between registers and the workgroup's own memory.
    #[inline(always)]
    fn follow_suspects(&mut self, transfer: Transfer, place: impl Fn(usize) -> Place) {
        let (stored, suspects) = (&mut *self.stored_suspects, &mut self.wave.suspects);
        let (access, size, part) =
            (transfer.operation.access(), transfer.operation.bytes() as u32, transfer.part());
        if stored.is_empty() && (suspects.is_empty() || access != Access::Write) {
            return;
        }
        for lane in lanes_of(transfer.lanes) {
            if let Some(result) = transfer.result {
                stored.load(place(lane), size, lane as u32, (result, part), suspects);
            }
            if access != Access::Read {
                let data = transfer.data.filter(|_| access == Access::Write).map(|first| (first, part));
                stored.store(place(lane), size, lane as u32, data, suspects);
            }
        }
    }

    /// Sorts the active lanes by where they land.
    #[inline(never)]
    pub(super) fn announce_targets(
        &mut self,
        inst: &Inst,
        operation: Operation,
        target: &dyn Fn(usize) -> Target,
    ) {
        let (mut addresses, mut global, mut lds) = ([0; 64], 0, 0);
        let transfer = |lanes| Transfer::of(operation, inst, lanes);
        for lane in lanes_of(self.wave.exec()) {
            match target(lane) {
                Target::Swizzled { origin, stride, offset } => {
                    self.follow_suspects(transfer(1 << lane), |_| Place::Private { origin, stride, offset });
                }
                Target::Lds(address) => (addresses[lane], lds) = (address.into(), lds | 1 << lane),
                Target::Buffer { address, room } if room < operation.bytes() as u64 => {
                    if let Some(rest) = transfer(1 << lane).clipped(room) {
                        self.announce(inst, Space::Global, rest, &[address; 64]);
                    }
                }
                Target::Global(address) | Target::Buffer { address, .. } => {
                    (addresses[lane], global) = (address, global | 1 << lane);
                }
            }
        }
        self.announce(inst, Space::Lds, transfer(lds), &addresses);
        self.announce(inst, Space::Global, transfer(global), &addresses);
    }

    #[inline(never)]
    pub(super) fn announce_scalar(&mut self, inst: &Inst, operation: Operation, target: Target) {
        let (address, room) = match target {
            Target::Buffer { address, room } => (address, room),
            Target::Global(address) => (address, u64::MAX),
            Target::Swizzled { .. } | Target::Lds(_) => return,
        };
        let first_lane = 1 << (self.wave.exec().trailing_zeros() % 64);
        if let Some(transfer) = Transfer::of(operation, inst, first_lane).clipped(room) {
            self.announce(inst, Space::Global, transfer, &[address; 64]);
        }
    }
}

/// The lanes that start neither within the bytes of the lane before nor right after them.
#[inline(always)]
fn apart(addresses: &[u64; 64], lanes: u64, size: u64) -> u64 {
    let mut apart = 0;
    for (half, _) in halves(lanes) {
        // The two windows overlap by a lane, so that both are whole rows.
        let first = half * (ROW - 1);
        let steps = addresses[first + 1..][..ROW].iter().zip(&addresses[first..][..ROW]);
        let mut bits = 0;
        for (index, (address, before)) in steps.enumerate() {
            bits |= u64::from((address.wrapping_sub(*before) > size) | (address < before)) << index;
        }
        apart |= bits << (first + 1);
    }
    apart
}
