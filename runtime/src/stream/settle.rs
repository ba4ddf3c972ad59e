//! Finding that a stream has failed or finished, and letting go of what it no longer needs.

use std::collections::VecDeque;
use std::sync::Arc;

use super::active::Activity;
use super::state::Submission;
use crate::command::Operation;
use crate::queue::QueueKind::{self, Cooperative, Ordinary};
use crate::timeline::{Failure, FenceValue};

/// A backlog that has emptied keeps room for this many operations.
const KEPT_BACKLOG: usize = 256;

impl Submission<'_> {
    /// Serves the firmware of the stream's queues, and fails it if one has stopped, or if it has come to
    /// wait for an event that can never happen.
    pub(super) fn poll_errors(&mut self) {
        let timeline = &self.core.timeline;
        if timeline.failure().is_some() {
            return;
        }
        let track = self.core.options.track.as_deref();
        let own = self
            .state
            .queues
            .iter()
            .flatten()
            .find_map(|queue| Some((queue.kind(), queue.poll_error(track).err()?)));
        if let Some((kind, error)) = own {
            return self.fail_with_queue(Failure::new(error), Some(kind));
        }
        let mut reached = self.state.events.iter().take_while(|(before, _)| timeline.has_completed(*before));
        let failure = timeline.glance(|| reached.find_map(|(_, event)| event.upstream_failure().cloned()));
        if let Some(failure) = failure {
            self.fail(failure);
        }
    }

    /// Ends the stream for good: takes its work off the hardware, and wakes whoever waits for it.
    pub(super) fn fail(&mut self, failure: Arc<Failure>) {
        self.fail_with_queue(failure, None);
    }

    /// As [`fail`](Self::fail). A `broken` queue does not go back to the pool, even if it has drained.
    pub(super) fn fail_with_queue(&mut self, failure: Arc<Failure>, broken: Option<QueueKind>) {
        if self.core.timeline.failure().is_some() {
            return;
        }
        let (busy, mut is_halted) = (self.busy_queue(), true);
        for kind in [Ordinary, Cooperative] {
            if [busy, broken].contains(&Some(kind)) || !self.state.is_borrowed(kind) {
                is_halted &= self.stop_queue(kind);
            } else {
                self.give_back(kind);
            }
        }
        // Host functions are still called, in order, to hear of the failure.
        self.state.backlog.retain(|operation| matches!(operation, Operation::HostFunction(_)));
        if is_halted {
            self.state.events.clear();
        }
        self.core.timeline.fail(failure, is_halted);
        self.core.service.active.note_failure(&self.core.timeline, self.core.options.is_internal);
        _ = self.core.service.signals().wake_all();
    }

    /// Stops a queue, and says whether it has. If it will not, the stream keeps it until the context goes.
    fn stop_queue(&mut self, kind: QueueKind) -> bool {
        let Some(queue) = self.state.queue(kind) else { return true };
        let has_stopped = queue.stop().is_ok();
        self.core.pool.discard(queue);
        if has_stopped {
            self.stopped.extend(self.state.queues[kind as usize].take());
        }
        has_stopped
    }

    /// Whether other streams are waiting for the queue that this one has borrowed.
    pub(super) fn is_recalled(&self, kind: QueueKind) -> bool {
        self.state.is_borrowed(kind)
            && !self.has_turn
            && !self.core.is_urgent
            && self.core.pool.is_contended(kind)
    }

    /// Returns a borrowed queue that has drained.
    pub(super) fn give_back(&mut self, kind: QueueKind) {
        if let Some(queue) = self.state.queues[kind as usize].take() {
            // The stream's later work depends on this, so a race checker must see more than a glance.
            _ = queue.is_drained(&self.core.timeline);
            self.core.pool.give_back(queue);
        }
    }

    /// Ends a submission. Says whether this was the end of a pooled stream that has used scratch.
    pub(super) fn settle(&mut self) -> bool {
        self.has_turn = false;
        let timeline = &self.core.timeline;
        let is_over = |before: FenceValue| timeline.glance(|| timeline.has_completed(before.next()));
        while self.state.events.pop_front_if(|(before, _)| is_over(*before)).is_some() {}
        if self.state.backlog.is_empty() {
            (self.state.is_parked, self.state.awaits_condition) = (false, false);
            self.state.scratch_promised = 0;
            if self.state.backlog.capacity() > KEPT_BACKLOG {
                self.state.backlog = VecDeque::new();
            }
        }
        // The end of a grid is acted on: it lets launches go straight to the other queue.
        let has_grid = self.state.queue(Cooperative).is_some();
        let busy_queue = if has_grid { self.busy_queue() } else { timeline.glance(|| self.busy_queue()) };
        let has_work =
            timeline.glance(|| timeline.is_busy()) || busy_queue.is_some() || !self.state.backlog.is_empty();
        let has_ended = self.state.is_abandoned && !has_work;
        if timeline.failure().is_none() {
            for kind in [Ordinary, Cooperative] {
                self.settle_queue(kind, busy_queue == Some(kind), has_ended);
            }
        }
        self.publish_activity(has_work);
        self.publish_stall();
        self.state.is_direct = self.state.activity == Activity::Running
            && self.state.backlog.is_empty()
            && !self.state.restraint.is_held
            && timeline.failure().is_none()
            && busy_queue != Some(Cooperative)
            && !self.is_recalled(Ordinary);
        has_ended && std::mem::take(&mut self.state.uses_scratch)
    }

    fn settle_queue(&mut self, kind: QueueKind, is_busy: bool, has_ended: bool) {
        let is_recalled = self.is_recalled(kind);
        let is_awaited = is_recalled || !self.state.backlog.is_empty();
        // Another stream's grids may be next on the cooperative queue, so its doorbell is never held.
        let may_ring = self.state.holds == 0 || kind == Cooperative;
        let Some(queue) = self.state.queue(kind) else { return };
        if !is_busy && (is_recalled || has_ended) {
            self.give_back(kind);
        } else if is_busy && is_awaited {
            // This fails only after a fault, which every waiter sees for itself.
            _ = queue.seal();
        } else if may_ring {
            queue.ring();
        }
    }

    fn publish_activity(&mut self, has_work: bool) {
        let state = &*self.state;
        let will_be_called = state.awaits_queue
            || state.awaits_condition
            || state.is_in_host_function
            || state.schedule.is_paused
            || state.restraint.is_held;
        let activity = if !has_work {
            Activity::Idle
        } else if will_be_called && state.queues.iter().all(Option::is_none) {
            Activity::Waiting
        } else {
            Activity::Running
        };
        if activity != self.state.activity
            && let Some(stream) = self.core.this.upgrade()
        {
            let service = &self.core.service;
            service.active.change(stream, self.state.activity, activity);
            if let Some(oversight) = &service.oversight {
                oversight.note_activity(service.now(), || service.is_at_rest());
            }
            // Its new queue may already have raised an interrupt, at a time when polls passed it by.
            if self.state.activity == Activity::Waiting && !self.state.backlog.is_empty() {
                service.wakeup.notify();
            }
            self.state.activity = activity;
        }
    }

    /// Has the service thread watch the stream if it has a backlog, or has to be failed when it gets further.
    fn publish_stall(&mut self) {
        let (state, service) = (&mut *self.state, &self.core.service);
        let failures = service.active.failure_count();
        if std::mem::replace(&mut state.failures_seen, failures) != failures {
            state.is_doomed = state.events.iter().any(|(_, event)| event.upstream_failure().is_some());
        }
        let is_stalled =
            self.core.timeline.failure().is_none() && (state.is_doomed || !state.backlog.is_empty());
        if std::mem::replace(&mut state.is_stalled, is_stalled) != is_stalled {
            service.active.set_stalled(is_stalled);
            if is_stalled {
                // With no thread to be had, those who wait for the stream still advance it.
                _ = service.start();
                service.wakeup.notify();
            }
        }
    }
}
