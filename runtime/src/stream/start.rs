//! Starting operations: at once if that is possible, and otherwise later, from the backlog.
//!
//! Every operation takes this one path, whenever it starts. Each `start` says whether the operation has
//! left the stream's hands. If it has not, something is sure to advance the stream later: an interrupt of
//! its queue, a grant from the pool, a new restraint, the end of a host function, or the condition that it is parked on.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use hsa_lite::{ScratchNeed, Signal};

use super::client::ScratchRelease;
use super::pool::IfFull;
use super::service::IN_HOST_FUNCTION_OF;
use super::state::Submission;
use crate::command::{Batch, Dispatch, Grid, HostFunction, Operation, Transfer};
use crate::error::{Error, Result, Shortage};
use crate::queue::HwQueue;
use crate::queue::QueueKind::{self, Cooperative, Ordinary};
use crate::timeline::{EventSignal, Failure, Fence, FenceValue};
use crate::trace::{Call, Track};

impl Submission<'_> {
    /// Accepts an operation, and returns the fence that will follow it. After an error, nothing of it runs,
    /// but for the start of a batch.
    ///
    /// # Safety
    ///
    /// It is sound to run, and the memory and code that it names live until that fence has passed.
    pub(super) unsafe fn push(&mut self, mut operation: Operation<'_>) -> Result<FenceValue> {
        // A host function always waits in the backlog, where it holds back what follows while it runs.
        let is_host_function = matches!(operation, Operation::HostFunction(_));
        if is_host_function {
            self.core.service.workers.start()?;
        }
        let pending = self.state.issued.next();
        if matches!(operation, Operation::Batch { .. }) {
            self.core.timeline.set_pending(pending);
        }
        if operation.involves_foreign_writes() {
            self.core.timeline.leaves_caches_stale(pending);
        }
        let own_signal =
            if let Operation::Signal(event) = &operation { Some(event.signal.clone()) } else { None };
        if is_host_function || !self.state.backlog.is_empty() || !self.start(&mut operation)? {
            self.promise_scratch(&operation)?;
            self.core.service.start()?;
            if let Some(track) = self.core.options.track.as_ref().filter(|_| !is_host_function) {
                self.defer_call(Call::of_this_thread(track.now()), track);
            }
            self.state.backlog.push_back(operation.into_static());
        }
        self.core.timeline.set_pending(pending);
        if let Some(signal) = own_signal {
            self.state.issued = pending;
            self.core.timeline.add_own_signal(pending, signal);
        }
        if is_host_function && self.state.backlog.len() == 1 {
            self.pump();
        }
        Ok(pending)
    }

    /// Any thread may start the operation that is about to join the backlog, so its call goes before it.
    fn defer_call(&mut self, call: Call, track: &Track) {
        if self.state.backlog.is_empty() {
            track.attribute_to(Some(call));
        } else {
            self.state.backlog.push_back(Operation::Caller(call));
        }
    }

    /// Follows the work so far with a fence, unless one does.
    pub(super) fn push_fence(&mut self) {
        let pending = self.core.timeline.pending();
        if pending == self.state.issued || self.core.timeline.failure().is_some() {
            return;
        }
        if self.claim_rider().is_some() {
            return;
        }
        self.state.issued = pending;
        if !self.state.backlog.is_empty() || !self.start_fence().unwrap_or(false) {
            // With no thread to be had, the fence still starts when someone waits for it.
            _ = self.core.service.start();
            self.state.backlog.push_back(Operation::Fence);
        }
    }

    /// Follows the work so far with an event, which is a fence too.
    pub(super) fn push_event(&mut self) -> Result<(Arc<EventSignal>, FenceValue)> {
        let timeline = &self.core.timeline;
        // One that is already over has too early a timestamp, and only spares the event's packet its fences.
        if let Some(rider) = self.claim_rider().filter(|rider| rider.load() == Ok(1)) {
            return Ok((EventSignal::riding(rider, timeline), self.state.issued));
        }
        let event = EventSignal::new(&self.core.pool.device.agent, Some(timeline))?;
        // SAFETY: it touches only its own signal.
        unsafe { self.push(Operation::Signal(event.clone())) }.map(|fence| (event, fence))
    }

    /// Makes the end of the last dispatch the next fence, if that has a rider.
    fn claim_rider(&mut self) -> Option<Arc<Signal>> {
        let (value, is_last) = (self.state.issued.next(), self.state.backlog.is_empty());
        let rider = self.state.queue(Ordinary).filter(|_| is_last)?.claim_rider(value)?;
        (self.state.issued, self.state.emitted) = (value, value);
        // Unlike a barrier, a dispatch leaves what it has read in the caches.
        self.core.timeline.leaves_caches_stale(value);
        self.core.timeline.add_own_signal(value, rider.clone());
        Some(rider)
    }

    /// Has the stream's next dispatch see what the host, SDMA and other GPUs have written.
    pub(super) fn owe_acquire(&mut self) {
        match self.state.queue(Ordinary) {
            Some(queue) => queue.owe_acquire(),
            None => self.core.service.foreign_writes.note(),
        }
    }

    /// Starts as much of the backlog as can be. Its callers are gone, so an error ends the stream.
    pub(super) fn pump(&mut self) {
        if self.state.backlog.is_empty() {
            return;
        }
        while let Some(mut operation) = self.state.backlog.pop_front() {
            match self.start(&mut operation) {
                Ok(true) => self.state.is_parked = false,
                Ok(false) => return self.state.backlog.push_front(operation),
                Err(error) => self.fail(Failure::new(error)),
            }
        }
        self.core.options.track.iter().for_each(|track| track.attribute_to(None));
    }

    fn start(&mut self, operation: &mut Operation<'_>) -> Result<bool> {
        self.state.awaits_condition = false;
        match operation {
            _ if self.state.restraint.is_held && operation.is_work() => Ok(false),
            Operation::Dispatch(dispatch) => self.start_dispatch(dispatch),
            Operation::OwnedDispatch(dispatch) => self.start_dispatch(&dispatch.as_dispatch()),
            Operation::Batch { batch, sent } => self.start_batch(batch, sent),
            Operation::Grid(grid) => self.start_grid(grid),
            Operation::Transfer(transfer) => self.start_transfer(transfer),
            Operation::Wait(event) => self.start_wait(event),
            Operation::WaitForFence(fence) => Ok(self.start_wait_for_fence(fence)),
            Operation::WriteValue(word, value) => self.start_write_value(*word, *value),
            Operation::WaitForValue(wait) => self.start_wait_for_value(wait),
            Operation::Signal(event) => self.start_signal(event),
            Operation::HostFunction(function) => Ok(self.start_host_function(function)),
            Operation::Packet(packet) => self.start_packet(hsa_lite::Packet::from_bytes(*packet)),
            Operation::Fence => self.start_fence(),
            Operation::Caller(call) => {
                self.core.options.track.iter().for_each(|track| track.attribute_to(Some(*call)));
                Ok(true)
            }
        }
    }

    pub(super) fn start_dispatch(&mut self, dispatch: &Dispatch<'_>) -> Result<bool> {
        if !self.obtain_queue(Ordinary, IfFull::Wait)? || !self.ensure_resources(Ordinary, dispatch)? {
            return Ok(false);
        }
        // SAFETY: the queue is ready, the stream keeps its track, and the rest was promised to `push`.
        self.write(Ordinary, |queue, track| unsafe { queue.try_dispatch(dispatch, track) })
    }

    fn start_batch(&mut self, batch: &Batch, sent: &mut usize) -> Result<bool> {
        if !self.obtain_queue(Ordinary, IfFull::Wait)? || !self.ensure_scratch(Ordinary, batch.scratch)? {
            return Ok(false);
        }
        // SAFETY: the queue is ready, and the rest was promised to `push`.
        self.write(Ordinary, |queue, _| unsafe { queue.try_batch(batch, sent) })
    }

    /// The cooperative queue is borrowed only once the stream's earlier work is over, so that a stream
    /// which is held up, or is about to fail, is not in other grids' way.
    fn start_grid(&mut self, grid: &Grid) -> Result<bool> {
        if self.busy_queue() == Some(Ordinary) || self.state.schedule.is_paused {
            return Ok(false);
        }
        if let Some(gang) = grid.gang.clone().filter(|gang| !gang.try_take_turn()) {
            self.park(move || gang.try_take_turn());
            return Ok(false);
        }
        if !self.obtain_queue(Cooperative, IfFull::Wait)?
            || !self.ensure_resources(Cooperative, &grid.dispatch.as_dispatch())?
        {
            return Ok(false);
        }
        // SAFETY: as in `start_dispatch`, and this is the cooperative queue.
        let has_started = self.write(Cooperative, |queue, track| unsafe { queue.try_grid(grid, track) })?;
        if has_started {
            self.recall_polling_waves();
        }
        if let Some(gang) = grid.gang.as_ref().filter(|_| has_started) {
            gang.ends.iter().for_each(|end| self.depend_on(end));
        }
        Ok(has_started)
    }

    fn start_transfer(&mut self, transfer: &Transfer) -> Result<bool> {
        let timeline = &self.core.timeline;
        // SAFETY: the stream keeps its track, and the rest was promised to `push`.
        Ok(self.obtain_queue(Ordinary, IfFull::Wait)?
            && self
                .write(Ordinary, |queue, track| unsafe { queue.try_transfer(transfer, timeline, track) })?)
    }

    /// A barrier packet does the waiting if the stream can be left holding a queue. Otherwise the host does.
    fn start_wait(&mut self, event: &Arc<EventSignal>) -> Result<bool> {
        if let Some(failure) = event.upstream_failure() {
            // The work before the wait does not depend on the event, and others may be waiting for it.
            let has_arrived = self.busy_queue().is_none();
            if has_arrived {
                self.fail(failure.clone());
            }
            return Ok(has_arrived);
        }
        if event.is_done() {
            self.owe_acquire();
            return Ok(true);
        }
        let may_hold_queue = self.state.owns_queue
            || event.is_submitted() && self.core.pool.can_spare_one(&self.core.timeline);
        if may_hold_queue && self.obtain_queue(Ordinary, IfFull::GiveUp)? {
            // SAFETY: the stream keeps the event until the next fence has passed.
            let had_room =
                self.write(Ordinary, |queue, _| unsafe { queue.try_wait(event.signal.handle()) })?;
            if had_room {
                self.depend_on(event);
            }
            return Ok(had_room);
        }
        let event = event.clone();
        self.park(move || event.is_done_or_failed());
        Ok(false)
    }

    fn start_packet(&mut self, packet: hsa_lite::Packet) -> Result<bool> {
        // SAFETY: that was promised to `push`.
        Ok(self.obtain_queue(Ordinary, IfFull::Wait)?
            && self.write(Ordinary, |queue, _| unsafe { queue.try_packet(packet) })?)
    }

    fn start_wait_for_fence(&mut self, fence: &Fence) -> bool {
        let (has_passed, fence) = (fence.has_passed(), fence.clone());
        if has_passed {
            self.owe_acquire();
        } else {
            self.park(move || fence.has_passed());
        }
        has_passed
    }

    fn start_signal(&mut self, event: &Arc<EventSignal>) -> Result<bool> {
        let (kind, value) = (self.busy_queue().unwrap_or(Ordinary), self.state.emitted.next());
        if self.obtain_queue(kind, IfFull::GiveUp)? {
            // SAFETY: the timeline keeps the signal, and the stream is kept until its queues have drained.
            if !self.write(kind, |queue, _| unsafe { queue.try_event(event.signal.handle(), value) })? {
                return Ok(false);
            }
            event.mark_submitted();
        } else if self.busy_queue().is_none() && !self.state.schedule.is_paused {
            // A stream with nothing left to do is not kept waiting for a queue.
            event.complete_on_host(&self.core.pool.device.agent)?;
        } else {
            return Ok(false);
        }
        self.state.emitted = value;
        Ok(true)
    }

    /// It stays first in the backlog, emptied, until it has returned.
    fn start_host_function(&mut self, slot: &mut Option<HostFunction>) -> bool {
        let outcome = self.core.timeline.failure().map_or(Ok(()), |failure| Err(failure.peek()));
        if self.state.is_in_host_function || slot.is_none() {
            return !self.state.is_in_host_function;
        }
        if outcome.is_ok() && (self.busy_queue().is_some() || self.state.schedule.is_paused) {
            return false;
        }
        let (Some(function), Some(stream)) = (slot.take(), self.core.this.upgrade()) else { return true };
        self.state.is_in_host_function = true;
        self.core.timeline.note_seen();
        self.core.service.workers.run(Box::new(move || {
            IN_HOST_FUNCTION_OF.set(Some(stream.timeline().id));
            let outcome = catch_unwind(AssertUnwindSafe(|| function(outcome)))
                .unwrap_or_else(|_| Err(Error::Invalid("a host function of the stream panicked".into())));
            IN_HOST_FUNCTION_OF.set(None);
            Box::new(move || stream.finish_host_function(outcome))
        }));
        false
    }

    fn start_fence(&mut self) -> Result<bool> {
        let (signal, value, count) =
            (self.core.timeline.shared_signal(), self.state.emitted.next(), self.state.counted.next());
        let has_started = match self.busy_queue() {
            Some(kind) => {
                // SAFETY: the stream keeps its timeline, and is itself kept until its queues have drained.
                self.write(kind, |queue, _| unsafe { queue.try_stream_fence(signal.handle(), value) })?
            }
            // No packet is about to change the signal, so the host can. The value is stored even if the
            // waiters cannot be woken.
            None => signal.store(count.to_signal()).is_ok() || count.has_passed(signal),
        };
        if has_started {
            (self.state.emitted, self.state.counted) = (value, count);
        }
        Ok(has_started)
    }

    pub(super) fn busy_queue(&self) -> Option<QueueKind> {
        self.state.busy_queue(&self.core.timeline)
    }

    /// Says whether the stream has a queue of this kind that it may put more work on.
    pub(super) fn obtain_queue(&mut self, kind: QueueKind, if_full: IfFull) -> Result<bool> {
        let busy = self.busy_queue();
        if busy.is_some_and(|busy| busy != kind) {
            return Ok(false);
        }
        if self.state.queue(kind).is_some() {
            if !self.is_recalled(kind) {
                return Ok(true);
            }
            if busy.is_some() {
                return Ok(false);
            }
            self.give_back(kind);
        }
        let Some(stream) = self.core.this.upgrade() else { return Ok(false) };
        if self.state.awaits_queue || self.state.schedule.is_paused {
            return Ok(false);
        }
        let if_full = if self.core.is_urgent && kind == Ordinary { IfFull::Oversubscribe } else { if_full };
        let schedule = if kind == Ordinary { self.state.schedule.clone() } else { Default::default() };
        match self.core.pool.borrow(&stream, kind, &schedule, if_full)? {
            Some(queue) => self.install(queue).map(|()| true),
            None => {
                self.state.awaits_queue = if_full == IfFull::Wait;
                Ok(false)
            }
        }
    }

    /// Takes up a queue from the pool.
    pub(super) fn install(&mut self, mut queue: Box<HwQueue>) -> Result<()> {
        let kind = queue.kind();
        if kind == Ordinary
            && let Err(error) = queue.set_schedule(&self.state.schedule)
        {
            self.core.pool.give_back(queue);
            return Err(error);
        }
        self.state.queues[kind as usize] = Some(queue);
        self.has_turn = true;
        Ok(())
    }

    /// Gives a queue the hostcall thread and the scratch that a dispatch needs, and says whether it has them.
    fn ensure_resources(&mut self, kind: QueueKind, dispatch: &Dispatch<'_>) -> Result<bool> {
        if let Some(queue) = self.state.queue(kind).filter(|_| dispatch.kernel.uses_hostcall) {
            queue.start_hostcall()?;
        }
        self.ensure_scratch(kind, dispatch.scratch_need())
    }

    /// Scratch can be replaced only once the queue has drained.
    fn ensure_scratch(&mut self, kind: QueueKind, need: Option<ScratchNeed>) -> Result<bool> {
        let is_busy = self.busy_queue().is_some();
        self.state.uses_scratch |= need.is_some();
        let Some(queue) = self.state.queue(kind) else { return Ok(false) };
        match need.filter(|&need| !queue.has_scratch(need)) {
            None => Ok(true),
            Some(_) if is_busy => Ok(false),
            Some(need) => self.grow_scratch(kind, need).map(|()| true),
        }
    }

    /// The queue has drained.
    #[cold]
    fn grow_scratch(&mut self, kind: QueueKind, need: ScratchNeed) -> Result<()> {
        let (pool, Some(queue)) = (&self.core.pool, self.state.queue(kind)) else { return Ok(()) };
        // Scratch makes do with less when VRAM is short, so it would never ask for the pools' idle blocks.
        pool.device.pools.trim();
        // SAFETY: the queue has drained, and the stream's lock keeps it so.
        let mut grow = || unsafe { queue.replace_scratch(Some(need)) };
        let outcome = match grow() {
            Err(Error::OutOfMemory(_)) if pool.release_all_idle_scratch() == ScratchRelease::Released => {
                grow()
            }
            outcome => outcome,
        };
        // The driver has refused to suspend or resume the queue, so it may never run again.
        if let Err(error @ Error::Driver(kfd::Error::Call { operation: "UPDATE_QUEUE", .. })) = &outcome {
            self.fail_with_queue(Failure::new(error.clone()), Some(kind));
        }
        outcome
    }

    /// Refuses now, while its caller can still hear of it, a launch whose scratch could not be had later.
    fn promise_scratch(&mut self, operation: &Operation<'_>) -> Result<()> {
        let (kind, need) = match operation {
            Operation::Dispatch(dispatch) => (Ordinary, dispatch.scratch_need()),
            Operation::Batch { batch, .. } => (Ordinary, batch.scratch),
            Operation::Grid(grid) => (Cooperative, grid.dispatch.as_dispatch().scratch_need()),
            _ => return Ok(()),
        };
        let (Some(need), vm) = (need, &self.core.pool.device.agent.vm) else { return Ok(()) };
        let least = need.least_bytes(vm)?;
        if least > self.state.scratch_promised {
            let (free, held) =
                (vm.available_memory()?, self.core.pool.largest_scratch(kind, &self.core.timeline));
            if least > free + held as u64 {
                let shortage = Shortage { bytes: least as usize, heap: "VRAM", free: Some(free), pool: None };
                return Err(Error::OutOfMemory(Box::new(shortage)));
            }
            self.state.scratch_promised = least;
        }
        Ok(())
    }

    /// Has `write` put packets on a queue that the stream has, and says whether there was room.
    pub(super) fn write(
        &mut self,
        kind: QueueKind,
        write: impl FnOnce(&mut HwQueue, Option<&Track>) -> Result<bool>,
    ) -> Result<bool> {
        let Some(queue) = self.state.queue(kind) else { return Ok(false) };
        let had_room = write(queue, self.core.options.track.as_deref())?;
        // Firmware frees slots a little after it has finished with them, and raises no interrupt for that.
        if !had_room && queue.is_drained(&self.core.timeline) {
            self.core.service.wakeup.notify();
        }
        Ok(had_room)
    }

    /// Ties the work between the last fence and the next to an event: if that fails, so does this stream.
    fn depend_on(&mut self, event: &Arc<EventSignal>) {
        self.state.events.push_back((self.state.emitted, event.clone()));
        self.state.is_doomed |= event.upstream_failure().is_some();
    }

    pub(super) fn park(&mut self, is_due: impl Fn() -> bool + Send + 'static) {
        self.state.awaits_condition = true;
        if !std::mem::replace(&mut self.state.is_parked, true) {
            self.core.service.active.park(self.core.this.clone(), is_due);
            self.core.service.wakeup.notify();
        }
    }
}
