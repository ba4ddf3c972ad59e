//! What the runtime says of the host's doings.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use kfd_driver::{Observed, Observer};

use super::Sanitizer;
use super::history::Touch;
use super::ledger::{Origin, Zone};
use super::order::HOST;
use super::work::{Doer, Work};
use crate::lock;
use crate::source::HostStack;

/// How many of the host's accesses are remembered as having been checked.
const MAX_CHECKED: usize = 1024;

/// The host's accesses since it last submitted anything. A loop that borrows a buffer in every round would
/// otherwise have all of it checked each time.
#[derive(Debug, Default)]
pub(super) struct Checked {
    submissions: u64,
    accesses: HashSet<(Range<u64>, bool)>,
}

fn span(address: u64, len: usize) -> Range<u64> {
    address..address.saturating_add(len as u64)
}

fn here() -> Arc<Origin> {
    Arc::new(Origin::Host(HostStack::capture()))
}

impl Observer for Sanitizer {
    fn guard_bytes(&self) -> usize {
        4096
    }

    fn quarantine_bytes(&self) -> usize {
        256 << 20
    }

    fn note(&self, event: Observed) {
        match event {
            Observed::Partitioned { address, len } => {
                lock(&self.ledger).partition(span(address, len), Zone::Buffers)
            }
            Observed::Allocated { address, len } => {
                let at = here();
                lock(&self.ledger).allocate(address, len as u64, Zone::Buffers, at);
                self.history.forget(span(address, len));
            }
            Observed::Uninitialised { address, len } => self.poison(span(address, len)),
            Observed::Dropped { address } => {
                let at = here();
                lock(&self.ledger).drop_buffer(address, at);
            }
            Observed::Released { address } => {
                let released = lock(&self.ledger).release(address);
                released.into_iter().for_each(|range| self.released(range));
            }
            Observed::HostAccess { address, len, is_write } => self.host_access(span(address, len), is_write),
            Observed::Exposed { address } => lock(&self.ledger).expose(address),
            Observed::Passed { kernel, address, len, is_recorded } => {
                lock(&self.announced).add(kernel, address, len as u64, is_recorded);
            }
            Observed::SignalCreated { address } => lock(&self.order).signal_created(address),
            Observed::SignalLoaded { address } => lock(&self.order).signal_loaded(address),
            Observed::SignalGlimpsed { address } => lock(&self.order).signal_glimpsed(address),
            Observed::SignalFolded { address, into } => lock(&self.order).signal_folded(address, into),
            Observed::GlimpsesUsed => lock(&self.order).use_glimpses(),
            Observed::SignalStored { address } => lock(&self.order).signal_stored(address),
        }
    }
}

impl Sanitizer {
    fn host_access(&self, range: Range<u64>, is_write: bool) {
        let submissions = lock(&self.order).submissions();
        let mut checked = lock(&self.checked);
        if checked.submissions != submissions || checked.accesses.len() == MAX_CHECKED {
            *checked = Checked { submissions, accesses: HashSet::new() };
        }
        if !checked.accesses.insert((range.clone(), is_write)) {
            return;
        }
        drop(checked);
        let doer = Doer::Host(HostStack::capture());
        let work = Work::new(doer, HOST, lock(&self.order).start(HOST));
        self.check_whole(&work, range, if is_write { Touch::Overwrite } else { Touch::Read });
    }

    /// Lets go of what is known of a buffer's bytes.
    pub(super) fn released(&self, range: Range<u64>) {
        lock(&self.checked).accesses.clear();
        lock(&self.announced).forget(range.clone());
        lock(&self.poisoner).released(range.clone());
        self.history.forget(range);
    }
}
