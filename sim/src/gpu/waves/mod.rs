//! Running the workgroups of one dispatch.
//!
//! Workgroups are admitted only as needed: one at a time while they finish, and more, up to what the
//! chip can hold, while they do not. So a large grid costs little memory, and a grid barrier completes
//! exactly when the whole grid fits.

mod deadlock;
mod grid;
mod threads;
mod timed;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use doorbell_isa::{Progress, Site, Status};
pub(super) use grid::{Grid, Surroundings};
use grid::{Resident, Ticket};

use super::queue::Stop;
use super::{Activity, Device};
use crate::FaultKind;
use crate::abi::kfd;
use crate::sanitizer::{Offence, Subject};

/// The instructions in one turn.
const TIME_SLICE: u64 = 20_000;
/// What starting or resuming a workgroup counts as.
const SWITCH_COST: u64 = 200;
/// The most of a scratch slot that chaos fills with garbage.
const SCRATCH_GARBAGE: u64 = 16 << 10;

#[derive(Debug)]
pub(super) struct Waves {
    grid: Arc<Grid>,
    /// The next workgroup to admit, until there is none.
    next: Option<[u32; 3]>,
    resident: VecDeque<Resident>,
    /// How many more are resident, but in the hands of a thread.
    lent: usize,
    ended: u64,
    capacity: u32,
    /// Places are taken from those handed back, and then from `places_used` on.
    free_places: Vec<u32>,
    places_used: u32,
    /// How many workgroups to keep resident.
    wanted: usize,
    /// Time slices since a workgroup finished or `wanted` grew.
    fruitless: usize,
    /// The instructions since a workgroup last waited for another.
    busy_for: u64,
    halted: bool,
    /// What the sanitizer has found in this turn.
    offences: Vec<Offence>,
    vigil: deadlock::Vigil,
    /// Used only on a virtual clock.
    timing: timed::Timing,
}

impl Waves {
    pub(super) fn new(grid: Grid, capacity: u32, device: &mut Device) -> Self {
        Self {
            grid: Arc::new(grid),
            next: Some([0; 3]),
            resident: VecDeque::new(),
            lent: 0,
            ended: 0,
            capacity,
            free_places: Vec::new(),
            places_used: 0,
            wanted: 1 + device.chaos.below(4) as usize,
            fruitless: 0,
            busy_for: 0,
            halted: false,
            offences: Vec::new(),
            vigil: deadlock::Vigil::new(),
            timing: timed::Timing::default(),
        }
    }

    pub(super) fn are_finished(&self) -> bool {
        self.next.is_none() && self.resident.is_empty() && self.timing.is_over() && !self.halted
    }

    pub(super) fn subject(&self) -> Option<&Subject> {
        self.grid.subject.as_deref()
    }

    /// Runs workgroups for one turn.
    pub(super) fn run(
        &mut self,
        surroundings: Surroundings<'_>,
        device: &mut Device,
    ) -> Result<Activity, Stop> {
        let outcome = match self.threads_to_use(device) {
            0 | 1 => self.run_slice_here(surroundings, device),
            threads => self.run_on_threads(threads, surroundings, device),
        };
        let outcome =
            outcome.and_then(|activity| self.look_for_deadlock(surroundings, device).map(|()| activity));
        self.report_offences();
        if self.are_finished() {
            self.spend_gws(surroundings);
        }
        outcome
    }

    fn run_slice_here(
        &mut self,
        surroundings: Surroundings<'_>,
        device: &mut Device,
    ) -> Result<Activity, Stop> {
        let slice = TIME_SLICE - device.chaos.below(TIME_SLICE - 16);
        let (mut activity, mut spent) = (Activity::Idle, 0);
        while spent < slice {
            self.admit(device)?;
            let choice = device.chaos.below(self.resident.len().min(4) as u64);
            let Some(mut resident) = self.resident.remove(choice as usize) else { break };
            let progress = resident.run(&self.grid, surroundings, device, self.vigil.budget(slice));
            spent += progress.instructions + SWITCH_COST;
            let waits = progress.status == Status::Yielded;
            activity = activity.max(if waits { Activity::Spinning } else { Activity::Working });
            let least = 1 + device.chaos.below(4) as usize;
            self.put_back(resident, progress, least, device)?;
            if waits && self.fruitless == 0 {
                break;
            }
        }
        Ok(activity)
    }

    /// Takes a workgroup back after its slice, and reconsiders how many are wanted, down to `least`.
    fn put_back(
        &mut self,
        mut resident: Resident,
        progress: Progress,
        least: usize,
        device: &Device,
    ) -> Result<(), Stop> {
        let waits = progress.status == Status::Yielded;
        self.busy_for = if waits { 0 } else { self.busy_for + progress.instructions + SWITCH_COST };
        self.offences.extend(resident.take_offences(&progress.status));
        match progress.status {
            Status::Finished => {
                self.free_places.push(resident.place);
                (self.fruitless, self.ended) = (0, self.ended + 1);
                self.wanted = (self.wanted - 1).max(least);
            }
            Status::Preempted | Status::Yielded => {
                self.resident.push_back(resident);
                self.fruitless += 1;
                let count = self.resident.len() + self.lent;
                if self.fruitless >= count {
                    self.fruitless = 0;
                    self.wanted = count + count / if waits { 2 } else { 8 } + 1;
                }
            }
            Status::Halted(site) => self.halt(&resident, site, device),
            Status::Fault(fault) => return Err(self.stop(&resident, &fault, device)),
        }
        Ok(())
    }

    /// Threads finish their workgroups in any order, but the first offender is the first in the grid.
    fn report_offences(&mut self) {
        let Some(subject) = &self.grid.subject else { return };
        self.offences.sort_by_key(|Offence { workgroup: [x, y, z], .. }| (*z, *y, *x));
        self.offences.drain(..).for_each(|offence| subject.report(offence));
    }

    /// A barrier must be initialised for each grid. The kernel that does so has one work-item.
    fn spend_gws(&self, surroundings: Surroundings<'_>) {
        if let Some(gws) = surroundings.gws
            && self.grid.used_gws.load(Relaxed)
            && self.grid.launch.grid != [1; 3]
        {
            gws.reset();
        }
    }

    fn has_room(&self) -> bool {
        !self.free_places.is_empty() || self.places_used < self.capacity
    }

    /// Finds a place for the next workgroup, if another is wanted.
    fn next_ticket(&mut self) -> Option<Ticket> {
        let is_wanted = self.resident.len() + self.lent < self.wanted || self.vigil.is_suspicious();
        let id = self.next.filter(|_| is_wanted && self.has_room())?;
        let place = self.free_places.pop().unwrap_or_else(|| {
            self.places_used += 1;
            self.places_used - 1
        });
        let counts = self.grid.workgroups();
        self.next = (0..3).find(|&axis| id[axis] + 1 < counts[axis]).map(|axis| {
            let mut next = id;
            next[..axis].fill(0);
            next[axis] += 1;
            next
        });
        Some(Ticket { id, place })
    }

    fn admit(&mut self, device: &mut Device) -> Result<(), Stop> {
        let Some(ticket) = self.next_ticket() else { return Ok(()) };
        let scratch = &self.grid.scratch;
        if device.chaos.is_on() && scratch.groups().is_some() {
            let (slot, bytes) = (scratch.first(ticket.place), u64::from(scratch.memory.bytes_per_wave));
            let garbage = device.chaos.garbage(bytes.min(SCRATCH_GARBAGE));
            device.vm.write(scratch.memory.base + u64::from(slot) * bytes, &garbage, "a scratch slot")?;
        }
        self.resident.push_front(self.grid.start(ticket));
        Ok(())
    }

    /// The workgroup keeps its place for ever, and the dispatch never completes.
    fn halt(&mut self, resident: &Resident, site: Site, device: &Device) {
        if !self.halted && !self.grid.raised_exception.load(Relaxed) {
            let fault = self.grid.fault(FaultKind::Halted, resident.id, site, "a halt with no exception");
            device.log().warn(23, format!("{fault}, so its dispatch hangs"));
            device.record(fault);
        }
        self.halted = true;
    }

    fn stop(&self, resident: &Resident, fault: &doorbell_isa::Fault, device: &Device) -> Stop {
        let mut report =
            Box::new(self.grid.fault(FaultKind::Interpreter, resident.id, fault.site, &fault.kind));
        report.work_item = fault.lane.map(|lane| resident.workgroup.work_item(fault.site.wave, lane));
        if let doorbell_isa::FaultKind::Memory { address, access } = fault.kind {
            (report.kind, report.address, report.access) = (FaultKind::Memory, Some(address), Some(access));
            return Stop::PageFault(report);
        }
        if fault.site.mnemonic.starts_with("ds_gws") {
            device.log().error(24, &report.message);
        }
        Stop::Exception(kfd::EC_ILLEGAL_INSTRUCTION, report)
    }
}
