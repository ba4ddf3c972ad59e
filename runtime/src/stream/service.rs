//! Polling a context's streams, and waiting for them.
//!
//! Any thread polls before it sleeps, so failures are found with no thread to look for them. The service
//! thread is for when nobody may be waiting: it starts when a stream first has a backlog, or a task first
//! awaits an event.

use std::cell::Cell;
use std::sync::{Arc, Mutex};
use std::task::Waker;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use hsa_lite::{Signal, SignalPool, WaitPolicy};
use kfd::Kfd;

use super::active::ActiveStreams;
use super::oversight::Oversight;
use super::poller::Naps;
use super::pool::QueuePool;
use super::wakeup::Wakeup;
use super::workers::Workers;
use crate::agent::DeviceSet;
use crate::error::{Error, Result};
use crate::foreign::ForeignWrites;
use crate::queue::{DeviceResources, QueueKind, Restraint};
use crate::sync::lock;
use crate::timeline::{EventSignal, ExposedWrites, Failure, Fence, Timeline, TimelineId};
use crate::trace::Trace;

thread_local! {
    /// The stream whose host function this thread is running.
    pub(super) static IN_HOST_FUNCTION_OF: Cell<Option<TimelineId>> = const { Cell::new(None) };
}

pub(crate) struct Service {
    pub(super) active: ActiveStreams,
    pub(super) wakeup: Arc<Wakeup>,
    pub(super) workers: Arc<Workers>,
    pub(super) naps: Arc<Naps>,
    pub(crate) foreign_writes: Arc<ForeignWrites>,
    pub(crate) exposed_writes: Arc<ExposedWrites>,
    /// Set if a scheduler in another process controls the context.
    pub(crate) oversight: Option<Oversight>,
    /// The one that all the context's streams join.
    pub(crate) trace: Option<Trace>,
    pools: Mutex<Vec<Arc<QueuePool>>>,
    tasks: Mutex<Vec<(Arc<EventSignal>, Waker)>>,
    thread: Mutex<Option<JoinHandle<()>>>,
    pub(super) kfd: Kfd,
}

impl Service {
    pub(crate) fn new(
        kfd: Kfd,
        signals: SignalPool,
        oversight: Option<Oversight>,
        trace: Option<Trace>,
    ) -> Arc<Self> {
        Arc::new(Self {
            active: ActiveStreams::default(),
            wakeup: Arc::new(Wakeup::new(signals)),
            workers: Arc::default(),
            naps: Naps::new(),
            foreign_writes: Arc::default(),
            exposed_writes: Arc::default(),
            oversight,
            trace,
            pools: Mutex::default(),
            tasks: Mutex::default(),
            thread: Mutex::default(),
            kfd,
        })
    }

    /// One pool serves all devices, so that a stream can wait for an event of any.
    pub(crate) fn signals(&self) -> &SignalPool {
        &self.wakeup.signals
    }

    pub(crate) fn add_device(&self, device: Arc<DeviceResources>) -> Arc<QueuePool> {
        let (pool, mut pools) = (Arc::new(QueuePool::new(device, self.wakeup.clone())), lock(&self.pools));
        pools.push(pool.clone());
        self.active.reserve(pools.len());
        pool
    }

    /// Whether no stream can be busy.
    #[inline]
    pub(crate) fn is_at_rest(&self) -> bool {
        self.active.is_empty()
    }

    /// The end of each busy stream's work on these devices.
    pub(crate) fn pending_fences(&self, devices: DeviceSet) -> Vec<Fence> {
        if self.is_at_rest() { Vec::new() } else { self.active.pending_fences(devices) }
    }

    pub(crate) fn now(&self) -> Duration {
        self.kfd.driver().now()
    }

    /// Passes on an order of the context's scheduler. Idle streams find it when they are next given work.
    pub(crate) fn restrain(&self, restraint: Restraint) {
        self.oversight.iter().for_each(|oversight| oversight.order(restraint.clone()));
        self.active.all().iter().for_each(|stream| stream.advance());
        self.poll();
    }

    /// Finds the streams that have finished, and makes sure that the others will be known to.
    pub(crate) fn look_for_rest(&self) {
        self.active.running().iter().for_each(|stream| stream.timeline().pending_fence().issue());
        self.poll();
    }

    /// A program may be killed as soon as it has seen its work end. A failure to save is for the trace's owner.
    pub(super) fn save_trace(&self) {
        self.trace.iter().for_each(|trace| _ = trace.save());
    }

    /// Reports a failure on `device` that nobody has been told of.
    pub(crate) fn check_unreported(&self, device: DeviceSet) -> Result<()> {
        let found = self.active.find_failure(device, |failure, _| !failure.is_reported());
        found.map_or(Ok(()), |failure| Err(failure.report()))
    }

    /// Reports the failure of any stream on `device` that still exists.
    pub(crate) fn check_existing(&self, device: DeviceSet) -> Result<()> {
        self.active.find_failure(device, |_, exists| exists).map_or(Ok(()), |failure| Err(failure.report()))
    }

    /// Advances every stream that can be, until none can.
    pub(crate) fn poll(&self) {
        while !self.is_at_rest() {
            let failures = self.active.failure_count();
            self.active.running().iter().for_each(|stream| stream.advance());
            let has_moved = self.active.has_stalled() && self.advance_stalled();
            if !has_moved && self.active.failure_count() == failures {
                return;
            }
        }
    }

    fn advance_stalled(&self) -> bool {
        let due = self.active.take_due();
        due.iter().for_each(|stream| stream.advance());
        let (pools, mut has_moved) = (lock(&self.pools).clone(), !due.is_empty());
        for pool in pools {
            has_moved |= pool.hand_over(QueueKind::Ordinary) | pool.hand_over(QueueKind::Cooperative);
        }
        has_moved
    }

    /// Releases what finished work was holding. Unlike a poll, it leaves busy streams' locks alone.
    pub(crate) fn collect(&self) {
        if self.is_at_rest() {
            return;
        }
        for stream in self.active.running() {
            let timeline = stream.timeline();
            if timeline.glance(|| timeline.is_busy()) {
                timeline.release_deferred()
            } else {
                stream.advance()
            }
        }
    }

    /// Waits until the work before a fence has completed. If its stream fails first, that is the error.
    pub(crate) fn wait_for_fence(&self, fence: &Fence, timeout: Duration) -> Result<()> {
        self.wait_until_over(fence, timeout)?;
        if fence.has_completed() { Ok(()) } else { fence.timeline.check() }
    }

    /// Waits until the work before a fence has completed or failed, and leaves a failure for others to report.
    pub(crate) fn wait_until_over(&self, fence: &Fence, timeout: Duration) -> Result<()> {
        self.kfd.check_fork()?;
        fence.flush();
        let timeline = &fence.timeline;
        let own_signal = timeline.own_signal(fence.value);
        let signal = own_signal.as_deref().unwrap_or(timeline.shared_signal());
        self.wait(signal, Some(timeline), timeline.policy(), timeout, || {
            fence.has_completed() || timeline.failure().is_some()
        })?;
        timeline.note_seen();
        self.save_trace();
        Ok(())
    }

    /// Without a `policy`, it follows that of the event's stream.
    pub(crate) fn wait_for_event(
        &self,
        event: &EventSignal,
        policy: Option<WaitPolicy>,
        timeout: Duration,
    ) -> Result<()> {
        self.kfd.check_fork()?;
        event.flush();
        let stream = event.source.as_deref();
        let policy = policy.or(stream.map(Timeline::policy)).unwrap_or_default();
        self.wait(&event.signal, stream, policy, timeout, || event.is_done_or_failed())?;
        stream.map_or_else(|| self.foreign_writes.note(), Timeline::note_seen);
        self.save_trace();
        event.upstream_failure().map_or(Ok(()), |failure| Err(failure.report()))
    }

    /// Sleeps until `is_over`, which is asked again after any interrupt of the context.
    pub(crate) fn wait_for_any(&self, timeout: Duration, mut is_over: impl FnMut() -> bool) -> Result<()> {
        let poll = || {
            self.poll();
            is_over()
        };
        self.signals().wait_until(timeout, poll)?.then_some(()).ok_or(Error::Timeout(timeout))
    }

    /// Sleeps until `is_over`, which only a change of `signal` or a failure can make true.
    fn wait(
        &self,
        signal: &Signal,
        stream: Option<&Timeline>,
        policy: WaitPolicy,
        timeout: Duration,
        is_over: impl Fn() -> bool,
    ) -> Result<()> {
        if is_over() {
            return Ok(());
        }
        if let Some(stream) = stream.filter(|_| !timeout.is_zero()) {
            refuse_waiting_for_oneself(stream)?;
        }
        // While there is a backlog, every interrupt may let some of it start. A thread that is waiting
        // anyway does that sooner than the service thread can be woken.
        let may_widen = policy != WaitPolicy::Spin && !timeout.is_zero();
        let (mut started, mut widens) = (None, false);
        let outcome = signal.wait_watching(
            policy,
            |_| is_over(),
            timeout,
            || {
                started.get_or_insert_with(|| self.kfd.driver().now());
                self.poll();
                widens = may_widen && self.active.has_stalled();
                // This error only ends the sleep, and goes no further.
                if widens || is_over() { Err(Error::Timeout(timeout)) } else { Ok(()) }
            },
        );
        match (outcome, started) {
            (Ok(true), _) => Ok(()),
            (Err(Error::Timeout(_)), Some(started)) if widens => {
                let left = timeout.saturating_sub(self.kfd.driver().now() - started);
                self.wait_for_any(left, is_over).map_err(|error| error.with_timeout(timeout))
            }
            (Ok(false), _) => Err(Error::Timeout(timeout)),
            (Err(error), _) => Err(error),
        }
    }

    /// Fails events that the host was to make happen, and with them the streams that wait for those.
    pub(crate) fn fail_events<'a>(
        &self,
        events: impl IntoIterator<Item = &'a Arc<EventSignal>>,
        failure: &Arc<Failure>,
    ) {
        if self.kfd.check_fork().is_ok() {
            events.into_iter().for_each(|event| event.fail(failure.clone()));
            self.active.count_failure();
            self.poll();
            _ = self.signals().wake_all();
        }
    }

    /// Wakes `waker` once the event has happened or failed.
    pub(crate) fn wake_on(self: &Arc<Self>, event: &Arc<EventSignal>, waker: &Waker) -> Result<()> {
        self.start()?;
        let mut tasks = lock(&self.tasks);
        if !tasks.iter().any(|(known, its)| Arc::ptr_eq(known, event) && its.will_wake(waker)) {
            tasks.push((event.clone(), waker.clone()));
            self.wakeup.notify();
        }
        Ok(())
    }

    /// Starts the service thread, unless it is running.
    pub(super) fn start(self: &Arc<Self>) -> Result<()> {
        let mut thread = lock(&self.thread);
        if thread.is_none() {
            let (service, builder) = (self.clone(), thread::Builder::new().name("doorbell-serve".into()));
            *thread =
                Some(builder.spawn(move || service.serve()).map_err(|error| Error::Thread(error.into()))?);
        }
        Ok(())
    }

    fn serve(&self) {
        while self.wakeup.await_news() {
            if let Err(error) = self.watch() {
                self.active.all().iter().for_each(|stream| stream.fail_if_stalled(&error));
                // Each finds the error for itself.
                self.wake_tasks(|_| true);
            }
        }
    }

    /// Keeps streams and tasks moving until there is news, or nothing is left to watch.
    fn watch(&self) -> Result<()> {
        loop {
            let slept = self.wait_for_any(self.naps.time_left(self.kfd.driver().now()), || {
                self.wake_tasks(EventSignal::is_done_or_failed);
                self.wakeup.has_news() || !self.active.has_stalled() && lock(&self.tasks).is_empty()
            });
            if !matches!(slept, Err(Error::Timeout(_))) {
                return slept;
            }
        }
    }

    fn wake_tasks(&self, is_due: impl Fn(&EventSignal) -> bool) {
        let due = Vec::from_iter(lock(&self.tasks).extract_if(.., |(event, _)| is_due(event)));
        due.into_iter().for_each(|(_, waker)| waker.wake());
    }

    /// Stops all work, and then the threads.
    pub(crate) fn shut_down(self: Arc<Self>) {
        // In a forked child there are no threads, and they may have left locks taken.
        if self.kfd.check_fork().is_err() {
            return std::mem::forget(self);
        }
        self.active.all().iter().for_each(|stream| stream.abort());
        self.workers.close();
        let will_end = self.wakeup.close();
        // A task that the thread wakes may drop the context's last handle.
        let thread =
            lock(&self.thread).take().filter(|thread| thread.thread().id() != thread::current().id());
        if let Some(thread) = thread.filter(|_| will_end) {
            _ = thread.join();
        }
        self.active.clear();
    }
}

pub(super) fn refuse_waiting_for_oneself(stream: &Timeline) -> Result<()> {
    if IN_HOST_FUNCTION_OF.get() == Some(stream.id) {
        return Err(Error::Invalid("a host function cannot wait for its own stream".into()));
    }
    Ok(())
}
