//! Counting the fences that have passed.
//!
//! A packet has one completion signal. Most fences count down one that they share, but an event needs its own,
//! for its timestamp and because a barrier packet can wait only for 0. Fences pass in order, so the number of
//! the latest is that of both kinds together.

use std::collections::VecDeque;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Mutex};

use hsa_lite::Signal;

use crate::sync::lock;

#[derive(Debug)]
pub(super) struct FenceCount {
    /// Starts at 0, and each fence without a signal of its own subtracts 1.
    pub(super) shared: Signal,
    own: Mutex<OwnSignals>,
    /// How many fences have had their own, and how many of those are known to have passed.
    own_issued: AtomicU64,
    own_passed: AtomicU64,
}

#[derive(Debug, Default)]
struct OwnSignals {
    /// By the number of their fence.
    waiting: VecDeque<(u64, Arc<Signal>)>,
    /// Firmware may still be reading it, to raise its interrupt.
    _last_passed: Option<Arc<Signal>>,
}

impl FenceCount {
    pub(super) fn new(shared: Signal) -> Self {
        Self { shared, own: Mutex::default(), own_issued: AtomicU64::new(0), own_passed: AtomicU64::new(0) }
    }

    /// Notes that the latest fence, `number`, takes `signal` to 0.
    pub(super) fn add_own(&self, number: u64, signal: Arc<Signal>) {
        lock(&self.own).waiting.push_back((number, signal));
        self.own_issued.fetch_add(1, Release);
    }

    /// The signal of an issued fence, if it has its own and is not known to have passed.
    pub(super) fn own_signal(&self, number: u64) -> Option<Arc<Signal>> {
        if self.own_passed.load(Acquire) == self.own_issued.load(Acquire) {
            return None;
        }
        let waiting = &lock(&self.own).waiting;
        waiting.binary_search_by_key(&number, |(its, _)| *its).ok().map(|index| waiting[index].1.clone())
    }

    #[inline]
    pub(super) fn has_reached(&self, number: u64) -> bool {
        // The shared signal is loaded last, because a race checker takes it to stand for the others too.
        let reaches = |own| self.shared.load().map(|shared| own + shared.unsigned_abs() >= number);
        let own = self.own_passed.load(Acquire);
        // In a forked child this fails, before the lock is touched.
        let Ok(has_reached) = reaches(own) else { return false };
        has_reached || own < self.own_issued.load(Acquire) && reaches(self.count_own()) == Ok(true)
    }

    fn count_own(&self) -> u64 {
        let mut own = lock(&self.own);
        while let Some((_, signal)) = own.waiting.pop_front_if(|(_, signal)| signal.load() == Ok(0)) {
            signal.fold_into(&self.shared);
            own._last_passed = Some(signal);
            self.own_passed.fetch_add(1, Release);
        }
        self.own_passed.load(Acquire)
    }
}
