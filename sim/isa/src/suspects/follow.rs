//! What one instruction does with the suspects in its wave's registers.

use std::array;

use super::Suspect;
use super::flow::{Address, Flow, Half, Narrowing, Scalar};
use crate::Use;
use crate::inst::{Code, Dpp, EXEC, Inst, NULL, Rest, Type, VCC, VGPR};
use crate::machine::Machine;
use crate::memory::address_registers;
use crate::wave::{Mode, lanes_of};

const ALL_BITS: u32 = u32::MAX;
const HALVES: [u32; 2] = [0xffff, 0xffff_0000];

/// What an instruction leaves in registers.
#[derive(Default)]
struct Outcome {
    /// Consecutive registers that get new values in the active lanes, and which of their bits do.
    written: (Code, Code, u32),
    /// What is doubtful in the first two of them, or in two parts of the first.
    results: [Option<(Code, Suspect)>; 2],
    /// The scalar registers that get a bit for each lane, and the lanes whose bits are doubtful.
    mask: Option<(Code, Option<Suspect>)>,
}

impl Outcome {
    fn writes(inst: &Inst, dwords: Code) -> Self {
        Self { written: (inst.dst.code, dwords, ALL_BITS), ..Self::default() }
    }

    /// With a suspect for each register that it writes.
    fn with(self, mut result: impl FnMut(Code) -> Option<Suspect>) -> Self {
        let (first, dwords, _) = self.written;
        let result = |dword| if dword < dwords { Some((first + dword, result(dword)?)) } else { None };
        Self { results: [0, 1].map(result), ..self }
    }

    /// With a suspect for each half of the one register that it writes.
    fn with_halves(self, result: impl Fn(usize) -> Option<Suspect>) -> Self {
        let first = self.written.0;
        Self { results: array::from_fn(|half| Some((first, result(half)?.computed(HALVES[half])))), ..self }
    }
}

/// Accounts for an instruction that is about to run.
#[inline(never)]
pub(crate) fn follow(machine: &mut Machine, inst: &Inst) {
    if machine.wave.mode.has(Mode::INDEXES_REGISTERS) {
        return machine.lose_all();
    }
    match inst.pair.as_deref() {
        Some(pair) => {
            pair.each_ref().map(|half| machine.read(half)).into_iter().for_each(|it| machine.write(it))
        }
        None => {
            let outcome = machine.read(inst);
            machine.write(outcome);
        }
    }
}

/// One suspect for two sources of the same result.
fn either(first: Option<Suspect>, second: Option<Suspect>) -> Option<Suspect> {
    match (first, second) {
        (Some(first), Some(second)) => {
            Some(Suspect { lanes: first.lanes | second.lanes, bits: first.bits & second.bits, ..first })
        }
        (first, second) => first.or(second),
    }
}

/// Moves a suspect across lanes: each of `lanes` takes its value from lane `from(lane)`.
fn moved(suspect: &Suspect, lanes: u64, from: impl Fn(usize) -> Option<usize>) -> Option<Suspect> {
    let is_doubtful = |lane: &usize| from(*lane).is_some_and(|from| suspect.lanes >> from & 1 != 0);
    let lanes = lanes_of(lanes).filter(is_doubtful).fold(0, |lanes, lane| lanes | 1 << lane);
    (lanes != 0).then(|| Suspect { lanes, ..suspect.clone() })
}

impl Machine<'_> {
    fn write(&mut self, Outcome { written: (first, dwords, bits), results, mask }: Outcome) {
        let (exec, halves) = (self.wave.exec(), self.wave.halves as Code);
        let suspects = &mut self.wave.suspects;
        let lanes = if first < VGPR { u64::MAX } else { exec };
        (first..first + dwords).for_each(|register| suspects.overwrite(register, lanes, bits));
        for (register, suspect) in results.into_iter().flatten() {
            suspects.merge(register, if register < VGPR { Suspect { lanes, ..suspect } } else { suspect });
        }
        if let Some((first, suspect)) = mask {
            for half in 0..halves {
                suspects.overwrite(first + half, u64::MAX, ALL_BITS);
                if let Some(suspect) = &suspect {
                    let bits = (suspect.lanes >> (32 * half)) as u32;
                    suspects
                        .merge(first + half, Suspect { lanes: u64::MAX, ..suspect.clone().computed(bits) });
                }
            }
        }
        // Which lanes run is a branch.
        if self.wave.suspects.get(EXEC).is_some() || self.wave.suspects.get(EXEC + 1).is_some() {
            self.use_mask(EXEC, u64::MAX);
        }
    }

    /// Reports the suspects that the instruction uses, and says what becomes of the others.
    fn read(&mut self, inst: &Inst) -> Outcome {
        let exec = self.wave.exec();
        match inst.shape.flow {
            Flow::Nothing => Outcome::default(),
            Flow::Memory { address, uses_data } => self.read_memory(inst, address, uses_data),
            Flow::Texels { has_result } => self.read_texels(inst, has_result),
            Flow::Move(dwords) if inst.plain || inst.dpp.is_some() => {
                Outcome::writes(inst, dwords.into()).with(|dword| self.source(inst, 0, dword, exec, ALL_BITS))
            }
            Flow::Move(_) => self.read_lane_wise(inst, Narrowing::None),
            Flow::LaneWise(narrowing) => self.read_lane_wise(inst, narrowing),
            Flow::Select => self.read_select(inst),
            Flow::MovePair => Outcome::writes(inst, 2).with(|index| {
                self.source(inst, index.into(), (inst.op_sel >> index & 1).into(), exec, ALL_BITS)
            }),
            Flow::Dot => Outcome::writes(inst, 1).with(|_| {
                let sources = (0..3).map(|index| self.source(inst, index, 0, exec, ALL_BITS));
                Some(sources.fold(None, either)?.computed(ALL_BITS))
            }),
            Flow::Packed { is_wide, sources } => {
                let side = |side: usize| {
                    let selects = [inst.op_sel, inst.op_sel_hi][side];
                    let sources = (0..sources.into()).map(|index| match usize::from(selects >> index & 1) {
                        dword if is_wide => self.source(inst, index, dword as Code, exec, ALL_BITS),
                        half => self.source(inst, index, 0, exec, HALVES[half]),
                    });
                    sources.fold(None, either)
                };
                match is_wide {
                    true => {
                        Outcome::writes(inst, 2).with(|dword| Some(side(dword.into())?.computed(ALL_BITS)))
                    }
                    false => Outcome::writes(inst, 1).with_halves(side),
                }
            }
            Flow::Mixed(half) => {
                let bits = match half {
                    Half::Both => ALL_BITS,
                    Half::Low => HALVES[0],
                    Half::High => HALVES[1],
                };
                let source = |index: usize| {
                    let is_half = inst.op_sel_hi >> index & 1 != 0;
                    let bits = if is_half { HALVES[usize::from(inst.op_sel >> index & 1)] } else { ALL_BITS };
                    self.source(inst, index, 0, exec, bits)
                };
                let result = (0..3).map(source).fold(None, either);
                Outcome { written: (inst.dst.code, 1, bits), ..Outcome::default() }
                    .with(|_| Some(result.clone()?.computed(bits)))
            }
            Flow::Pack => Outcome::writes(inst, 1).with_halves(|index| {
                self.source(inst, index, 0, exec, self.bits_read(inst, index, Narrowing::None))
            }),
            Flow::PermuteBytes => self.read_permutation(inst),
            Flow::ReadLane | Flow::ReadFirstLane => {
                let lane = match inst.shape.flow {
                    Flow::ReadLane => self.dword(inst, inst.src[1].code).unwrap_or(0),
                    _ => exec.trailing_zeros(),
                };
                let lane = 1 << (lane as usize % self.wave.lanes());
                Outcome::writes(inst, 1).with(|_| self.source(inst, 0, 0, lane, ALL_BITS))
            }
            Flow::Gather => Outcome::writes(inst, 1).with(|_| {
                let data = self.wave.suspects.get(inst.src[1].code)?;
                let addresses = self.wave.vector(inst.src[0].code).ok()?;
                let from = |lane: usize| addresses[lane].wrapping_add_signed(inst.immediate) as usize / 4;
                moved(data, exec, |lane| Some(from(lane) % self.wave.lanes()))
            }),
            Flow::Shuffle(index) => {
                let result = self.in_every_lane(inst, index.into());
                Outcome::writes(inst, 1).with(|_| result.clone())
            }
            Flow::Matrix(most) => {
                let accumulates = inst.src[2].code == inst.dst.code;
                let result = self.in_every_lane(inst, 0).or_else(|| self.in_every_lane(inst, 1));
                Outcome {
                    results: [result.map(|suspect| (inst.dst.code, suspect.computed(ALL_BITS))), None],
                    ..Outcome::writes(inst, if accumulates { 0 } else { most.into() })
                }
            }
            Flow::Exchange => {
                for register in [inst.dst.code, inst.src[0].code].into_iter().filter(|&code| code >= VGPR) {
                    let suspect = self.wave.suspects.take(register, u64::MAX, ALL_BITS);
                    self.lose(suspect);
                }
                Outcome::default()
            }
            Flow::Indexed => {
                self.lose_all();
                Outcome::default()
            }
            Flow::Scalar { operation, is_wide } => self.read_scalar(inst, operation, 1 + Code::from(is_wide)),
            Flow::BranchOnVcc => {
                self.use_mask(VCC, u64::MAX);
                Outcome::default()
            }
        }
    }

    /// What is doubtful among some lanes' bits of one dword of a source.
    #[inline]
    fn source(&self, inst: &Inst, index: usize, dword: Code, lanes: u64, bits: u32) -> Option<Suspect> {
        let code = inst.src[index].code;
        let suspect = self.wave.suspects.get(code + dword).filter(|_| code != NULL)?;
        match &inst.dpp {
            Some(dpp) if index == 0 => {
                let from = |lane: usize| (dpp.from[lane] != Dpp::NO_LANE).then_some(dpp.from[lane].into());
                moved(suspect, lanes & dpp.enabled, from)?.within(lanes, bits)
            }
            _ => suspect.within(lanes, bits),
        }
    }

    /// For an instruction that mixes lanes: a source of which no lane can be trusted.
    fn in_every_lane(&mut self, inst: &Inst, index: usize) -> Option<Suspect> {
        let exec = self.wave.exec();
        let mut suspect = self.source(inst, index, 0, exec, ALL_BITS);
        self.lose(suspect.take_if(|suspect| suspect.lanes != exec));
        suspect
    }

    /// The lanes whose bits of a mask in scalar registers are doubtful.
    fn mask(&self, first: Code, lanes: u64) -> Option<Suspect> {
        let half = |half: Code| {
            let suspect = self.wave.suspects.get(first + half)?;
            let lanes = lanes & u64::from(suspect.bits) << (32 * half);
            (lanes != 0).then(|| Suspect { lanes, ..suspect.clone().computed(ALL_BITS) })
        };
        (0..self.wave.halves as Code).map(half).fold(None, either)
    }

    fn use_mask(&mut self, first: Code, lanes: u64) {
        if let (Some(suspect), Some(observer)) = (self.mask(first, lanes), &mut self.observer) {
            lanes_of(suspect.lanes).for_each(|lane| observer.used(&suspect.tag, lane as u32, Use::Computed));
        }
        for register in first..first + self.wave.halves as Code {
            self.wave.suspects.overwrite(register, u64::MAX, ALL_BITS);
        }
    }

    #[inline]
    fn use_registers(&mut self, first: Code, dwords: Code, bits: u32) {
        let lanes = if first < VGPR { self.wave.exec().max(1) } else { self.wave.exec() };
        if let Some(observer) = self.observer.as_mut().filter(|_| first != NULL) {
            for register in first..first + dwords {
                let Some(suspect) = self.wave.suspects.take(register, lanes, bits) else { continue };
                let users = if register < VGPR { lanes & lanes.wrapping_neg() } else { suspect.lanes };
                lanes_of(users).for_each(|lane| observer.used(&suspect.tag, lane as u32, Use::Computed));
            }
        }
    }

    /// Tells the observer that a suspect goes where it cannot be followed.
    fn lose(&mut self, suspect: Option<Suspect>) {
        if let (Some(suspect), Some(observer)) = (suspect, &mut self.observer) {
            observer.used(&suspect.tag, suspect.lanes.trailing_zeros(), Use::Lost);
        }
    }

    fn lose_all(&mut self) {
        std::mem::take(&mut self.wave.suspects).registers.into_iter().for_each(|suspect| self.lose(suspect));
    }

    /// What a store stores is followed once its addresses are known.
    fn read_memory(&mut self, inst: &Inst, address: Address, uses_data: bool) -> Outcome {
        let indices = Code::from(inst.memory.indexed) + Code::from(inst.memory.offset);
        let (address_dwords, base_dwords) = match address {
            Address::Implied => (0, 2),
            Address::ImpliedInBuffer => (0, 4),
            Address::Lds => (1, 0),
            Address::Flat => (1 + Code::from(inst.base == NULL), 2),
            Address::Scratch => (indices, 1),
            Address::Buffer => (indices, 4),
        };
        let [data, second, result] =
            inst.shape.moves.unwrap_or_default().map(|bytes| Code::from(bytes).div_ceil(4));
        self.use_registers(inst.src[0].code, address_dwords, ALL_BITS);
        self.use_registers(inst.base, base_dwords, ALL_BITS);
        self.use_registers(inst.scalar_offset, 1, ALL_BITS);
        if uses_data {
            self.use_registers(inst.src[1].code, data, ALL_BITS);
            self.use_registers(inst.src[2].code, second, ALL_BITS);
        }
        let returns = !inst.memory.to_lds && (data == 0 || inst.memory.returns || address == Address::Lds);
        let is_narrow = matches!(inst.shape.moves, Some([.., ..=2])) && inst.name.contains("d16");
        let bits = match is_narrow && !self.env.generation.d16_clears_other_half() {
            true => HALVES[usize::from(inst.name.contains("_hi"))],
            false => ALL_BITS,
        };
        Outcome { written: (inst.dst.code, if returns { result } else { 0 }, bits), ..Outcome::default() }
    }

    fn read_texels(&mut self, inst: &Inst, has_result: bool) -> Outcome {
        let (descriptor, sampler) = match &inst.image {
            Some(image) => (if image.r128 { 4 } else { 8 }, 4),
            None => (4, 1),
        };
        self.use_registers(inst.base, descriptor, ALL_BITS);
        self.use_registers(inst.scalar_offset, sampler, ALL_BITS);
        // With 16-bit addresses the upper half of a register may be unused.
        let bits = if inst.image.as_ref().is_some_and(|image| image.a16) { HALVES[0] } else { ALL_BITS };
        for &register in address_registers(self, inst) {
            self.use_registers(register, 1, bits);
        }
        if !has_result {
            self.use_registers(inst.src[1].code, 1, HALVES[0]);
        }
        Outcome::writes(inst, if has_result { 4 } else { 0 })
    }

    fn read_lane_wise(&self, inst: &Inst, narrowing: Narrowing) -> Outcome {
        let (shape, exec) = (inst.shape, self.wave.exec());
        let dwords = |kind: Type| Code::from(kind != Type::None) + Code::from(kind.is_wide());
        let (mut low, mut high) = (None, None);
        for (index, kind) in shape.src.into_iter().enumerate() {
            for dword in 0..dwords(kind) {
                if self.wave.suspects.get(inst.src[index].code + dword).is_none() {
                    continue;
                }
                let suspect = self.source(inst, index, dword, exec, self.bits_read(inst, index, narrowing));
                let suspect = suspect.map(|suspect| self.in_result(inst, index, narrowing, suspect));
                // Compilers leave the top half of an integer undefined where only the low result is wanted.
                if dword == 0 || kind.is_float() || !shape.dst.is_wide() {
                    low = either(low, suspect.clone());
                }
                high = either(high, suspect);
            }
        }
        let bits = if inst.dst.rest == Rest::Preserve { inst.dst.part.mask() } else { ALL_BITS };
        let count = if shape.src[0] == Type::None { 1 } else { dwords(shape.dst) };
        let written = Outcome { written: (inst.dst.code, count, bits), ..Outcome::default() };
        let mut outcome = written.with(|dword| if dword == 0 { low.clone() } else { high.clone() });
        if shape.writes_mask && inst.name.starts_with("v_cmpx") {
            outcome.mask = Some((EXEC, low));
        } else if shape.writes_mask && inst.mask_out != NULL {
            outcome.mask = Some((inst.mask_out, low));
        }
        outcome
    }

    /// Where a source's doubtful bits end up. Integer operations on part of a register are how bytes are packed.
    fn in_result(&self, inst: &Inst, index: usize, narrowing: Narrowing, suspect: Suspect) -> Suspect {
        let is_integer = inst.plain && inst.shape.dst == Type::B32 && inst.shape.src[index] == Type::B32;
        let shift = |index: usize| Some(self.dword(inst, inst.src[index].code).ok()? % 32);
        let bits = match (narrowing, index) {
            _ if !is_integer || suspect.bits == ALL_BITS => None,
            (Narrowing::ShiftRight, 1) => shift(0).map(|shift| suspect.bits >> shift),
            (Narrowing::ShiftLeft, 1) => shift(0).map(|shift| suspect.bits << shift),
            (Narrowing::ShiftFirstLeft, 0) => shift(1).map(|shift| suspect.bits << shift),
            (Narrowing::Extract, 0) => shift(1).map(|shift| suspect.bits >> shift),
            _ => Some(suspect.bits),
        };
        suspect.computed(bits.unwrap_or(inst.dst.part.mask()))
    }

    /// The bits of a source that can affect the result.
    fn bits_read(&self, inst: &Inst, index: usize, narrowing: Narrowing) -> u32 {
        let constant = |index: usize| self.dword(inst, inst.src[index].code).ok();
        let narrowed = match (narrowing, index) {
            (Narrowing::And, 0 | 1) => constant(1 - index),
            (Narrowing::ShiftRight, 1) => constant(0).map(|shift| ALL_BITS << (shift % 32)),
            (Narrowing::ShiftLeft, 1) => constant(0).map(|shift| ALL_BITS >> (shift % 32)),
            (Narrowing::ShiftFirstLeft, 0) => constant(1).map(|shift| ALL_BITS >> (shift % 32)),
            (Narrowing::Insert, 1) => constant(0),
            (Narrowing::Insert, 2) => constant(0).map(|mask| !mask),
            (Narrowing::Extract, 0) => {
                constant(1).zip(constant(2)).map(|(at, len)| ((1 << (len % 32)) - 1) << (at % 32))
            }
            (Narrowing::Byte(byte), 0) => Some(0xff << (8 * byte)),
            _ => inst.shape.src[index].is_narrow().then_some(HALVES[0]),
        };
        let part = inst.src[index].part;
        narrowed.unwrap_or(ALL_BITS) << part.shift & part.mask()
    }

    fn read_select(&self, inst: &Inst) -> Outcome {
        let (exec, chosen) = (self.wave.exec(), self.lane_mask(inst, inst.mask_in).unwrap_or(0));
        let part = inst.dst.part.mask();
        let side = |index: usize, lanes: u64| {
            let suspect =
                self.source(inst, index, 0, exec & lanes, self.bits_read(inst, index, Narrowing::None))?;
            Some(if inst.plain { suspect } else { suspect.computed(part) })
        };
        let choice = self.mask(inst.mask_in, exec).map(|suspect| suspect.computed(part));
        let result = either(either(side(0, !chosen), side(1, chosen)), choice);
        let bits = if inst.dst.rest == Rest::Preserve { part } else { ALL_BITS };
        Outcome { written: (inst.dst.code, 1, bits), ..Outcome::default() }.with(|_| result.clone())
    }

    /// `v_perm_b32`, whose selector numbers the second source's bytes and then the first's.
    fn read_permutation(&self, inst: &Inst) -> Outcome {
        let selector = self.dword(inst, inst.src[2].code).unwrap_or(ALL_BITS).to_le_bytes();
        let results = [0, 1].map(|index| {
            let suspect = self.source(inst, index, 0, self.wave.exec(), ALL_BITS)?;
            let is_doubtful =
                |from: u8| usize::from(from / 4) == 1 - index && suspect.bits >> (from % 4 * 8) & 0xff != 0;
            let bits = u32::from_le_bytes(selector.map(|from| u8::from(is_doubtful(from)) * 0xff));
            Some((inst.dst.code, Suspect { bits, ..suspect }))
        });
        Outcome { results, ..Outcome::writes(inst, 1) }
    }

    fn read_scalar(&mut self, inst: &Inst, operation: Scalar, dwords: Code) -> Outcome {
        if operation == Scalar::Test {
            let second = if inst.name.starts_with("s_bitcmp") { 1 } else { dwords };
            self.use_registers(inst.src[0].code, dwords, ALL_BITS);
            self.use_registers(inst.src[1].code, second, ALL_BITS);
            // A call leaves its return address.
            return Outcome::writes(inst, if inst.name == "s_swappc_b64" { 2 } else { 0 });
        }
        if operation == Scalar::SaveExec {
            self.use_mask(inst.src[0].code, self.wave.exec());
        }
        let source = |index: usize, dword: Code, bits: u32| self.source(inst, index, dword, u64::MAX, bits);
        let value = |index: usize, dword: Code| {
            let kind = if dwords == 2 { Type::B64 } else { Type::B32 };
            (self.uniform(inst, inst.src[index].code, kind).unwrap_or(0) >> (32 * dword)) as u32
        };
        let in_any_bit = |[first, second]: [Option<Suspect>; 2]| {
            let bits = [&first, &second].into_iter().flatten().fold(0, |bits, suspect| bits | suspect.bits);
            Some(first.or(second)?.computed(bits))
        };
        Outcome::writes(inst, if inst.dst.code == NULL { 0 } else { dwords }).with(|dword| match operation {
            Scalar::Move => source(0, dword, ALL_BITS),
            Scalar::Select => source(usize::from(!self.wave.scc), dword, ALL_BITS),
            // A bit of one side matters only where the other side lets it through.
            Scalar::And(inverts) | Scalar::Or(inverts) => {
                let flip = |is_flipped: bool| if is_flipped { ALL_BITS } else { 0 };
                let passes = |value: u32| value ^ flip(matches!(operation, Scalar::Or(_)));
                let (first, second) = (value(0, dword), value(1, dword) ^ flip(inverts));
                in_any_bit([source(0, dword, passes(second)), source(1, dword, passes(first))])
            }
            Scalar::Bitwise => in_any_bit([0, 1].map(|index| source(index, dword, ALL_BITS))),
            // Only a source that is doubtful in all its bits is sure to make the result so.
            Scalar::Shift => {
                source(0, dword, ALL_BITS).filter(|it| it.bits == ALL_BITS).map(|it| it.computed(ALL_BITS))
            }
            Scalar::Arithmetic => {
                let whole = |index| source(index, dword, ALL_BITS).filter(|suspect| suspect.bits == ALL_BITS);
                Some(whole(0).or_else(|| whole(1)).filter(|_| dword == 0)?.computed(ALL_BITS))
            }
            Scalar::Constant | Scalar::SaveExec | Scalar::Test => None,
        })
    }
}
