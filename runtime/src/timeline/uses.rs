//! The work that has used a buffer or a module.

use std::fmt;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock};

use smallvec::SmallVec;

use super::fence::{Fence, FenceValue, Resource, Timeline};
use super::queued_write::QueuedWrite;
use crate::agent::AtomicDeviceSet;
use crate::sync::lock;

/// How many `write`s have been queued, on anything. While this stays the same, a graph need not look for new ones.
static QUEUED_WRITES: AtomicU64 = AtomicU64::new(0);

/// At most one for each stream.
pub(crate) type Fences = SmallVec<[Fence; 2]>;

/// For each stream that something was passed to, the fence after its last use there.
///
/// Uses are recorded while the thing is borrowed, so they are all here by the time that it is dropped.
#[derive(Debug, Default)]
pub(crate) struct Uses {
    /// Most things have one stream, whose launches get by with two loads.
    first: OnceLock<Arc<Timeline>>,
    first_value: AtomicU64,
    /// In the order of their timelines' ids.
    others: Mutex<Fences>,
    /// Whether its raw address has been taken. That may hide in a structure, so any work may be using it.
    is_exposed: AtomicBool,
    /// Whether its bytes can also be reached by another mapping, pointer or process.
    is_aliased: AtomicBool,
    /// Whether a stream has waited on a value in it.
    is_polled: AtomicBool,
    /// The other GPUs whose kernels may follow that address.
    pub(crate) shared_with: AtomicDeviceSet,
    /// The latest, which follows any others.
    queued_write: Mutex<Option<Arc<QueuedWrite>>>,
    has_queued_write: AtomicBool,
    retainer: OnceLock<Arc<Retainer>>,
}

impl Uses {
    /// With room for this many busy streams, so that their launches need not allocate.
    pub(crate) fn with_capacity(streams: usize) -> Self {
        Self { others: Mutex::new(Fences::with_capacity(streams)), ..Self::default() }
    }

    /// For a texture or a surface over `texels`.
    pub(crate) fn of_view(texels: Arc<Retainer>) -> Self {
        let retainer = Retainer { uses: Self::default(), texels: Some(texels), orphan: Mutex::default() };
        Self { retainer: Arc::new(retainer).into(), ..Self::default() }
    }

    #[inline]
    pub(crate) fn record(&self, timeline: &Arc<Timeline>, value: FenceValue) {
        let is_first = self.first.get().is_some_and(|first| Arc::ptr_eq(first, timeline));
        if !is_first || self.first_value.load(Relaxed) < value.0 {
            self.update(timeline, value);
        }
    }

    fn update(&self, timeline: &Arc<Timeline>, value: FenceValue) {
        if Arc::ptr_eq(self.first.get_or_init(|| timeline.clone()), timeline) {
            self.first_value.fetch_max(value.0, Relaxed);
            return;
        }
        let mut others = lock(&self.others);
        let place = |others: &Fences| others.binary_search_by_key(&timeline.id, |fence| fence.timeline.id);
        if let Ok(index) = place(&others) {
            others[index].value = others[index].value.max(value);
            return;
        }
        if others.len() == others.capacity() {
            others.retain(|fence| !fence.has_passed());
            let busy = others.len();
            others.reserve(busy);
        }
        let (Ok(index) | Err(index)) = place(&others);
        others.insert(index, Fence::new(timeline, value));
    }

    /// Whether it has never been passed to a stream, nor shown its address.
    #[inline]
    pub(crate) fn is_untouched(&self) -> bool {
        self.first.get().is_none() && !self.is_exposed()
    }

    /// The recorded uses that are not over.
    pub(crate) fn unfinished(&self) -> Fences {
        let Some(first) = self.first.get() else { return Fences::new() };
        let first = Fence::new(first, FenceValue(self.first_value.load(Relaxed)));
        lock(&self.others).iter().chain([&first]).filter(|fence| !fence.has_passed()).cloned().collect()
    }

    /// If another thread is queuing a write, then either this sees the write or that sees the flag.
    #[inline]
    pub(crate) fn expose(&self) {
        if !self.is_exposed.load(SeqCst) {
            self.is_exposed.store(true, SeqCst);
        }
        if self.has_queued_write.load(SeqCst) {
            self.queued_write().iter().for_each(|write| write.expose());
        }
    }

    #[inline]
    pub(crate) fn is_exposed(&self) -> bool {
        self.is_exposed.load(Relaxed)
    }

    pub(crate) fn mark_aliased(&self) {
        self.is_aliased.store(true, Relaxed);
    }

    pub(crate) fn is_aliased(&self) -> bool {
        self.is_aliased.load(Relaxed)
    }

    pub(crate) fn mark_polled(&self) {
        self.is_polled.store(true, Relaxed);
    }

    pub(crate) fn is_polled(&self) -> bool {
        self.is_polled.load(Relaxed)
    }

    /// Lets a recorded command or a texture keep the thing alive.
    pub(crate) fn retain(&self) -> Arc<Retainer> {
        let retainer = self.retainer.get_or_init(Arc::default);
        if self.has_queued_write()
            && let Some(write) = self.queued_write()
        {
            retainer.uses.set_queued_write(write);
        }
        retainer.clone()
    }

    #[inline]
    pub(crate) fn is_retained(&self) -> bool {
        self.retainer.get().is_some()
    }

    /// For the thing's owner, who is letting go of it. If commands still have the retainer, this returns it.
    /// Otherwise their uses become these.
    pub(crate) fn take_retainer(&mut self) -> Option<Arc<Retainer>> {
        Arc::try_unwrap(self.retainer.take()?).map(|last| self.record_all(&last.uses.unfinished())).err()
    }

    pub(crate) fn record_all(&self, fences: &Fences) {
        fences.iter().for_each(|fence| self.record(&fence.timeline, fence.value));
    }

    pub(crate) fn set_queued_write(&self, write: Arc<QueuedWrite>) {
        if let Some(retainer) = self.retainer.get() {
            retainer.uses.set_queued_write(write.clone());
        }
        let mut queued = lock(&self.queued_write);
        self.has_queued_write.store(true, SeqCst);
        if self.is_exposed.load(SeqCst) {
            write.expose();
        }
        *queued = Some(write);
        QUEUED_WRITES.fetch_add(1, Release);
    }

    /// A number that rises whenever a `write` is queued, and is 0 until one has been.
    pub(crate) fn queued_write_count() -> u64 {
        QUEUED_WRITES.load(Acquire)
    }

    #[inline]
    pub(crate) fn has_queued_write(&self) -> bool {
        self.has_queued_write.load(Acquire)
    }

    /// Its queued `write`, if that is not over.
    #[cold]
    pub(crate) fn queued_write(&self) -> Option<Arc<QueuedWrite>> {
        let mut queued = lock(&self.queued_write);
        if let Some(write) = queued.take_if(|write| write.end.is_done_or_failed()) {
            write.fence.timeline.note_seen();
            self.has_queued_write.store(false, Release);
        }
        queued.clone()
    }
}

type Orphan = Box<dyn FnOnce() -> Option<Resource> + Send>;

/// What recorded commands share in place of a buffer or a module, since those have one owner. It takes over
/// the memory if the owner lets go first, and releases that once the commands are gone and their work is over.
#[derive(Default)]
pub(crate) struct Retainer {
    pub(crate) uses: Uses,
    /// If it stands for a texture or a surface, the memory that holds the texels.
    pub(crate) texels: Option<Arc<Retainer>>,
    orphan: Mutex<Option<Orphan>>,
}

impl Retainer {
    /// `into_resource` owns the memory, and is called when its release begins. It gives nothing in a forked child.
    pub(crate) fn adopt(&self, into_resource: impl FnOnce() -> Option<Resource> + Send + 'static) {
        *lock(&self.orphan) = Some(Box::new(into_resource));
    }
}

impl Drop for Retainer {
    fn drop(&mut self) {
        let Some(resource) = lock(&self.orphan).take().and_then(|into_resource| into_resource()) else {
            return;
        };
        self.uses.unfinished().iter().for_each(|fence| fence.hold(resource.clone()));
    }
}

impl fmt::Debug for Retainer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Retainer").field("uses", &self.uses).finish_non_exhaustive()
    }
}
