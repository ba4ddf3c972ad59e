//! A mistake as a checker notes it: cheap to make, with its addresses not yet looked up.

use std::ops::Range;
use std::sync::Arc;

use doorbell_isa::Access;

use super::history::Mark;
use super::ledger::{Block, Trespass};
use super::work::{Doer, Work};
use super::{Deadlock, Finding, FindingKind, Location, Party, Region, Rival, lds};
use crate::source::Trail;

/// What makes two offences of a workgroup one: the kind, the instruction, and a rival's instruction.
pub(super) type Key = (FindingKind, u64, Option<u32>);
/// The same for a machine, with the names of the kernel and of the rival's.
pub(super) type Site = (Key, [Option<String>; 2]);

#[derive(Clone, Debug)]
pub(super) enum Evidence {
    Lds { kind: FindingKind, offset: i64, bound: u64, rival: Option<lds::Mark> },
    Global { trespass: Trespass, rival: Option<Mark> },
    Deadlock(Deadlock),
}

impl From<Trespass> for Evidence {
    fn from(trespass: Trespass) -> Self {
        Self::Global { trespass, rival: None }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Offence {
    pub(super) evidence: Evidence,
    /// The dispatch that made it.
    pub(super) work: Arc<Work>,
    pub(super) trail: Trail,
    pub(super) instruction: &'static str,
    pub(super) access: Option<(Access, u32)>,
    pub(crate) workgroup: [u32; 3],
    pub(super) work_item: [u32; 3],
    pub(super) count: u64,
    /// Where in VRAM the garbage that it read has been stored, if nothing else has been done with that.
    pub(super) spilled: Option<Vec<Range<u64>>>,
}

/// The offence that some garbage in VRAM comes from. It has been counted, so its own count is 0.
#[derive(Clone, Debug)]
pub(super) struct Spill(pub(super) Arc<Offence>);

impl PartialEq for Spill {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Offence {
    pub(super) fn key(&self) -> Key {
        match &self.evidence {
            Evidence::Lds { kind, rival, .. } => (*kind, self.trail.pc, rival.map(|rival| rival.pc)),
            Evidence::Global { trespass, rival } => {
                (trespass.kind, self.trail.pc, rival.as_ref().map(|it| it.pc))
            }
            Evidence::Deadlock(_) => (FindingKind::Deadlock, self.trail.pc, None),
        }
    }

    /// Counts another with the same key.
    pub(super) fn absorb(&mut self, other: &Self) {
        self.count += other.count;
        let Some((ranges, more)) = self.spilled.as_mut().zip(other.spilled.as_ref()) else {
            return self.spilled = None;
        };
        for new in more {
            match ranges.last_mut() {
                Some(last) if last.end == new.start => last.end = new.end,
                _ => ranges.push(new.clone()),
            }
        }
    }

    /// The GPU and the name of its kernel.
    fn kernel(&self) -> (usize, Option<String>) {
        match &self.work.doer {
            Doer::Kernel { gpu, name, .. } => (*gpu, name.clone()),
            Doer::CopyEngine { .. } | Doer::Host(_) => unreachable!("only workgroups have checkers"),
        }
    }

    pub(super) fn site(&self) -> Site {
        let rival = match &self.evidence {
            Evidence::Global { rival: Some(rival), .. } => match &rival.actor.work.doer {
                Doer::Kernel { name, .. } => name.clone(),
                other => Some(format!("{other:?}")),
            },
            _ => None,
        };
        (self.key(), [self.kernel().1, rival])
    }

    pub(super) fn finding(&self) -> Finding {
        let (gpu, kernel) = self.kernel();
        let mut finding = Finding {
            gpu,
            kernel,
            workgroup: self.workgroup,
            work_item: self.work_item,
            location: self.trail.locate(),
            instruction: self.instruction,
            access: self.access.map(|(access, _)| access),
            size: self.access.map(|(_, size)| size),
            count: self.count,
            ..Finding::new(self.key().0)
        };
        match &self.evidence {
            Evidence::Lds { offset, bound, rival, .. } => {
                (finding.region, finding.offset, finding.bound) =
                    (Some(Region::Lds), Some(*offset), Some(*bound));
                finding.rival = rival.map(|rival| Rival {
                    party: Party::Kernel,
                    gpu: finding.gpu,
                    kernel: finding.kernel.clone(),
                    is_same_dispatch: true,
                    workgroup: self.workgroup,
                    wave: rival.wave.into(),
                    access: rival.touch.access(),
                    location: self.trail.near(rival.pc).locate(),
                });
            }
            Evidence::Global { trespass, rival } => {
                place(&mut finding, trespass.address, trespass.block.as_ref());
                finding.rival = rival.as_ref().map(|rival| Rival {
                    is_same_dispatch: Arc::ptr_eq(&rival.actor.work, &self.work),
                    ..describe(rival)
                });
            }
            Evidence::Deadlock(deadlock) => finding.deadlock = Some(deadlock.clone()),
        }
        finding
    }
}

/// A race whose later side is an access of `len` bytes by a copy engine or the host.
pub(super) fn race_of_whole(
    later: &Mark,
    len: u64,
    address: u64,
    block: Option<Block>,
    rival: &Mark,
) -> Finding {
    let Rival { party, gpu, access, location, .. } = describe(later);
    let (access, size, rival) = (Some(access), Some(len.min(u32::MAX.into()) as u32), Some(describe(rival)));
    let mut finding =
        Finding { party, gpu, access, size, location, rival, ..Finding::new(FindingKind::GlobalRace) };
    place(&mut finding, address, block.as_ref());
    finding
}

fn place(finding: &mut Finding, address: u64, block: Option<&Block>) {
    finding.address = Some(address);
    let Some(block) = block else { return };
    (finding.region, finding.bound) = (Some(block.region), Some(block.len));
    finding.offset = Some(address.wrapping_sub(block.start) as i64);
    finding.allocated_at = block.allocated_at.locate();
    finding.freed_at = block.freed_at.as_ref().filter(|_| !block.is_live).and_then(|origin| origin.locate());
}

fn describe(mark: &Mark) -> Rival {
    let (party, gpu, kernel, location) = match &mark.actor.work.doer {
        Doer::Kernel { gpu, name, source, descriptor } => {
            let kernel = Trail { source: source.clone(), pc: *descriptor, calls: Vec::new() };
            (Party::Kernel, *gpu, name.clone(), kernel.near(mark.pc).locate())
        }
        Doer::CopyEngine { gpu } => (Party::CopyEngine, *gpu, None, Location::default()),
        Doer::Host(stack) => (Party::Host, 0, None, stack.locate().unwrap_or_default()),
    };
    let (workgroup, wave, access) = (mark.actor.workgroup, mark.wave.into(), mark.touch.access());
    Rival { party, gpu, kernel, is_same_dispatch: false, workgroup, wave, access, location }
}
