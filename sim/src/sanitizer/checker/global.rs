//! Accesses to global memory.

use std::ops::Range;

use doorbell_isa::{Access, Suspects, WaveAccess};

use super::{Doubt, Watch};
use crate::abi::kfd::LDS_APERTURE;
use crate::lock;
use crate::sanitizer::FindingKind;
use crate::sanitizer::ledger::Trespass;
use crate::sanitizer::offence::Evidence;

/// A flat address this little below LDS's aperture comes from a negative index into LDS.
const BELOW_LDS: u64 = 1 << 20;

impl Watch<'_> {
    #[inline]
    pub(super) fn check_global(&mut self, access: &WaveAccess, suspects: &mut Suspects) {
        let wave = &mut self.checker.waves[access.site.wave as usize];
        if access.access != Access::Write && !access.is_scalar() {
            wave.last_read = Some(access.site);
            self.polled.iter_mut().for_each(|polled| polled.extend(access.runs().map(|run| run.start)));
        }
        // The allocator's own books are between its blocks.
        if wave.is_in_allocator() {
            return;
        }
        if access.runs().all(|run| self.is_open(run, access)) {
            self.check_history(access, suspects);
        } else {
            self.investigate(access, suspects);
        }
    }

    #[inline]
    fn is_open(&mut self, run: Range<u64>, access: &WaveAccess) -> bool {
        let holds_it = |open: &Range<u64>| open.start <= run.start && run.end <= open.end;
        self.open.iter().any(holds_it)
            || self.open_around(run.start, access).is_ok_and(|open| holds_it(&open))
    }

    #[cold]
    fn open_around(&mut self, address: u64, access: &WaveAccess) -> Result<Range<u64>, Trespass> {
        let subject = &self.checker.subject;
        let whole = lock(&subject.sanitizer.ledger).open_around(address, self.mappings)?;
        if access.access != Access::Write && !subject.is_copy {
            subject.sanitizer.note_read(whole.clone(), &subject.work);
        }
        let open = match subject.slices.narrow(address, whole.clone()) {
            // A texture over the same buffer has bounds of its own.
            Err(_) if ["image", "format"].iter().any(|word| access.site.mnemonic.contains(word)) => {
                return Ok(whole);
            }
            open => open?,
        };
        self.open.rotate_right(1);
        self.open[0] = open.clone();
        Ok(open)
    }

    #[cold]
    fn investigate(&mut self, access: &WaveAccess, suspects: &mut Suspects) {
        let (mut doubts, mut will_fault) = (Vec::<Doubt>::new(), false);
        for (lane, range) in access.each() {
            let (mut address, mut bytes, mut first) = (range.start, 0, None);
            while address < range.end && !self.is_open(address..range.end, access) {
                match self.open_around(address, access) {
                    Ok(open) => address = open.end,
                    Err(trespass) => {
                        will_fault |= !trespass.is_mapped;
                        bytes |= 1 << (address - range.start);
                        first.get_or_insert(trespass);
                        address += 1;
                    }
                }
            }
            doubts.extend(first.map(|first| self.checker.doubt(access, lane, bytes, self.evidence(first))));
        }
        if will_fault {
            doubts.iter().for_each(|doubt| self.checker.convict(&doubt.offence));
            return;
        }
        // One mistake gets one finding, so the lanes that stray are left out of the history.
        let strays = doubts.iter().fold(0, |lanes, doubt| lanes | 1 << doubt.lane);
        if let Some(rest) = access.without(strays) {
            self.check_history(&rest, suspects);
        }
        if !doubts.is_empty() {
            self.checker.follow_up(access, doubts, suspects);
        }
    }

    /// Whether it is in coarse-grained VRAM, which the host usually reads by a copy.
    pub(super) fn is_out_of_hosts_sight(&self, address: u64) -> bool {
        self.mappings
            .get(address)
            .is_some_and(|(_, entry)| !entry.is_host_memory() && !entry.is_fine_grained())
    }

    fn evidence(&self, trespass: Trespass) -> Evidence {
        match LDS_APERTURE.checked_sub(trespass.address) {
            Some(below @ 1..BELOW_LDS) => {
                let (offset, bound) = (-(below as i64), self.checker.shadow.size);
                Evidence::Lds { kind: FindingKind::LdsOutOfBounds, offset, bound, rival: None }
            }
            _ => trespass.into(),
        }
    }
}
