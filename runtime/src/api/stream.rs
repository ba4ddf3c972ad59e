//! Streams: work that runs in order.

use std::any::Any;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hsa_lite::WaitPolicy;

use super::buffer::Buffer;
use super::device::Device;
use super::event::{Event, is_done};
use crate::command::{CopyEngine, Operation};
use crate::error::{Error, Result};
use crate::queue::{HwQueue, QueueKind};
use crate::stream::{Placement, StreamCore, StreamOptions, is_out_of_queues};
use crate::sync::lock;
use crate::timeline::{EventSignal, ExposedWrites, Fence, FenceValue, Fences};
use crate::trace::Trace;

const DEFAULT_PACKETS: u32 = 2048;
/// A wait takes two places, and all else one. A place is about 200 bytes, and a launch's arguments.
const BACKLOG_LIMIT: usize = 1 << 17;
/// A smaller ring is asked for to bound how far the host runs ahead, so its backlog is this share of it.
const SMALL_BACKLOG_SHARE: u32 = 16;
/// How many of its latest waits a stream remembers, for reusing memory that was freed before them.
const REMEMBERED_WAITS: usize = 8;

/// The options of a new [`Stream`].
#[derive(Clone, Debug)]
#[must_use]
pub struct StreamBuilder {
    device: Device,
    packets: u32,
    timeout: Duration,
    policy: Option<WaitPolicy>,
    engine: CopyEngine,
    has_unordered_writes: bool,
    track: Option<(Trace, String)>,
    role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    OwnQueue,
    Pooled,
    /// It works for another stream.
    Peer,
    /// It does one short job of the runtime's, which a caller is waiting for.
    Utility,
}

impl StreamBuilder {
    /// The size of its ring: a power of two from 64 to 131072 packets, 2048 by default.
    ///
    /// What does not fit in the ring waits on the host, and a call blocks only when 131,072 operations do.
    /// With a ring below the default, it blocks when about that many packets are unfinished.
    pub fn packets(self, packets: u32) -> Self {
        Self { packets, ..self }
    }

    /// Has it borrow a hardware queue from its device whenever it has work, instead of owning one.
    ///
    /// Such streams cost next to nothing, so there can be any number. They share no more queues than the GPU
    /// runs at once, and each queue carries one at a time. So they hold each other up only if more than
    /// that many are running.
    pub fn pooled(self) -> Self {
        self.role(Role::Pooled)
    }

    /// Bounds every wait on the stream and on its events, those inside copies and launches too. A wait that
    /// runs out gives [`Error::Timeout`]. By default there is no bound.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Chooses what a thread does while it waits for the stream or its events, whatever
    /// [its device's choice](Device::set_wait_policy).
    pub fn wait_policy(self, policy: WaitPolicy) -> Self {
        Self { policy: Some(policy), ..self }
    }

    /// Chooses what carries out its copies and fills.
    pub fn copy_engine(self, engine: CopyEngine) -> Self {
        Self { engine, ..self }
    }

    /// Lets a small [`write`](Stream::write) return early even if its buffer is shared or its address has been
    /// taken. As after `hipMemcpyAsync`, other streams then need an event before they use that buffer.
    pub fn unordered_writes(self) -> Self {
        Self { has_unordered_writes: true, ..self }
    }

    /// Records its work in `trace`, as a track with this name.
    pub fn trace(self, trace: &Trace, name: impl Into<String>) -> Self {
        Self { track: Some((trace.clone(), name.into())), ..self }
    }

    pub(super) fn role(self, role: Role) -> Self {
        Self { role, ..self }
    }

    /// Creates the stream. If the driver has no queue left to give, because dropped streams are still using
    /// theirs, it is [pooled](Self::pooled).
    pub fn build(self) -> Result<Stream> {
        let device = &self.device;
        device.vm().kfd().check()?;
        let (placement, queue) = self.place()?;
        let backlog_limit = match self.packets {
            DEFAULT_PACKETS.. => BACKLOG_LIMIT,
            small => (small / SMALL_BACKLOG_SHARE).max(1) as usize,
        };
        let is_internal = matches!(self.role, Role::Peer | Role::Utility);
        let (own_trace, name) = self.track.as_ref().map(|(trace, name)| (trace, &**name)).unzip();
        let trace = own_trace.or(device.service().trace.as_ref());
        let options = StreamOptions {
            policy: self.policy,
            track: trace.map(|trace| trace.add_track(device.agent(), name, is_internal)).transpose()?,
            backlog_limit,
            is_internal,
        };
        Ok(Stream {
            core: StreamCore::new(device.service(), &device.state.queues, placement, options)?,
            queue,
            timeout: self.timeout,
            engine: self.engine,
            has_unordered_writes: self.has_unordered_writes,
            exposed_writes: device.service().exposed_writes.clone(),
            // The runtime's own streams run a program's code only for a stream that has followed them, or at loading.
            exposed_writes_followed: AtomicU64::new(if is_internal { u64::MAX } else { 0 }),
            awaited: Mutex::default(),
            recent_modules: Default::default(),
            staging: Mutex::default(),
            peers: Mutex::default(),
            bounce: Mutex::default(),
            capture: Mutex::default(),
            is_captured: AtomicBool::new(false),
            device: self.device,
        })
    }

    fn place(&self) -> Result<(Placement, hsa_lite::Queue)> {
        let device = &self.device;
        let pooled = |placement| Ok((placement, device.with_room(|| device.state.queues.ensure_ordinary())?));
        match self.role {
            Role::Pooled | Role::Peer => return pooled(Placement::Pooled),
            Role::Utility => return pooled(Placement::Urgent),
            Role::OwnQueue => {}
        }
        // A dropped stream that has trapped gives up its queue only once someone has looked.
        let open = || HwQueue::open(&device.state.resources, QueueKind::Ordinary, self.packets);
        let opened = device.with_idle_memory(open).or_else(|error| {
            device.service().poll();
            if is_out_of_queues(&error) { open() } else { Err(error) }
        });
        match opened {
            Ok(queue) => {
                let handle = queue.handle().clone();
                Ok((Placement::Own(queue), handle))
            }
            Err(error) if is_out_of_queues(&error) => pooled(Placement::Pooled),
            Err(error) => Err(error),
        }
    }
}

impl Device {
    /// Creates a stream with the default options.
    ///
    /// ```
    /// # let machine = doorbell_sim::Machine::new("gfx1100")?;
    /// # let device = doorbell::Context::builder().driver(machine.driver()).open()?.device(0)?;
    /// let (uploads, compute) = (device.stream()?, device.stream()?);
    /// let buffer = uploads.alloc::<u32>(4)?;
    /// uploads.fill(&buffer, 7)?;
    /// compute.wait_for(&uploads.record()?)?;
    /// assert_eq!(compute.download(&buffer)?, [7; 4]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "hipStreamCreate")]
    pub fn stream(&self) -> Result<Stream> {
        self.stream_builder().build()
    }

    /// Chooses what a thread does while it waits for one of its streams, old or new, or for their events.
    #[doc(alias = "hipSetDeviceFlags")]
    pub fn set_wait_policy(&self, policy: WaitPolicy) -> Result<()> {
        self.context.check_fork()?;
        *lock(&self.agent().wait_policy) = policy;
        Ok(())
    }

    /// Starts describing a stream.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # let machine = doorbell_sim::Machine::new("gfx1100")?;
    /// # let device = doorbell::Context::builder().driver(machine.driver()).open()?.device(0)?;
    /// let stream = device.stream_builder().pooled().timeout(Duration::from_secs(10)).build()?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "hipStreamCreateWithFlags")]
    pub fn stream_builder(&self) -> StreamBuilder {
        StreamBuilder {
            device: self.clone(),
            packets: DEFAULT_PACKETS,
            timeout: Duration::MAX,
            policy: None,
            engine: CopyEngine::default(),
            has_unordered_writes: false,
            track: None,
            role: Role::OwnQueue,
        }
    }
}

/// A sequence of launches, copies and host functions that run one after another. Threads may share it.
///
/// What it does never delays or fails a stream that has not asked to wait for it. Dropping it does not
/// wait: its work runs on, even if it was paused, for as long as its context lives.
#[derive(Debug)]
pub struct Stream {
    pub(super) core: Arc<StreamCore>,
    queue: hsa_lite::Queue,
    pub(super) timeout: Duration,
    pub(super) engine: CopyEngine,
    pub(super) has_unordered_writes: bool,
    pub(super) exposed_writes: Arc<ExposedWrites>,
    /// Their count when it last followed them.
    pub(super) exposed_writes_followed: AtomicU64,
    /// The fences of the latest events that it has waited for.
    pub(super) awaited: Mutex<Fences>,
    /// Which modules already know of its pending fence, so that threads do not contend to tell them.
    pub(super) recent_modules: [AtomicU64; 8],
    /// Held during a copy of ordinary memory that takes several rounds, so that two do not interleave.
    pub(super) staging: Mutex<()>,
    /// Streams that work for it: on other devices for what its own cannot do, and beside it for graphs.
    pub(super) peers: Mutex<Vec<Arc<Stream>>>,
    /// For copies that no one device can do. One serves all, since the stream orders its uses.
    pub(super) bounce: Mutex<Option<Buffer<u8>>>,
    /// The capture that it is part of. That is made of things that know streams, so its type is hidden here.
    pub(super) capture: Mutex<Option<Arc<dyn Any + Send + Sync>>>,
    pub(super) is_captured: AtomicBool,
    /// Last, because the context ends with its last handle.
    device: Device,
}

impl Stream {
    /// The device that it runs on.
    #[inline]
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Its hardware queue, to look at. A [pooled](StreamBuilder::pooled) stream shows one of its device's.
    pub fn queue(&self) -> &hsa_lite::Queue {
        &self.queue
    }

    /// Whether its work goes into a graph instead of running.
    #[inline]
    pub fn is_captured(&self) -> bool {
        self.is_captured.load(Relaxed)
    }

    pub(super) fn check_not_captured(&self) -> Result<()> {
        if self.is_captured() {
            return Err(Error::Invalid("the host cannot wait for a stream that is being captured".into()));
        }
        Ok(())
    }

    pub(super) fn refuse_in_capture(&self, work: &str) -> Result<()> {
        if self.is_captured() {
            return Err(Error::Invalid(format!("{work} cannot be captured in a graph")));
        }
        Ok(())
    }

    pub(super) fn send_signal(&self) -> Result<Event> {
        self.core.record(self.timeout).map(|(signal, value)| self.event_at(signal, value))
    }

    pub(super) fn new_event(&self) -> Result<Arc<EventSignal>> {
        self.core.check()?;
        EventSignal::new(self.device.agent(), Some(&self.core.timeline))
    }

    pub(super) fn record_as(&self, signal: Arc<EventSignal>) -> Result<Event> {
        // SAFETY: it touches only its own signal.
        let value = unsafe { self.core.submit(Operation::Signal(signal.clone()), self.timeout) }?;
        Ok(self.event_at(signal, value))
    }

    fn event_at(&self, signal: Arc<EventSignal>, value: FenceValue) -> Event {
        let fence = Some(Fence::new(&self.core.timeline, value));
        Event { signal, fence, timeout: self.timeout, device: self.device.clone() }
    }

    /// Holds back later work until `other` has finished what it has now.
    pub(super) fn follow(&self, other: &Self) -> Result<()> {
        self.send_wait(&other.send_signal()?)
    }

    pub(super) fn send_wait(&self, event: &Event) -> Result<()> {
        event.check_real()?;
        if !self.device.context.is_same(event.device.context()) {
            return Err(Error::Invalid("a stream cannot wait for an event of another context".into()));
        }
        self.wait_for_signal(&event.signal)?;
        if let Some(fence) = &event.fence {
            let mut awaited = lock(&self.awaited);
            awaited.retain(|earlier| !earlier.has_passed() && !fence.follows(earlier));
            awaited.truncate(REMEMBERED_WAITS - 1);
            awaited.insert(0, fence.clone());
        }
        Ok(())
    }

    pub(super) fn wait_for_signal(&self, event: &Arc<EventSignal>) -> Result<()> {
        if event.source.as_ref().is_some_and(|source| source.id == self.core.timeline.id) {
            return self.core.check();
        }
        // SAFETY: it touches only the event's signal.
        unsafe { self.core.submit(Operation::Wait(event.clone()), self.timeout) }?;
        event.flush();
        Ok(())
    }

    pub(super) fn send_host_function(
        &self,
        function: impl FnOnce(Result<()>) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        // A refused operation is dropped under the stream's lock, and dropping a function can run any code.
        let function = Arc::new(Mutex::new(Some(function)));
        let shared = function.clone();
        let call = move |outcome| {
            let function = lock(&shared).take();
            function.map_or(Ok(()), |function| function(outcome))
        };
        // SAFETY: it is safe code.
        unsafe { self.core.submit(Operation::HostFunction(Some(Box::new(call))), self.timeout) }.map(drop)
    }

    /// Waits until the work submitted so far has finished. A trap or a page fault comes back as the error.
    ///
    /// ```
    /// # use doorbell::{Error, Launch};
    /// # let machine = doorbell_sim::Machine::new("gfx1100")?;
    /// # let device = doorbell::Context::builder().driver(machine.driver()).open()?.device(0)?;
    /// # let stream = device.stream()?;
    /// let divide = device.load(&std::fs::read("examples/kernels/divide.hipfb")?)?.kernel("divide")?;
    /// // SAFETY: the kernel only prints. It asserts that its second argument is not 0.
    /// unsafe { stream.launch(&divide, Launch::new(1, 1), (1, 0)) }?;
    /// assert!(matches!(stream.synchronize(), Err(Error::Trap(_))));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "hipStreamSynchronize")]
    pub fn synchronize(&self) -> Result<()> {
        self.synchronize_timeout(self.timeout)
    }

    /// As [`synchronize`](Self::synchronize), but gives [`Error::Timeout`] after `timeout`.
    pub fn synchronize_timeout(&self, timeout: Duration) -> Result<()> {
        self.core.check()?;
        self.check_not_captured()?;
        self.device.service().wait_for_fence(&self.core.timeline.pending_fence(), timeout)?;
        self.device.service().collect();
        Ok(())
    }

    /// Whether the work submitted so far has finished, without waiting.
    #[doc(alias = "hipStreamQuery")]
    pub fn is_done(&self) -> Result<bool> {
        is_done(self.synchronize_timeout(Duration::ZERO))
    }

    /// Whether it is known to have finished its work, without failing. Unlike [`is_done`](Self::is_done), this
    /// does not ask the driver, and leaves a failure for another call to report.
    pub fn is_idle(&self) -> bool {
        self.core.is_idle()
    }

    /// Stops the stream's work where it is, even a kernel that would never end, or a copy that another GPU
    /// is doing for it. From then on the stream gives [`Error::Aborted`], as do streams that wait for it.
    ///
    /// ```
    /// # use doorbell::Error;
    /// # let machine = doorbell_sim::Machine::new("gfx1100")?;
    /// # let device = doorbell::Context::builder().driver(machine.driver()).open()?.device(0)?;
    /// # let stream = device.stream()?;
    /// let never = device.trigger()?;
    /// stream.wait_for(never.event())?;
    /// stream.abort();
    /// assert!(matches!(stream.synchronize(), Err(Error::Aborted)));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "cancel", alias = "kill")]
    pub fn abort(&self) {
        if self.device.vm().kfd().check_fork().is_ok() {
            self.core.abort();
            lock(&self.peers).iter().for_each(|peer| peer.abort());
        }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.core.abandon();
    }
}
