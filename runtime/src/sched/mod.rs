//! Scheduling policies: work waits in software queues, and reaches the hardware through a bounded window.
//!
//! A [`Dispatcher`] has a queue for each of its *tenants*, which are streams or [other programs](crate::Program).
//! Whenever the window has room, its [`Scheduler`] picks the tenant whose oldest [`Job`] goes next. A narrow
//! window gives the policy control, and a wide one keeps the GPU busy. A policy can also
//! [steer](Scheduler::steer) what is already running. Tenants that do not compete can be
//! [set apart](Dispatcher::set_apart), with a window of their own.
//!
//! ```
//! use std::time::Duration;
//!
//! use doorbell::sched::{Dispatcher, EarliestDeadline, Job};
//!
//! # let machine = doorbell_sim::Machine::builder("gfx1100").virtual_clock().build()?;
//! # let context = doorbell::Context::builder().driver(machine.driver()).open()?;
//! # let device = context.device(0)?;
//! let streams = [device.stream()?, device.stream()?];
//! let mut dispatcher = Dispatcher::new(&streams, EarliestDeadline, 1)?;
//! let now = context.now();
//! for (tenant, milliseconds) in [(0, 9), (1, 2)] {
//!     let job = Job::new(tenant, now).deadline(now + Duration::from_millis(milliseconds));
//!     dispatcher.submit(job, |stream| stream.zeroed::<u32>(1024).map(drop))?;
//! }
//! assert_eq!(dispatcher.wait(Duration::MAX)?.map(|done| done.job.tenant), Some(1));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod controls;
mod dispatcher;
mod policies;
mod preemptive;
mod seat;

use std::time::Duration;

pub use controls::{Controls, Tenant};
pub use dispatcher::{Dispatcher, MAX_WINDOW};
pub use policies::{EarliestDeadline, FairShare, Fifo, FixedPriority};
pub use preemptive::{FollowLoad, Preempt, TimeSlices};

use crate::{CuMask, Device};

/// A policy. Its times are on the clock of [`Context::now`](crate::Context::now).
pub trait Scheduler {
    /// Chooses what goes to the hardware next, as an index into `ready`, which has the oldest job of
    /// each of its tenants that has any, oldest first. After `None` it is soon asked again.
    fn pick(&mut self, ready: &[Job], now: Duration) -> Option<usize>;

    /// Gives the job that it has just picked a mask of its own. The job then waits for any of its tenant's that
    /// run under another.
    fn mask(&mut self, _job: &Job, _device: &Device) -> Option<CuMask> {
        None
    }

    /// Hears that a job has arrived.
    fn arrived(&mut self, _job: &Job) {}

    /// Hears that a job has finished.
    fn finished(&mut self, _completion: &Completion) {}

    /// Holds, pauses, masks and prioritises its tenants. It is called after every arrival, admission and
    /// completion, before the next pick, and when its timer is due, however full the window is.
    fn steer(&mut self, _controls: Controls<'_>) {}
}

impl<S: Scheduler + ?Sized> Scheduler for Box<S> {
    fn pick(&mut self, ready: &[Job], now: Duration) -> Option<usize> {
        (**self).pick(ready, now)
    }

    fn finished(&mut self, completion: &Completion) {
        (**self).finished(completion);
    }

    fn mask(&mut self, job: &Job, device: &Device) -> Option<CuMask> {
        (**self).mask(job, device)
    }

    fn arrived(&mut self, job: &Job) {
        (**self).arrived(job);
    }

    fn steer(&mut self, controls: Controls<'_>) {
        (**self).steer(controls);
    }
}

/// What a policy knows about a piece of work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub struct Job {
    /// Its number, which [`Dispatcher::submit`] gives it, counting from 0.
    pub id: u64,
    /// The index of its tenant.
    pub tenant: usize,
    /// When it was asked for.
    pub arrived: Duration,
    /// When it should have finished.
    pub deadline: Option<Duration>,
    /// Higher is more urgent.
    pub priority: u8,
    /// Its tenant's claim on the GPU's time, beside those of the others.
    pub weight: u32,
}

impl Job {
    /// A job with no deadline, a priority of 0 and a weight of 1.
    pub fn new(tenant: usize, arrived: Duration) -> Self {
        Self { id: 0, tenant, arrived, deadline: None, priority: 0, weight: 1 }
    }

    /// Sets its deadline, which is a time and not a length of time.
    pub fn deadline(self, deadline: Duration) -> Self {
        Self { deadline: Some(deadline), ..self }
    }

    /// Sets its priority, which has no bearing on [its queue's](crate::Stream::set_priority).
    pub fn priority(self, priority: u8) -> Self {
        Self { priority, ..self }
    }

    /// Sets its weight, which is at least 1.
    pub fn weight(self, weight: u32) -> Self {
        Self { weight, ..self }
    }
}

/// A finished job, as the host saw it. A [`Trace`](crate::Trace) has the GPU's own times.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Completion {
    /// The job.
    pub job: Job,
    /// When it went to the hardware.
    pub submitted: Duration,
    /// When the host found it finished.
    pub finished: Duration,
    /// For how long it was the oldest job on its hardware queue.
    pub service: Duration,
}
