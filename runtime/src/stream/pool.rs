//! The hardware queues of one GPU, and the streams that have them.
//!
//! A pooled stream borrows a queue when it has work, and keeps it until another stream wants it and it
//! has drained. When every slot of the GPU is taken, streams wait their turn, oldest first, and those
//! that have a queue put no more work on it.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, Weak};

use hsa_lite::Queue;
use kfd::SaveArea;

use super::client::{Client, ScratchRelease};
use super::wakeup::Wakeup;
use crate::error::{Error, Result};
use crate::queue::{DeviceResources, HwQueue, QueueKind, Schedule};
use crate::sync::lock;
use crate::timeline::Timeline;

const ORDINARY_PACKETS: u32 = 2048;
const COOPERATIVE_PACKETS: u32 = 1024;
/// The fewest that any supported chip has. It stands in where the driver does not say.
const FEWEST_SLOTS: usize = 4;

/// What a stream does when no queue is idle and every slot is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum IfFull {
    GiveUp,
    Wait,
    /// For the runtime's own short jobs, which a caller is waiting for. The hardware time-slices meanwhile.
    Oversubscribe,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Tenure {
    Borrowed,
    /// The stream has made the queue for itself.
    Owned,
    /// It was owned, but the stream has been dropped. Once it has drained, a waiting stream can have it.
    Adopted,
}

/// A waiter and its queue, or the reason that it will never get one.
type Served = (Arc<dyn Client>, Result<Box<HwQueue>>);

struct Loan {
    stream: Weak<dyn Client>,
    timeline: Arc<Timeline>,
    handle: Queue,
    tenure: Tenure,
}

/// The queues of one kind.
#[derive(Default)]
struct Shelf {
    #[allow(clippy::vec_box, reason = "queues pass from stream to stream, and are large")]
    free: Vec<Box<HwQueue>>,
    loans: Vec<Loan>,
    waiters: VecDeque<Weak<dyn Client>>,
}

impl Shelf {
    /// How many count against the GPU's slots.
    fn len(&self) -> usize {
        self.free.len() + self.loans.iter().filter(|loan| loan.tenure == Tenure::Borrowed).count()
    }

    fn shared_loans(&self) -> impl Iterator<Item = &Loan> {
        self.loans.iter().filter(|loan| loan.tenure != Tenure::Owned)
    }

    fn lend(&mut self, stream: &Arc<dyn Client>, queue: &HwQueue, tenure: Tenure) {
        let (timeline, handle) = (stream.timeline().clone(), queue.handle().clone());
        self.loans.push(Loan { stream: Arc::downgrade(stream), timeline, handle, tenure });
    }

    fn end_loan(&mut self, queue: &HwQueue) -> Option<Tenure> {
        let index = self.loans.iter().position(|loan| is_same(&loan.handle, queue))?;
        Some(self.loans.swap_remove(index).tenure)
    }

    fn take_free(&mut self, wanted: Option<&Schedule>) -> Option<Box<HwQueue>> {
        let suits = |queue: &HwQueue| wanted.is_none_or(|wanted| queue.schedule() == wanted);
        self.free.iter().rposition(|queue| suits(queue)).map(|index| self.free.remove(index))
    }

    /// A free queue, or else one that its stream has finished with.
    fn take_idle(&mut self, kind: QueueKind, wanted: Option<&Schedule>) -> Option<Box<HwQueue>> {
        if let Some(queue) = self.take_free(wanted) {
            return Some(queue);
        }
        let mut borrowed = self.loans.iter().filter(|loan| loan.tenure == Tenure::Borrowed);
        let queue = borrowed.find_map(|loan| loan.stream.upgrade()?.try_take_queue(kind, wanted))?;
        self.end_loan(&queue);
        Some(queue)
    }
}

#[derive(Default)]
struct State {
    /// By kind.
    shelves: [Shelf; 2],
    /// The queue that pooled streams show when they are asked for theirs. It stays in the pool.
    shown: Option<Queue>,
}

impl State {
    /// Closes idle ordinary queues, never the one that is shown, until `most` are left. Says whether any went.
    fn close_idle_beyond(&mut self, most: usize) -> bool {
        let shelf = &mut self.shelves[QueueKind::Ordinary as usize];
        let (before, mut kept) = (shelf.len(), None);
        while shelf.len() + usize::from(kept.is_some()) > most
            && let Some(queue) = shelf.take_idle(QueueKind::Ordinary, None)
        {
            if self.shown.as_ref().is_some_and(|shown| is_same(shown, &queue)) {
                kept = Some(queue);
            }
        }
        shelf.free.extend(kept);
        shelf.len() < before
    }
}

pub(crate) struct QueuePool {
    pub(crate) device: Arc<DeviceResources>,
    state: Mutex<State>,
    /// By kind: whether any stream is waiting.
    is_contended: [AtomicBool; 2],
    wakeup: Arc<Wakeup>,
}

impl QueuePool {
    pub(super) fn new(device: Arc<DeviceResources>, wakeup: Arc<Wakeup>) -> Self {
        Self { device, state: Mutex::default(), is_contended: Default::default(), wakeup }
    }

    /// Makes sure that there is an ordinary queue to share, and returns a handle on one.
    pub(crate) fn ensure_ordinary(&self) -> Result<Queue> {
        let state = &mut *lock(&self.state);
        if let Some(shown) = &state.shown {
            return Ok(shown.clone());
        }
        let opened = self.ensure(state, QueueKind::Ordinary);
        let shelf = &state.shelves[QueueKind::Ordinary as usize];
        let borrowed = shelf.shared_loans().min_by_key(|loan| loan.tenure == Tenure::Adopted);
        match shelf.free.first().map(|queue| queue.handle()).or(borrowed.map(|loan| &loan.handle)) {
            Some(handle) => Ok(state.shown.insert(handle.clone()).clone()),
            None => Err(opened.expect_err("a queue that opens is on the shelf")),
        }
    }

    /// Opens the cooperative queue now, so that the launch itself can report a failure to.
    pub(crate) fn ensure_cooperative(&self) -> Result<()> {
        self.ensure(&mut lock(&self.state), QueueKind::Cooperative)
    }

    fn ensure(&self, state: &mut State, kind: QueueKind) -> Result<()> {
        if state.shelves[kind as usize].len() == 0 {
            let queue = self.open(state, kind)?;
            state.shelves[kind as usize].free.push(queue);
        }
        Ok(())
    }

    /// Records a stream's own queue.
    pub(super) fn register(&self, stream: &Arc<dyn Client>, queue: &HwQueue) {
        lock(&self.state).shelves[QueueKind::Ordinary as usize].lend(stream, queue, Tenure::Owned);
    }

    /// Takes over the own queue of a stream that has been dropped.
    pub(super) fn adopt(&self, queue: &HwQueue) {
        let shelf = &mut lock(&self.state).shelves[QueueKind::Ordinary as usize];
        if let Some(loan) = shelf.loans.iter_mut().find(|loan| is_same(&loan.handle, queue)) {
            loan.tenure = Tenure::Adopted;
        }
    }

    /// Lends `stream` a queue, with any schedule. If it is to wait, it is later [granted](Client::grant) one.
    pub(super) fn borrow(
        &self,
        stream: &Arc<dyn Client>,
        kind: QueueKind,
        schedule: &Schedule,
        if_full: IfFull,
    ) -> Result<Option<Box<HwQueue>>> {
        let state = &mut *lock(&self.state);
        let may_pass = state.shelves[kind as usize].waiters.is_empty();
        let mut found = if may_pass { self.find(state, kind, Some(schedule))? } else { None };
        if found.is_none() && if_full == IfFull::Oversubscribe {
            found = Some(self.open(state, kind)?);
        }
        let shelf = &mut state.shelves[kind as usize];
        if let Some(queue) = &found {
            shelf.lend(stream, queue, Tenure::Borrowed);
        } else if if_full == IfFull::Wait {
            shelf.waiters.push_back(Arc::downgrade(stream));
            self.is_contended[kind as usize].store(true, SeqCst);
            self.wakeup.notify();
        }
        Ok(found)
    }

    /// Changing a schedule preempts every queue of the process, so a new queue is better than that.
    fn find(
        &self,
        state: &mut State,
        kind: QueueKind,
        wanted: Option<&Schedule>,
    ) -> Result<Option<Box<HwQueue>>> {
        let shelf = &mut state.shelves[kind as usize];
        // Passing a queue on puts two streams in order, which would hide their races from a checker.
        let is_checked = self.device.agent.is_observed;
        let idle = if is_checked { shelf.take_free(wanted) } else { shelf.take_idle(kind, wanted) };
        if idle.is_some() {
            return Ok(idle);
        }
        if state.shelves[kind as usize].len() < self.capacity(state, kind) {
            match self.open(state, kind) {
                Ok(queue) => return Ok(Some(queue)),
                Err(error)
                    if is_out_of_queues(&error)
                        && state.shelves[kind as usize].shared_loans().count() > 0 => {}
                Err(error) if state.shelves[kind as usize].free.is_empty() => {
                    return state.shelves[kind as usize].take_idle(kind, None).ok_or(error).map(Some);
                }
                Err(_) => {}
            }
        }
        Ok(state.shelves[kind as usize].take_idle(kind, None))
    }

    fn open(&self, state: &mut State, kind: QueueKind) -> Result<Box<HwQueue>> {
        let packets = match kind {
            QueueKind::Ordinary => ORDINARY_PACKETS,
            QueueKind::Cooperative => {
                state.close_idle_beyond(self.slots() - 1);
                COOPERATIVE_PACKETS
            }
        };
        let open = || HwQueue::open(&self.device, kind, packets);
        match open() {
            Err(Error::OutOfMemory(_)) if self.device.pools.trim() => open(),
            outcome => outcome,
        }
    }

    /// Closes the idle ordinary queues, but for the first, to give their save areas back. Says whether any went.
    pub(crate) fn close_spare(&self) -> bool {
        lock(&self.state).close_idle_beyond(0)
    }

    /// How much more VRAM there would be with just one ordinary queue: less, if the first is yet to open.
    pub(crate) fn spare_vram(&self) -> isize {
        let (state, gpu) = (lock(&self.state), self.device.agent.gpu());
        let shelf = &state.shelves[QueueKind::Ordinary as usize];
        let Some(shown) = &state.shown else {
            let has_none = shelf.free.is_empty() && shelf.loans.is_empty();
            return if gpu.large_bar && has_none { -(SaveArea::of(gpu).total as isize) } else { 0 };
        };
        let drained =
            shelf.loans.iter().filter(|loan| loan.tenure == Tenure::Borrowed && !loan.timeline.is_busy());
        let idle = drained.map(|loan| &loan.handle).chain(shelf.free.iter().map(|queue| queue.handle()));
        let spare = idle.filter(|handle| handle.address() != shown.address());
        spare.map(|handle| handle.hardware().vram_bytes() as isize).sum()
    }

    fn slots(&self) -> usize {
        match self.device.agent.gpu().queue_slots {
            0 => FEWEST_SLOTS,
            slots => slots as usize,
        }
    }

    fn capacity(&self, state: &State, kind: QueueKind) -> usize {
        match kind {
            QueueKind::Ordinary => {
                (self.slots() - state.shelves[QueueKind::Cooperative as usize].len()).max(1)
            }
            QueueKind::Cooperative => 1,
        }
    }

    /// Takes back a queue that has drained, and closes it if it is not needed.
    pub(super) fn give_back(&self, mut queue: Box<HwQueue>) {
        queue.detach();
        let (kind, state) = (queue.kind(), &mut *lock(&self.state));
        let was_adopted = state.shelves[kind as usize].end_loan(&queue) == Some(Tenure::Adopted);
        let has_slot = state.shelves[kind as usize].len() < self.capacity(state, kind);
        let is_shown = state.shown.as_ref().is_some_and(|shown| is_same(shown, &queue));
        let shelf = &mut state.shelves[kind as usize];
        if is_shown || has_slot && !(was_adopted && shelf.waiters.is_empty()) {
            shelf.free.push(queue);
        }
        if !shelf.waiters.is_empty() {
            self.wakeup.notify();
        }
    }

    /// Forgets a queue that has been stopped, so that another can take its place.
    pub(super) fn discard(&self, queue: &HwQueue) {
        let state = &mut *lock(&self.state);
        state.shelves[queue.kind() as usize].end_loan(queue);
        state.shown.take_if(|shown| is_same(shown, queue));
        self.wakeup.notify();
    }

    pub(super) fn is_contended(&self, kind: QueueKind) -> bool {
        self.is_contended[kind as usize].load(SeqCst)
    }

    /// Whether `stream` may hold a queue while it waits for another stream. That saves a trip through the
    /// host, but half of the queues are kept for streams that can run.
    pub(super) fn can_spare_one(&self, stream: &Timeline) -> bool {
        let state = lock(&self.state);
        let others = state.shelves[QueueKind::Ordinary as usize].shared_loans().map(|loan| &loan.timeline);
        let busy = others.filter(|other| other.id != stream.id && other.is_busy()).count();
        busy < self.capacity(&state, QueueKind::Ordinary) / 2
    }

    /// Whether a stream other than `stream` may have a cooperative grid on the GPU.
    pub(super) fn may_have_grid(&self, stream: &Timeline) -> bool {
        let loans = &lock(&self.state).shelves[QueueKind::Cooperative as usize].loans;
        loans.iter().any(|loan| loan.timeline.id != stream.id && loan.timeline.is_busy())
    }

    /// Moves queues from the streams that have finished with them to those that wait. Says whether any moved.
    pub(super) fn hand_over(&self, kind: QueueKind) -> bool {
        if !self.is_contended(kind) {
            return false;
        }
        let holders = Vec::from_iter(
            lock(&self.state).shelves[kind as usize].shared_loans().map(|loan| loan.stream.clone()),
        );
        holders.iter().filter_map(Weak::upgrade).for_each(|holder| holder.advance());
        let mut has_moved = false;
        while let Some((waiter, outcome)) = self.serve_waiter(kind) {
            match outcome {
                Ok(queue) => waiter.grant(queue),
                Err(error) => waiter.fail_if_stalled(&error),
            }
            has_moved = true;
        }
        // Once the last waiter has gone, the holders may go on.
        has_moved || !self.is_contended(kind)
    }

    /// Takes the oldest waiter off the list, unless it has to wait longer.
    fn serve_waiter(&self, kind: QueueKind) -> Option<Served> {
        let state = &mut *lock(&self.state);
        let waiters = &mut state.shelves[kind as usize].waiters;
        while waiters.pop_front_if(|waiter| waiter.strong_count() == 0).is_some() {}
        let waiter = waiters.front().and_then(Weak::upgrade);
        let served = waiter.and_then(|waiter| Some((waiter, self.find(state, kind, None).transpose()?)));
        let shelf = &mut state.shelves[kind as usize];
        if let Some((waiter, outcome)) = &served {
            shelf.waiters.pop_front();
            if let Ok(queue) = outcome {
                shelf.lend(waiter, queue, Tenure::Borrowed);
            }
        }
        self.is_contended[kind as usize].store(!shelf.waiters.is_empty(), SeqCst);
        served
    }

    /// The most scratch on any queue that `stream` has or could borrow, which its own would replace.
    pub(super) fn largest_scratch(&self, kind: QueueKind, stream: &Timeline) -> usize {
        let shelf = &lock(&self.state).shelves[kind as usize];
        let loans =
            shelf.loans.iter().filter(|loan| loan.tenure != Tenure::Owned || loan.timeline.id == stream.id);
        let handles = loans.map(|loan| &loan.handle).chain(shelf.free.iter().map(|queue| queue.handle()));
        handles.filter_map(|handle| handle.scratch_bytes().ok()).max().unwrap_or(0)
    }

    /// Frees the scratch of every queue that has drained, even of those that streams own.
    pub(crate) fn release_all_idle_scratch(&self) -> ScratchRelease {
        self.release_scratch(|_| true)
    }

    pub(super) fn release_pooled_scratch(&self) {
        self.release_scratch(|loan| loan.tenure != Tenure::Owned);
    }

    fn release_scratch(&self, is_wanted: impl Fn(&Loan) -> bool) -> ScratchRelease {
        let (State { shelves, shown }, mut outcome) = (&mut *lock(&self.state), ScratchRelease::NoneHeld);
        for shelf in shelves {
            shelf.free.retain_mut(|queue| {
                if queue.scratch_bytes() == 0 {
                    return true;
                }
                outcome = ScratchRelease::Released;
                // SAFETY: a free queue has drained.
                let is_usable = unsafe { queue.replace_scratch(None) }.is_ok();
                shown.take_if(|shown| !is_usable && is_same(shown, queue));
                is_usable
            });
            for stream in
                shelf.loans.iter().filter(|loan| is_wanted(loan)).filter_map(|loan| loan.stream.upgrade())
            {
                outcome = outcome.max(stream.try_release_scratch());
            }
        }
        outcome
    }
}

fn is_same(handle: &Queue, queue: &HwQueue) -> bool {
    handle.address() == queue.handle().address()
}

/// Whether the driver has refused a queue because the process, or the GPU, has too many.
pub(crate) fn is_out_of_queues(error: &Error) -> bool {
    use nix::libc::{EBUSY, ENOMEM, ENOSPC, EPERM};
    match error {
        Error::Driver(kfd::Error::Call { operation: "CREATE_QUEUE", errno, .. }) => {
            [ENOSPC, ENOMEM, EPERM, EBUSY].contains(&errno.0)
        }
        // Each has a save area of up to 177 MiB.
        Error::OutOfMemory(_) => true,
        _ => false,
    }
}
