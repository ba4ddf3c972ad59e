//! Finding the memory mistakes of unmodified kernels, on a machine built with
//! [`Builder::sanitize`](crate::Builder::sanitize).

// Each workgroup has a checker, which hears of its accesses from the interpreter, and keeps its own shadow
// of LDS. For global memory it asks the machine's ledger what may be touched, and its history what has been.
// Queues report to a monitor each, and the runtime to `host`; from those comes the order of all work.
mod checker;
mod docket;
mod finding;
mod history;
mod host;
mod lds;
mod ledger;
mod offence;
mod order;
mod poison;
mod queue;
mod slices;
mod suppression;
mod work;

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

pub(crate) use checker::Checker;
use docket::Docket;
pub use finding::{Deadlock, Finding, FindingKind, Party, Region, Rival, Waiters};
use history::{History, Mark, Touch};
use ledger::Ledger;
pub(crate) use offence::Offence;
use offence::Spill;
use order::Order;
use poison::Poisoner;
pub(crate) use queue::{Dispatch, Monitor, Subject};
pub use suppression::{InvalidSuppression, Suppression};
use work::{Actor, Work};

use crate::gpu::Entry;
use crate::lock;
use crate::report::Listener;
use crate::source::HostStack;
pub use crate::source::Location;

/// Garbage outside any known buffer goes by its page.
const PAGE_BYTES: u64 = 4096;

/// Only `announced` is ever held while another of these locks is taken.
pub(crate) struct Sanitizer {
    ledger: Mutex<Ledger>,
    history: History,
    order: Mutex<Order>,
    poisoner: Mutex<Poisoner>,
    announced: Mutex<slices::Announced>,
    checked: Mutex<host::Checked>,
    /// When a dispatch was last seen getting anywhere.
    last_progress: Mutex<Instant>,
    docket: Mutex<Docket>,
    /// Whether the docket may be waiting for a kernel to read some buffer.
    has_unread_spills: AtomicBool,
}

impl Sanitizer {
    pub(crate) fn new(suppressions: Vec<Suppression>, listener: Listener<Finding>) -> Self {
        let (ledger, history, order, poisoner, announced, checked, has_unread_spills) = Default::default();
        // The first walk of a stack loads the unwinder, which must not happen later, under a runtime's locks.
        HostStack::capture();
        let last_progress = Instant::now().into();
        Self {
            ledger,
            history,
            order,
            poisoner,
            announced,
            checked,
            last_progress,
            docket: Docket::new(suppressions, listener).into(),
            has_unread_spills,
        }
    }

    pub(crate) fn findings(&self) -> Vec<Finding> {
        lock(&self.docket).findings().to_vec()
    }

    pub(crate) fn mapped(&self, range: Range<u64>, entry: &Entry) {
        lock(&self.poisoner).mapped(range, entry);
    }

    pub(crate) fn unmapped(&self, range: Range<u64>) {
        lock(&self.ledger).unmap(range.clone());
        lock(&self.order).unmapped(range.clone());
        lock(&self.poisoner).unmapped(range.clone());
        self.released(range);
    }

    /// Other memory may have taken the place of what was there.
    pub(crate) fn remapped(&self, range: Range<u64>) {
        lock(&self.order).forget_write_indices(&range);
    }

    pub(crate) fn note_progress(&self) {
        *lock(&self.last_progress) = Instant::now();
    }

    pub(crate) fn time_without_progress(&self) -> Duration {
        lock(&self.last_progress).elapsed()
    }

    /// Nothing has written these bytes of a new buffer or block.
    fn poison(&self, range: Range<u64>) {
        let filled = lock(&self.poisoner).fill(range);
        self.history.cursor().visit(filled, |line, _, bytes| line.set_unwritten(bytes));
    }

    /// Records an access by a copy engine or the host, and reports the first race and any garbage in it.
    fn check_whole(&self, work: &Arc<Work>, range: Range<u64>, touch: Touch) {
        let mark = Mark::whole(Actor::new(work.clone(), [0; 3]), touch);
        let is_earlier = |old: &Mark| old.is_of_same_work(&mark) || work.follows(&old.actor.work);
        let (mut first, mut rivals, mut spills) = (None, Vec::new(), Vec::new());
        self.history.cursor().visit(range.clone(), |line, address, bytes| {
            match touch {
                Touch::Read => {
                    spills.extend(line.spills(&bytes).map(|(_, spill)| spill.clone()));
                    line.read(bytes, &mark, is_earlier, &mut rivals);
                }
                _ => line.write(bytes, &mark, None, is_earlier, &mut rivals),
            }
            if let Some((bytes, rival)) = rivals.drain(..).next().filter(|_| first.is_none()) {
                first = Some((address + u64::from(bytes.start), rival));
            }
        });
        if let Some((address, rival)) = first {
            let block = lock(&self.ledger).block_at(address).cloned();
            let race = offence::race_of_whole(&mark, range.end - range.start, address, block, &rival);
            lock(&self.docket).add(race);
        }
        spills.dedup();
        spills.iter().for_each(|Spill(offence)| lock(&self.docket).convict(offence));
    }

    /// A kernel reads the buffer that has these addresses.
    fn note_read(&self, buffer: Range<u64>, reader: &Arc<Work>) {
        if self.has_unread_spills.load(Relaxed) {
            let mut docket = lock(&self.docket);
            docket.note_read(buffer, reader);
            self.has_unread_spills.store(docket.has_unread(), Relaxed);
        }
    }

    fn spill(&self, offence: Offence, ranges: Vec<Range<u64>>, by: &Arc<Work>) {
        let ledger = lock(&self.ledger);
        let buffer_of = |address| ledger.block_at(address).map_or(address & !(PAGE_BYTES - 1), |it| it.start);
        let mut buffers = Vec::from_iter(ranges.iter().map(|range| buffer_of(range.start)));
        buffers.dedup();
        drop(ledger);
        if !lock(&self.docket).hold(&offence, &buffers, by) {
            return;
        }
        self.has_unread_spills.store(true, Relaxed);
        let (spill, mut cursor) = (Spill(Arc::new(Offence { count: 0, ..offence })), self.history.cursor());
        ranges
            .into_iter()
            .for_each(|range| cursor.visit(range, |line, _, bytes| line.set_spill(&bytes, &spill)));
    }
}

/// The listener has yet to hear of the garbage that no kernel has read.
impl Drop for Sanitizer {
    fn drop(&mut self) {
        lock(&self.docket).findings();
    }
}

impl Subject {
    pub(crate) fn report(&self, mut offence: Offence) {
        match offence.spilled.take() {
            Some(ranges) => self.sanitizer.spill(offence, ranges, &self.work),
            None => lock(&self.sanitizer.docket).convict(&offence),
        }
    }
}

impl std::fmt::Debug for Sanitizer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Sanitizer").finish_non_exhaustive()
    }
}
