//! Holding a workgroup's global accesses against the machine's history: races, and reads of what nothing wrote.

use std::ops::Range;

use doorbell_isa::{Access, Suspects, WaveAccess};

use super::ordering::{Stores, WORD_BYTES, is_one_word};
use super::{Doubt, Watch};
use crate::lock;
use crate::sanitizer::FindingKind;
use crate::sanitizer::history::{Line, Mark, Rivals, Touch};
use crate::sanitizer::ledger::Trespass;
use crate::sanitizer::offence::{Evidence, Offence, Spill};
use crate::sanitizer::poison::notice_unseen_writes;

/// Bytes that an access should not have touched, and why.
pub(super) type Flaw = (Range<u64>, Cause);

pub(super) enum Cause {
    Race(Mark),
    Unwritten,
    Spilled(Spill),
}

/// `None` for an atomic or volatile load, which races with nothing.
fn touch_of(access: &WaveAccess, stores: Stores) -> Option<Touch> {
    let has = |word| access.site.mnemonic.contains(word);
    let is_zero = |lane| access.data(lane).is_some_and(|data| data == [0; 16]);
    Some(match access.access {
        Access::Write if access.data(access.lanes.trailing_zeros()).is_none() => Touch::Overwrite,
        Access::Write if access.is_coherent => Touch::Store,
        Access::Write if stores == Stores::Fenced && is_one_word(access) => Touch::Flag,
        Access::Write => Touch::Write,
        Access::Atomic if has("swap") || has("min") || has("max") => Touch::Swap,
        // Adding nothing is a common way to spell an atomic load.
        Access::Atomic if (has("add") || has("_or")) && access.each().all(|(lane, _)| is_zero(lane)) => {
            Touch::Swap
        }
        Access::Atomic => Touch::Update,
        _ if access.is_coherent => return None,
        _ if is_one_word(access) => Touch::Peek,
        _ => Touch::Read,
    })
}

impl Watch<'_> {
    #[inline]
    pub(super) fn check_history(&mut self, access: &WaveAccess, suspects: &mut Suspects) {
        let first = access.addresses[access.lanes.trailing_zeros() as usize % 64];
        if access.is_scalar() && self.checker.subject.dispatch.kernarg.contains(&first) {
            return;
        }
        let touch = touch_of(access, self.checker.stores);
        match touch {
            Some(Touch::Peek) => self.peeked = access.runs().next(),
            Some(Touch::Flag) => self.checker.actor.work.note_flag(),
            Some(Touch::Write | Touch::Store | Touch::Overwrite)
                if self.checker.stores == Stores::Released =>
            {
                self.checker.stores = Stores::Unfenced;
            }
            _ => {}
        }
        let may_release = match touch {
            None | Some(Touch::Read | Touch::Peek | Touch::Overwrite) => false,
            // Any narrow store may be an atomic one.
            Some(Touch::Write) => u64::from(access.size) <= WORD_BYTES,
            Some(_) => true,
        };
        let work = &self.checker.actor.work;
        let time = if may_release { work.tick() } else { work.now() };
        if may_release {
            self.release(access, first, time);
        }
        self.record(access, touch, time);
        if touch.is_none() || access.access == Access::Atomic && access.returns() {
            // An observer hears of an access before it happens, and another thread's store may come in between.
            self.acquiring.extend(access.runs());
        }
        if !self.flaws.is_empty() {
            self.investigate_history(access, suspects);
        }
        // What a load reads may be overwritten before the next look, so it gets one now as well.
        if touch.is_none() {
            self.acquire();
        }
    }

    /// Adds the access to the history, and what is wrong with it to the flaws.
    #[inline]
    fn record(&mut self, access: &WaveAccess, touch: Option<Touch>, time: u32) {
        let Self { checker, mappings, flaws, stored, .. } = self;
        let wave = access.site.wave as usize;
        let mark = touch.map(|touch| Mark {
            actor: checker.actor.clone(),
            time,
            wave_time: checker.shadow.time(wave),
            pc: access.site.pc as u32,
            wave: wave as u8,
            touch,
        });
        let is_earlier = |old: &Mark| checker.is_earlier(old, wave);
        let reads = match access.access {
            Access::Write => false,
            Access::Atomic => !access.site.mnemonic.contains("_swap"),
            _ => true,
        };
        let needs_written = reads && !checker.subject.is_copy;
        let has_data = matches!(touch, Some(Touch::Write | Touch::Flag | Touch::Store));
        let (mut cursor, mut rivals, mut previous) =
            (checker.subject.sanitizer.history.cursor(), Rivals::new(), 0..0);
        for (lanes, run) in access.runs_with_lanes() {
            if has_data {
                gather(access, lanes, &run, stored);
            } else if std::mem::replace(&mut previous, run.clone()) == run {
                continue;
            }
            cursor.visit(run.clone(), |line, address, bytes| {
                let absolute =
                    |bytes: Range<u16>| address + u64::from(bytes.start)..address + u64::from(bytes.end);
                if needs_written && line.has_unwritten(bytes.clone()) {
                    notice_unseen_writes(line, address, bytes.clone(), mappings);
                    flaws.extend(
                        unwritten(line, bytes.clone()).map(|bytes| (absolute(bytes), Cause::Unwritten)),
                    );
                }
                if reads && line.has_spills() {
                    let spills = line.spills(&bytes);
                    flaws.extend(
                        spills.map(|(bytes, spill)| (absolute(bytes), Cause::Spilled(spill.clone()))),
                    );
                }
                let Some(mark) = &mark else { return };
                if access.access == Access::Read {
                    line.read(bytes, mark, is_earlier, &mut rivals);
                } else {
                    let start = (absolute(bytes.clone()).start - run.start) as usize;
                    let data = has_data.then(|| &stored[start..][..bytes.len()]);
                    let replaced = match access.access {
                        Access::Atomic => line.last_writes(&bytes).next().cloned(),
                        _ => None,
                    };
                    line.write(bytes, mark, data, is_earlier, &mut rivals);
                    // Whoever reads this atomic's result also follows the write that it built on.
                    replaced.inspect(|write| _ = checker.read_from(write));
                }
                if !rivals.is_empty() {
                    flaws
                        .extend(rivals.drain(..).map(|(bytes, rival)| (absolute(bytes), Cause::Race(rival))));
                }
            });
        }
    }

    /// Shares the flaws of a whole wave's access out among its lanes.
    #[cold]
    fn investigate_history(&mut self, access: &WaveAccess, suspects: &mut Suspects) {
        let (flaws, checker) = (std::mem::take(&mut self.flaws), &*self.checker);
        let (mut races, mut blanks, mut spills) = (Vec::new(), Vec::new(), Vec::new());
        let all = u64::MAX >> (64 - access.size);
        let ledger = lock(&checker.subject.sanitizer.ledger);
        for (lane, range) in access.each() {
            let (mut raced, mut blank, mut spilled, mut first_rival, mut first_spill) = (0, 0, 0, None, None);
            for (bytes, cause) in
                flaws.iter().filter(|(bytes, _)| bytes.start < range.end && range.start < bytes.end)
            {
                let (from, to) =
                    (bytes.start.saturating_sub(range.start), bytes.end.min(range.end) - range.start);
                let bytes = u64::MAX << from & u64::MAX >> (64 - to);
                match cause {
                    Cause::Race(rival) => (raced, first_rival) = (raced | bytes, first_rival.or(Some(rival))),
                    Cause::Unwritten => blank |= bytes,
                    Cause::Spilled(spill) => {
                        (spilled, first_spill) = (spilled | bytes, first_spill.or(Some(spill)))
                    }
                }
            }
            if let Some(Spill(offence)) = first_spill {
                spills.push(Doubt {
                    lane,
                    bytes: spilled,
                    may_be_padding: false,
                    offence: Offence::clone(offence),
                });
            }
            let doubt = |kind, bytes: u64, rival: Option<&Mark>| {
                let address = range.start + u64::from(bytes.trailing_zeros());
                let trespass =
                    Trespass { kind, address, block: ledger.block_at(address).cloned(), is_mapped: true };
                checker.doubt(access, lane, bytes, Evidence::Global { trespass, rival: rival.cloned() })
            };
            if raced != 0 {
                races.push(doubt(FindingKind::GlobalRace, raced, first_rival));
            }
            // A narrow atomic swaps a whole word, neighbours and all.
            if blank == all || blank != 0 && !access.site.mnemonic.contains("cmpswap") {
                let doubt = doubt(FindingKind::GlobalUninitialised, blank, None);
                blanks.push(Doubt { may_be_padding: blank != all, ..doubt });
            }
        }
        drop(ledger);
        // A copy takes garbage out of sight, most often to the host.
        if checker.subject.is_copy {
            spills.drain(..).for_each(|doubt| self.checker.convict(&doubt.offence));
        }
        for doubts in [races, blanks, spills].into_iter().filter(|doubts| !doubts.is_empty()) {
            self.checker.follow_up(access, doubts, suspects);
        }
    }
}

/// Puts what some lanes store into `bytes`, which then stand for their run.
#[inline]
fn gather(access: &WaveAccess, lanes: Range<u32>, run: &Range<u64>, bytes: &mut Vec<u8>) {
    // Each lane's copy is as wide as the widest, and the next overwrites the excess.
    bytes.resize((run.end - run.start) as usize + 16, 0);
    for lane in lanes {
        let start = (access.addresses[lane as usize] - run.start) as usize;
        bytes[start..start + 16].copy_from_slice(&access.data(lane).unwrap_or_default());
    }
}

/// The runs of unwritten bytes among these.
fn unwritten(line: &Line, mut bytes: Range<u16>) -> impl Iterator<Item = Range<u16>> {
    let is_unwritten = move |byte: &u16| line.has_unwritten(*byte..*byte + 1);
    std::iter::from_fn(move || {
        let start = bytes.find(is_unwritten)?;
        Some(start..bytes.find(|byte| !is_unwritten(byte)).unwrap_or(bytes.end))
    })
}
