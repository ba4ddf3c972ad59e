//! A stream's timeline, and points on it.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use hsa_lite::{Signal, WaitPolicy};

use super::count::FenceCount;
use crate::agent::{Agent, DeviceSet};
use crate::error::{Error, Result};
use crate::foreign::ForeignWrites;
use crate::sync::lock;

/// The number of a fence. They count from 1, so the fence 0 has always passed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct FenceValue(pub(crate) u64);

impl FenceValue {
    #[inline]
    pub(crate) fn next(self) -> Self {
        Self(self.0 + 1)
    }

    /// The latest fence that has passed, by the value of a signal that starts at 0.
    #[inline]
    pub(crate) fn from_signal(value: i64) -> Self {
        Self(value.unsigned_abs())
    }

    /// The value of that signal just after this fence.
    pub(crate) fn to_signal(self) -> i64 {
        (self.0 as i64).wrapping_neg()
    }

    pub(crate) fn has_passed(self, signal: &Signal) -> bool {
        signal.load().is_ok_and(|value| Self::from_signal(value) >= self)
    }
}

/// Unique in the process, and larger for later streams.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct TimelineId(u64);

/// What a timeline asks of its stream.
pub(crate) trait FenceSource: Send + Sync {
    /// Makes sure that the packet of this fence is on its way.
    fn issue_fence(&self, value: FenceValue);

    /// Rings the doorbell even if it is held back, because someone is about to wait.
    fn ring(&self);
}

/// What ended a stream. The streams that were waiting for it share the one failure.
#[derive(Debug)]
pub(crate) struct Failure {
    error: Error,
    is_reported: AtomicBool,
}

impl Failure {
    pub(crate) fn new(error: Error) -> Arc<Self> {
        Arc::new(Self { error, is_reported: AtomicBool::new(false) })
    }

    /// One that the user asked for, and so need not be told of.
    pub(crate) fn aborted() -> Arc<Self> {
        Arc::new(Self { error: Error::Aborted, is_reported: AtomicBool::new(true) })
    }

    /// The error, for a caller that hands it to the user.
    #[cold]
    pub(crate) fn report(&self) -> Error {
        self.is_reported.store(true, Relaxed);
        self.error.clone()
    }

    /// The error, for a caller that may well ignore it.
    pub(crate) fn peek(&self) -> Error {
        self.error.clone()
    }

    pub(crate) fn is_reported(&self) -> bool {
        self.is_reported.load(Relaxed)
    }
}

/// Something that work on the GPU may be using. It is released when the last clone is dropped.
pub(crate) type Resource = Arc<dyn Send + Sync>;

/// A stream's progress and its failure. It outlives the stream for as long as anyone may ask.
pub(crate) struct Timeline {
    pub(crate) id: TimelineId,
    /// The GPU that the stream runs on.
    pub(crate) device: DeviceSet,
    /// Its own, or its device's.
    policy: Arc<Mutex<WaitPolicy>>,
    count: FenceCount,
    /// The fence after its latest work that leaves GPUs' caches out of date, until the host has seen that pass.
    stale_until: AtomicU64,
    foreign_writes: Arc<ForeignWrites>,
    /// The fence that covers all the work so far. It may not have been issued yet.
    pending: AtomicU64,
    failure: OnceLock<Arc<Failure>>,
    /// Set once a failed stream is off the hardware, and so will never touch memory again.
    is_halted: AtomicBool,
    deferred: Mutex<BTreeMap<FenceValue, Vec<Resource>>>,
    source: OnceLock<Weak<dyn FenceSource>>,
}

impl Timeline {
    pub(crate) fn new(agent: &Agent, policy: Option<WaitPolicy>) -> Result<Arc<Self>> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Ok(Arc::new(Self {
            id: TimelineId(NEXT_ID.fetch_add(1, Relaxed)),
            device: agent.only(),
            policy: policy.map_or_else(|| agent.wait_policy.clone(), |own| Arc::new(Mutex::new(own))),
            count: FenceCount::new(agent.signals.signal(0)?),
            stale_until: AtomicU64::new(0),
            foreign_writes: agent.foreign_writes.clone(),
            pending: AtomicU64::new(0),
            failure: OnceLock::new(),
            is_halted: AtomicBool::new(false),
            deferred: Mutex::default(),
            source: OnceLock::new(),
        }))
    }

    pub(crate) fn attach(&self, source: Weak<dyn FenceSource>) {
        _ = self.source.set(source);
    }

    /// Its stream, unless that has been dropped and has nothing left to do.
    pub(crate) fn source(&self) -> Option<Arc<dyn FenceSource>> {
        self.source.get()?.upgrade()
    }

    pub(crate) fn has_source(&self) -> bool {
        self.source.get().is_some_and(|source| source.strong_count() > 0)
    }

    #[inline]
    pub(crate) fn pending(&self) -> FenceValue {
        FenceValue(self.pending.load(Acquire))
    }

    #[inline]
    pub(crate) fn set_pending(&self, value: FenceValue) {
        self.pending.store(value.0, Release);
    }

    /// The point at which all the work submitted so far is over.
    pub(crate) fn pending_fence(self: &Arc<Self>) -> Fence {
        Fence::new(self, self.pending())
    }

    /// Whether the work before a fence ran to its end.
    pub(crate) fn has_completed(&self, value: FenceValue) -> bool {
        self.count.has_reached(value.0)
    }

    /// What the fences with no signal of their own count down.
    pub(crate) fn shared_signal(&self) -> &Signal {
        &self.count.shared
    }

    /// Runs code that looks at progress only to [tidy up](Signal::glance).
    #[inline]
    pub(crate) fn glance<T>(&self, tidy: impl FnOnce() -> T) -> T {
        self.count.shared.glance(tidy)
    }

    /// Notes that the latest fence takes `signal` to 0 instead.
    pub(crate) fn add_own_signal(&self, value: FenceValue, signal: Arc<Signal>) {
        self.count.add_own(value.0, signal);
    }

    /// The signal of an issued fence, if it has its own and is not known to have passed.
    pub(crate) fn own_signal(&self, value: FenceValue) -> Option<Arc<Signal>> {
        self.count.own_signal(value.0)
    }

    /// Notes that the work before a fence may write from outside the GPU, or end with no system acquire.
    pub(crate) fn leaves_caches_stale(&self, value: FenceValue) {
        self.stale_until.store(value.0, Release);
    }

    /// Notes that the host has seen some of its work end, and so may give any stream work that depends on it.
    pub(crate) fn note_seen(&self) {
        let until = self.stale_until.load(Acquire);
        let is_last_time = until != 0 && self.has_completed(FenceValue(until));
        if until != 0 || self.foreign_writes.has_peers() {
            self.foreign_writes.note();
        }
        if is_last_time {
            _ = self.stale_until.compare_exchange(until, 0, Release, Relaxed);
        }
    }

    pub(crate) fn policy(&self) -> WaitPolicy {
        *lock(&self.policy)
    }

    /// Whether the work before a fence is over, one way or the other.
    pub(crate) fn has_passed(&self, value: FenceValue) -> bool {
        self.is_halted.load(Acquire) || self.has_completed(value)
    }

    /// Whether a GPU may yet touch memory on the stream's behalf.
    pub(crate) fn is_busy(&self) -> bool {
        !self.has_passed(self.pending())
    }

    #[inline]
    pub(crate) fn failure(&self) -> Option<&Arc<Failure>> {
        self.failure.get()
    }

    /// Gives the stream's failure to a caller that hands it to the user.
    #[inline]
    pub(crate) fn check(&self) -> Result<()> {
        self.failure().map_or(Ok(()), |failure| Err(failure.report()))
    }

    /// Records the stream's end. `is_halted` says that its queues have stopped: if they would not,
    /// what they may be using is never released.
    pub(crate) fn fail(&self, failure: Arc<Failure>, is_halted: bool) {
        _ = self.failure.set(failure);
        self.is_halted.store(is_halted, Release);
    }

    /// Lets go of the resources whose fences have passed. The caller holds no lock.
    pub(crate) fn release_deferred(&self) {
        let mut deferred = lock(&self.deferred);
        let mut finished = Vec::new();
        let is_over = |value: &FenceValue| self.glance(|| self.has_passed(*value));
        while let Some(entry) = deferred.first_entry().filter(|entry| is_over(entry.key())) {
            finished.push(entry.remove());
        }
        // Releasing calls the driver and locks pools, so it comes after the lock.
        drop(deferred);
    }
}

impl fmt::Debug for Timeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Timeline")
            .field("id", &self.id)
            .field("pending", &self.pending)
            .field("failure", &self.failure)
            .finish_non_exhaustive()
    }
}

/// A point on a stream's timeline.
#[derive(Clone, Debug)]
pub(crate) struct Fence {
    pub(crate) timeline: Arc<Timeline>,
    pub(crate) value: FenceValue,
}

impl Fence {
    pub(crate) fn new(timeline: &Arc<Timeline>, value: FenceValue) -> Self {
        Self { timeline: timeline.clone(), value }
    }

    pub(crate) fn has_passed(&self) -> bool {
        self.timeline.has_passed(self.value)
    }

    pub(crate) fn has_completed(&self) -> bool {
        self.timeline.has_completed(self.value)
    }

    /// Whether it cannot pass before `other` has.
    pub(crate) fn follows(&self, other: &Self) -> bool {
        self.timeline.id == other.timeline.id && self.value >= other.value
    }

    /// Has its packet sent, so that it does not come to cover later work as well.
    pub(crate) fn issue(&self) {
        if let Some(source) = self.timeline.source() {
            source.issue_fence(self.value);
        }
    }

    /// Makes sure that it will pass, even behind a held doorbell.
    pub(crate) fn flush(&self) {
        if let Some(source) = self.timeline.source().filter(|_| !self.has_passed()) {
            source.issue_fence(self.value);
            source.ring();
        }
    }

    /// Keeps `resource` alive until it has passed.
    pub(crate) fn hold(&self, resource: Resource) {
        lock(&self.timeline.deferred).entry(self.value).or_default().push(resource);
        self.issue();
        // The stream may have gone idle meanwhile, and then nobody else would look.
        self.timeline.release_deferred();
    }
}
