//! A `write` that returned before its stream had carried it out. To its caller it is over, so later work follows it.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::event::EventSignal;
use super::fence::Fence;
use crate::sync::lock;

#[derive(Debug)]
pub(crate) struct QueuedWrite {
    pub(crate) end: Arc<EventSignal>,
    /// The same moment, for a wait that is not to share its stream's failure.
    pub(crate) fence: Fence,
    /// That of its stream.
    pub(crate) timeout: Duration,
    /// Its context's, unless its stream leaves such ordering to the caller.
    pub(crate) exposed_writes: Option<Arc<ExposedWrites>>,
}

impl QueuedWrite {
    /// The address of what it writes has been taken.
    pub(super) fn expose(&self) {
        self.exposed_writes.iter().for_each(|exposed| exposed.add(&self.fence));
    }
}

/// A context's queued writes to memory whose address has since been taken. Any kernel may be using that.
#[derive(Debug, Default)]
pub(crate) struct ExposedWrites {
    count: AtomicU64,
    /// The latest of each stream.
    ends: Mutex<Vec<Fence>>,
}

impl ExposedWrites {
    /// A number that rises with each.
    #[inline]
    pub(crate) fn count(&self) -> u64 {
        self.count.load(Acquire)
    }

    fn add(&self, end: &Fence) {
        let mut ends = lock(&self.ends);
        if !ends.iter().any(|known| known.follows(end)) {
            ends.retain(|known| !end.follows(known));
            ends.push(end.clone());
            self.count.fetch_add(1, Release);
        }
    }

    /// The ends of those that are not over.
    pub(crate) fn unfinished(&self) -> Vec<Fence> {
        let mut ends = lock(&self.ends);
        ends.extract_if(.., |end| end.has_passed()).for_each(|end| end.timeline.note_seen());
        ends.clone()
    }
}
