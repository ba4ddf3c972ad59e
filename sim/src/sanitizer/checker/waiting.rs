//! Describing a deadlock.

use std::collections::HashMap;

use doorbell_isa::{WaveState, Workgroup};

use super::Checker;
use crate::sanitizer::offence::{Evidence, Offence};
use crate::sanitizer::{Deadlock, Waiters};

impl Checker {
    /// Says where the waves of the `stuck` workgroups wait, and blames the first that is not merely held
    /// up by its own workgroup.
    pub(crate) fn deadlock(stuck: &[(&Self, &Workgroup)], ended: u64, unstarted: u64) -> Option<Offence> {
        let (mut waiters, mut places, mut culprit) = (Vec::<Waiters>::new(), HashMap::new(), None);
        for (checker, workgroup) in stuck {
            for (wave, (pc, state)) in (0..).zip(workgroup.waves()) {
                let read = checker.waves[wave as usize].last_read;
                let (waiting_for, pc, instruction) = match (state, read) {
                    // The wave is just past its barrier instruction.
                    (WaveState::AtBarrier, _) => ("the workgroup's barrier", pc.wrapping_sub(4), None),
                    (WaveState::AtGws, _) => ("the hardware's grid barrier", pc, Some("ds_gws_barrier")),
                    (WaveState::Ready, Some(read)) => ("memory to change", read.pc, Some(read.mnemonic)),
                    (WaveState::Ready, None) => ("an endless loop", pc, Some("s_branch")),
                    _ => continue,
                };
                let trail = checker.trail(wave, pc);
                let index = *places.entry((waiting_for, pc, trail.calls.clone())).or_insert_with(|| {
                    let location = trail.locate();
                    let is_same =
                        |old: &Waiters| old.waiting_for == waiting_for && old.location.is_at(&location);
                    waiters.iter().position(is_same).unwrap_or_else(|| {
                        waiters.push(Waiters { waiting_for, location, waves: 0, workgroups: Vec::new() });
                        waiters.len() - 1
                    })
                });
                let Waiters { waves, workgroups, .. } = &mut waiters[index];
                *waves += 1;
                workgroups.extend(Some(checker.workgroup).filter(|id| workgroups.last() != Some(id)));
                culprit = culprit.or(instruction.map(|instruction| (checker, wave, trail, instruction)));
            }
        }
        culprit.map(|(checker, wave, trail, instruction)| Offence {
            evidence: Evidence::Deadlock(Deadlock { waiters, ended, unstarted }),
            trail,
            instruction,
            access: None,
            workgroup: checker.workgroup,
            work_item: checker.work_item(wave, 0),
            count: 1,
            work: checker.actor.work.clone(),
            spilled: None,
        })
    }
}
