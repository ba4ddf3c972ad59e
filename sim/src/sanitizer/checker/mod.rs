//! Checking one workgroup as it runs.
//!
//! Compilers widen loads and hoist them out of conditions, so a bad read is only *doubted*, and becomes
//! an offence when its value reaches global memory, an address or a branch. A bad write is one at once.
//! Unwritten values that reach only VRAM are left for the [docket](super::docket) to judge.

mod calls;
mod global;
mod lds;
mod ordering;
mod races;
mod waiting;

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use calls::Calls;
use doorbell_isa::{Access, Jump, Observer, Site, Space, Suspects, Tag, Use, WaveAccess, Workgroup};

use super::lds::{Flaw, Shadow};
use super::offence::{Evidence, Offence};
use super::work::Actor;
use super::{FindingKind, Subject};
use crate::gpu::Entry;
use crate::ranges::Ranges;
use crate::source::Trail;

#[derive(Debug)]
pub(crate) struct Checker {
    subject: Arc<Subject>,
    workgroup: [u32; 3],
    actor: Arc<Actor>,
    /// The latest time of its dispatch that an atomic or a grid barrier has told it of.
    acquired: u32,
    /// Whether it has made a compare-and-swap, as narrow atomics do on a word that may be only partly written.
    has_swapped: bool,
    stores: ordering::Stores,
    size: [u32; 3],
    lanes_per_wave: u32,
    waves: Vec<Calls>,
    shadow: Shadow,
    flaws: Vec<Flaw>,
    offences: Vec<Offence>,
    /// Uses of unwritten LDS since the last barrier. If another wave then writes it, the mistake is a race.
    too_early: Vec<Offence>,
    /// The reads that have turned out so, by the low halves of their addresses.
    raced_reads: HashSet<u32>,
    rewrites: Vec<lds::Rewrite>,
}

/// A checker during one run of its workgroup.
pub(crate) struct Watch<'a> {
    checker: &'a mut Checker,
    mappings: &'a Ranges<Entry>,
    /// Global addresses that were open a moment ago, the latest first.
    open: [Range<u64>; 4],
    /// If it is `Some`, an address from each vector read of global memory is added.
    pub(crate) polled: Option<Vec<u64>>,
    /// The words that an atomic has just read.
    acquiring: Vec<Range<u64>>,
    /// The word that a plain load has just read.
    peeked: Option<Range<u64>>,
    /// What is wrong with the global access at hand, and what one run of it stores.
    flaws: Vec<races::Flaw>,
    stored: Vec<u8>,
}

/// What is wrong with the bytes that one lane accesses.
#[derive(Debug)]
struct Doubt {
    lane: u32,
    /// A bit for each.
    bytes: u64,
    /// Whether they may be a structure's padding, which is copied along with the rest.
    may_be_padding: bool,
    offence: Offence,
}

impl Checker {
    pub(crate) fn new(subject: Arc<Subject>, workgroup: &Workgroup, id: [u32; 3], lds_bytes: u32) -> Self {
        let waves = Vec::from_iter(workgroup.waves().map(|_| Calls::default()));
        Self {
            actor: Actor::new(subject.work.clone(), id),
            acquired: 0,
            has_swapped: false,
            stores: Default::default(),
            subject,
            workgroup: id,
            size: workgroup.size(),
            lanes_per_wave: workgroup.lanes_per_wave(),
            shadow: Shadow::new(lds_bytes, waves.len()),
            waves,
            flaws: Vec::new(),
            offences: Vec::new(),
            too_early: Vec::new(),
            raced_reads: HashSet::new(),
            rewrites: Vec::new(),
        }
    }

    pub(crate) fn watch<'a>(&'a mut self, mappings: &'a Ranges<Entry>) -> Watch<'a> {
        let (open, acquiring, flaws, stored) = Default::default();
        Watch { checker: self, mappings, open, polled: None, peeked: None, acquiring, flaws, stored }
    }

    /// Takes the offences so far, after a run of the workgroup that may have been its last.
    pub(crate) fn take_offences(&mut self, workgroup: &Workgroup, is_over: bool) -> Vec<Offence> {
        self.judge_rewrites(workgroup.lds());
        if is_over {
            self.judge_early_reads();
        }
        // A racing read counts only once its value is stored, but it came before that store, and explains it.
        self.offences.sort_by_key(|it| {
            matches!((it.key().0, it.access), (FindingKind::GlobalRace, Some((Access::Write, _))))
        });
        std::mem::take(&mut self.offences)
    }

    fn trail(&self, wave: u32, pc: u64) -> Trail {
        Trail { source: self.subject.dispatch.source.clone(), pc, calls: self.waves[wave as usize].sites() }
    }

    fn work_item(&self, wave: u32, lane: u32) -> [u32; 3] {
        let ([width, height, _], index) = (self.size, wave * self.lanes_per_wave + lane);
        [index % width, index / width % height, index / width / height]
    }

    fn offence(&self, site: Site, lane: u32, access: Option<(Access, u32)>, evidence: Evidence) -> Offence {
        Offence {
            evidence,
            trail: self.trail(site.wave, site.pc),
            instruction: site.mnemonic,
            access,
            workgroup: self.workgroup,
            work_item: self.work_item(site.wave, lane),
            count: 1,
            work: self.actor.work.clone(),
            spilled: None,
        }
    }

    fn doubt(&self, access: &WaveAccess, lane: u32, bytes: u64, evidence: Evidence) -> Doubt {
        let offence = self.offence(access.site, lane, Some((access.access, access.size)), evidence);
        Doubt { lane, bytes, may_be_padding: false, offence }
    }

    /// Makes offences of the doubts about an access, now or when what it reads is used.
    fn follow_up(&mut self, access: &WaveAccess, doubts: Vec<Doubt>, suspects: &mut Suspects) {
        if access.access != Access::Read || !access.returns() {
            return doubts.iter().for_each(|doubt| self.convict(&doubt.offence));
        }
        let doubts = Arc::new(doubts);
        let tag: Tag = doubts.clone();
        doubts.iter().for_each(|doubt| suspects.add(access, doubt.lane, doubt.bytes, &tag));
    }

    fn convict(&mut self, offence: &Offence) {
        let is_early = offence.key().0 == FindingKind::LdsUninitialised;
        tally(if is_early { &mut self.too_early } else { &mut self.offences }, offence);
    }

    fn judge_early_reads(&mut self) {
        for offence in self.too_early.drain(..) {
            if !self.raced_reads.contains(&(offence.trail.pc as u32)) {
                tally(&mut self.offences, &offence);
            }
        }
    }
}

fn tally(offences: &mut Vec<Offence>, new: &Offence) {
    match offences.iter_mut().rfind(|old| old.key() == new.key()) {
        Some(old) => old.absorb(new),
        None => offences.push(new.clone()),
    }
}

impl Observer for Watch<'_> {
    fn access(&mut self, access: &WaveAccess, suspects: &mut Suspects) {
        self.finish_acquiring();
        match access.space {
            Space::Lds => self.checker.check_lds(access, suspects),
            Space::Global => self.check_global(access, suspects),
        }
    }

    fn used(&mut self, tag: &Tag, lane: u32, how: Use) {
        let Some(doubts) = tag.downcast_ref::<Vec<Doubt>>() else { return };
        // A scalar load has one doubt, whichever lane uses it.
        let doubt = doubts.iter().find(|doubt| doubt.lane == lane).or(doubts.first());
        let Some(Doubt { may_be_padding, offence, .. }) = doubt else { return };
        let is_copy = matches!(how, Use::Stored { is_copy: true, .. });
        if *may_be_padding && (is_copy || self.checker.has_swapped) {
            return;
        }
        let is_unwritten =
            matches!(offence.key().0, FindingKind::LdsUninitialised | FindingKind::GlobalUninitialised);
        match how {
            Use::Stored { bytes, .. } if is_unwritten && self.is_out_of_hosts_sight(bytes.start) => {
                self.checker.convict(&Offence { spilled: Some(vec![bytes]), ..offence.clone() });
            }
            // Garbage from another kernel is let pass only if it is seen to be dropped.
            Use::Lost if Arc::ptr_eq(&offence.work, &self.checker.actor.work) => {}
            _ => self.checker.convict(offence),
        }
    }

    fn jump(&mut self, jump: &mut Jump) {
        if self.checker.follow_jump(jump) {
            self.open = Default::default();
        }
    }

    fn barrier_signalled(&mut self, wave: u32) {
        self.checker.shadow.arrive(wave as usize);
    }

    fn barrier_released(&mut self) {
        self.checker.shadow.release();
        self.checker.judge_early_reads();
    }

    fn fence(&mut self) {
        self.checker.fence();
    }

    fn gws_reached(&mut self, parties: Option<u64>) {
        self.checker.reach_grid_barrier(parties);
    }

    fn gws_passed(&mut self, parties: Option<u64>) {
        self.checker.pass_grid_barrier(parties);
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        self.finish_acquiring();
    }
}
