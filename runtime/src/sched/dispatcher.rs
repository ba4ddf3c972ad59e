//! The event loop that feeds streams from software queues, and carries out what policies ask.

use std::fmt;
use std::time::Duration;

use super::seat::{Occupant, Seat, Work};
use super::{Completion, Controls, Job, Scheduler};
use crate::{Burst, Device, Error, Program, Restraint, Result, Stream};

/// The most jobs in a window. A stream of the default size holds this many jobs of a few launches, so feeding it
/// does not block.
pub const MAX_WINDOW: usize = 256;
/// The driver rounds the timeout of a wait for events up to the kernel's ticks, which may be 10 ms
/// apart, and adds one. So the last of a wait, this long, is spent in naps.
const COARSE_TIMEOUT: Duration = Duration::from_millis(25);
/// Linux adds the thread's timer slack, which is 50 µs by default.
const NAP: Duration = Duration::from_micros(1);

type Watcher<'a> = Box<dyn FnMut(usize, &Restraint, Duration) + 'a>;

/// Room on the hardware, and the policy that deals it out.
struct Window<S> {
    scheduler: S,
    size: usize,
    timer: Option<Duration>,
    /// Whether anything has happened to its tenants since the policy last steered.
    has_news: bool,
}

impl<S> Window<S> {
    fn new(scheduler: S, size: usize) -> Result<Self> {
        Ok(Self { scheduler, size: check_window(size)?, timer: None, has_news: true })
    }
}

/// Holds jobs back, hands them to their tenants in the order that a [`Scheduler`] picks, and lets that steer them.
///
/// It has no thread: nothing moves but during [`wait`](Self::wait). Unless it has programs, that takes time and
/// sleeps only through the driver. Dropping it discards the jobs that it still holds, and lifts every restraint.
pub struct Dispatcher<'a, S> {
    device: Device,
    windows: Vec<Window<S>>,
    seats: Seats<'a>,
    next_id: u64,
    /// With what it was last told of each tenant.
    watcher: Option<(Watcher<'a>, Vec<Restraint>)>,
}

struct Seats<'a>(Vec<Seat<'a>>);

impl Drop for Seats<'_> {
    fn drop(&mut self) {
        self.0.iter_mut().for_each(Seat::vacate);
    }
}

impl<'a, S: Scheduler> Dispatcher<'a, S> {
    /// Makes a tenant of each stream. At most `window` jobs, from 1 to 256, are on the hardware at once.
    pub fn new(streams: impl IntoIterator<Item = &'a Stream>, scheduler: S, window: usize) -> Result<Self> {
        let mut streams = streams.into_iter().peekable();
        let first = streams.peek().ok_or_else(|| Error::Invalid("a dispatcher needs a stream".into()))?;
        let mut dispatcher = Self::on(first.device(), scheduler, window)?;
        streams.for_each(|stream| _ = dispatcher.add_stream(stream));
        Ok(dispatcher)
    }

    /// One with no tenants yet.
    pub fn on(device: &Device, scheduler: S, window: usize) -> Result<Self> {
        let windows = vec![Window::new(scheduler, window)?];
        Ok(Self { device: device.clone(), windows, seats: Seats(Vec::new()), next_id: 0, watcher: None })
    }

    /// Makes a tenant of a stream, and returns its index.
    pub fn add_stream(&mut self, stream: &'a Stream) -> usize {
        self.add(Occupant::Stream(stream))
    }

    /// Makes a tenant of a program, and returns its index. Each of its [bursts](Burst) is a job, which `describe`
    /// can give a priority, a weight and a deadline. Times are real, so the device must not be on a virtual clock.
    pub fn add_program(&mut self, program: Program, describe: impl Fn(Job) -> Job + 'a) -> usize {
        self.add(Occupant::Program(program, Box::new(describe)))
    }

    fn add(&mut self, occupant: Occupant<'a>) -> usize {
        let index = self.seats.0.len();
        self.seats.0.push(Seat::new(index, occupant));
        self.windows[0].has_news = true;
        index
    }

    /// Forgets a tenant's jobs and lets it run freely, as after its failure. It keeps its index.
    pub fn dismiss(&mut self, tenant: usize) -> Result<()> {
        self.change(tenant).map(Seat::vacate)
    }

    /// Gives a tenant a [window of its own](super::Tenant::window), of 1 to 256 jobs, within the one that it shares.
    pub fn set_window(&mut self, tenant: usize, window: usize) -> Result<()> {
        self.change(tenant)?.tenant.window = check_window(window)?;
        Ok(())
    }

    /// Sets a tenant's [restraint](super::Tenant::restraint), as its policy can. It takes effect at the next wait.
    pub fn restrain(&mut self, tenant: usize, restraint: Restraint) -> Result<()> {
        self.change(tenant).map(|seat| seat.tenant.restraint = restraint)
    }

    /// Moves some tenants to a window and a policy of their own, where they neither wait for the others nor
    /// make them wait. That suits tenants whose masks keep them on other compute units.
    pub fn set_apart(&mut self, tenants: &[usize], scheduler: S, window: usize) -> Result<()> {
        tenants.iter().try_for_each(|&tenant| self.change(tenant).map(drop))?;
        self.windows.push(Window::new(scheduler, window)?);
        tenants.iter().for_each(|&tenant| self.seats.0[tenant].window = self.windows.len() - 1);
        Ok(())
    }

    /// Has `watcher` told whenever a tenant comes under another restraint: which tenant, under what, and when.
    pub fn watch(&mut self, watcher: impl FnMut(usize, &Restraint, Duration) + 'a) {
        self.watcher = Some((Box::new(watcher), Vec::new()));
    }

    /// Queues a job behind its tenant's others, and returns its id. When its turn comes, `work` puts it on
    /// the tenant's stream, as any number of launches and copies, and should not wait for them.
    pub fn submit(&mut self, job: Job, work: impl FnOnce(&Stream) -> Result<()> + 'a) -> Result<u64> {
        if !matches!(self.change(job.tenant)?.occupant, Occupant::Stream(_)) {
            return Err(Error::Invalid(format!("tenant {} is a program, or has been dismissed", job.tenant)));
        }
        Ok(self.enqueue(job, Box::new(work)))
    }

    fn enqueue(&mut self, job: Job, work: Work<'a>) -> u64 {
        let (job, seat) = (Job { id: self.next_id, ..job }, &mut self.seats.0[job.tenant]);
        seat.enqueue(job, work);
        self.next_id += 1;
        self.windows[seat.window].has_news = true;
        self.windows[seat.window].scheduler.arrived(&job);
        job.id
    }

    /// A tenant that its policy should look at again.
    fn change(&mut self, tenant: usize) -> Result<&mut Seat<'a>> {
        let absent = || Error::Invalid(format!("the dispatcher has no tenant {tenant}"));
        let seat = self.seats.0.get_mut(tenant).ok_or_else(absent)?;
        self.windows[seat.window].has_news = true;
        Ok(seat)
    }

    /// How many jobs are held back or on the hardware.
    pub fn unfinished(&self) -> usize {
        self.seats.0.iter().map(|seat| seat.tenant.load()).sum()
    }

    /// A tenant as its policy sees it, and its unfinished jobs, oldest first.
    pub fn tenant(&self, index: usize) -> Option<(&super::Tenant, impl Iterator<Item = &Job>)> {
        self.seats.0.get(index).map(|seat| (&seat.tenant, seat.jobs()))
    }

    /// The policy that it was made with.
    pub fn scheduler(&mut self) -> &mut S {
        &mut self.windows[0].scheduler
    }

    /// Feeds the hardware until a job finishes, or gives `None` after `timeout`. With nothing unfinished
    /// it sleeps for that long, unless that is `Duration::MAX` and it has no programs.
    ///
    /// The room that a job leaves is filled by the next call, so that what the caller submits in between
    /// can compete for it. An error takes away the job that failed, and the dispatcher can go on.
    pub fn wait(&mut self, timeout: Duration) -> Result<Option<Completion>> {
        let context = self.device.context().clone();
        let end = context.now().saturating_add(timeout);
        loop {
            let mut declined = false;
            for window in 0..self.windows.len() {
                declined |= self.serve(window)?;
            }
            match self.hear_programs() {
                Some((tenant, Burst::Ended(time))) => return Ok(self.retire(tenant, time)),
                Some((_, Burst::Began(_))) => continue,
                None => {}
            }
            let has_programs = self.programs().next().is_some();
            if timeout == Duration::MAX && self.unfinished() == 0 && !has_programs {
                return Ok(None);
            }
            let wake = self.windows.iter().filter_map(|window| window.timer).fold(end, Duration::min);
            let ends = self.seats.0.iter().filter_map(|seat| Some((seat.tenant.index, seat.next_end()?)));
            let (tenants, events): (Vec<_>, Vec<_>) = ends.unzip();
            let may_sleep = !declined && !has_programs;
            let patience =
                if may_sleep { wake.saturating_sub(context.now() + COARSE_TIMEOUT) } else { Duration::ZERO };
            if !events.is_empty()
                && let Some(index) = context.wait_any(&events, patience)?
            {
                let event = events[index].clone();
                let completion = self.retire(tenants[index], context.now());
                return event.synchronize().map(|()| completion);
            }
            if context.now() >= end {
                return Ok(None);
            }
            let left = wake.saturating_sub(context.now());
            let nap = if events.is_empty() && !declined { left } else { left.min(NAP) };
            if has_programs {
                Program::wait_any(self.programs(), nap)
            } else {
                _ = context.wait_any(&[], nap)?
            }
        }
    }

    fn programs(&self) -> impl Iterator<Item = &Program> {
        self.seats.0.iter().filter_map(|seat| match &seat.occupant {
            Occupant::Program(program, _) => Some(program),
            _ => None,
        })
    }

    /// The next report of any program. If that is of a new burst, its job has been queued.
    fn hear_programs(&mut self) -> Option<(usize, Burst)> {
        let (job, burst) = self.seats.0.iter_mut().find_map(|seat| {
            let Occupant::Program(program, describe) = &mut seat.occupant else { return None };
            let (burst, tenant) = (program.poll()?, seat.tenant.index);
            let (Burst::Began(time) | Burst::Ended(time)) = burst;
            Some((Job { tenant, ..describe(Job::new(tenant, time)) }, burst))
        })?;
        if let Burst::Began(_) = burst {
            self.enqueue(job, Box::new(|_| Ok(())));
        }
        Some((job.tenant, burst))
    }

    /// Lets a window's policy steer and fill it. Says whether that chose to leave room.
    fn serve(&mut self, window: usize) -> Result<bool> {
        let now = self.device.context().now();
        self.members(window).try_for_each(|seat| seat.send(now))?;
        let declined = loop {
            self.steer(window);
            let mut ready = Vec::from_iter(self.members(window).filter_map(|seat| seat.ready_job()));
            if ready.is_empty() || !self.has_room(window) {
                break false;
            }
            ready.sort_by_key(|job| (job.arrived, job.id));
            let (now, Window { scheduler, has_news, .. }) =
                (self.device.context().now(), &mut self.windows[window]);
            let Some(choice) = scheduler.pick(&ready, now) else { break true };
            let job = ready.get(choice);
            let job = job.ok_or_else(|| {
                Error::Invalid(format!("the policy picked job {choice} of {}", ready.len()))
            })?;
            *has_news = true;
            let seat = &mut self.seats.0[job.tenant];
            seat.admit(scheduler.mask(job, &self.device), now);
            seat.send(now)?;
        };
        // Pauses go first, so that no two tenants that are meant to take turns run together.
        let has_room = self.has_room(window);
        for is_paused in [true, false] {
            for seat in self.seats.0.iter_mut().filter(|seat| seat.window == window) {
                if seat.tenant.restraint.is_paused == is_paused {
                    seat.enforce(has_room)?;
                    report(&mut self.watcher, seat, &self.device);
                }
            }
        }
        Ok(declined)
    }

    fn steer(&mut self, index: usize) {
        let (now, window) = (self.device.context().now(), &mut self.windows[index]);
        let is_due = window.timer.take_if(|time| *time <= now).is_some();
        if !std::mem::take(&mut window.has_news) && !is_due {
            return;
        }
        let seats = Vec::from_iter(self.seats.0.iter_mut().filter(|seat| seat.window == index));
        let mut tenants = Vec::from_iter(seats.iter().map(|seat| seat.tenant.clone()));
        window.scheduler.steer(Controls {
            now,
            tenants: &mut tenants,
            timer: &mut window.timer,
            device: &self.device,
        });
        for seat in seats {
            // The policy may have sorted them.
            if let Some(steered) = tenants.iter().find(|tenant| tenant.index == seat.tenant.index) {
                (seat.tenant.window, seat.tenant.restraint) = (steered.window, steered.restraint.clone());
            }
        }
    }

    fn members(&mut self, window: usize) -> impl Iterator<Item = &mut Seat<'a>> {
        self.seats.0.iter_mut().filter(move |seat| seat.window == window)
    }

    fn has_room(&mut self, window: usize) -> bool {
        self.members(window).map(|seat| seat.room_taken()).sum::<usize>() < self.windows[window].size
    }

    fn retire(&mut self, tenant: usize, finished: Duration) -> Option<Completion> {
        let seat = &mut self.seats.0[tenant];
        let window = &mut self.windows[seat.window];
        window.has_news = true;
        seat.retire(finished).inspect(|completion| window.scheduler.finished(completion))
    }
}

fn report(watcher: &mut Option<(Watcher<'_>, Vec<Restraint>)>, seat: &Seat<'_>, device: &Device) {
    let (Some((watcher, known)), index) = (watcher, seat.tenant.index) else { return };
    known.resize(known.len().max(index + 1), Restraint::default());
    if known[index] != seat.applied {
        known[index] = seat.applied.clone();
        watcher(index, &seat.applied, device.context().now());
    }
}

fn check_window(size: usize) -> Result<usize> {
    let wrong = || Error::Invalid(format!("a window has 1 to {MAX_WINDOW} jobs, not {size}"));
    (1..=MAX_WINDOW).contains(&size).then_some(size).ok_or_else(wrong)
}

impl<S> fmt::Debug for Dispatcher<'_, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let windows = Vec::from_iter(self.windows.iter().map(|window| window.size));
        f.debug_struct("Dispatcher").field("windows", &windows).finish_non_exhaustive()
    }
}
