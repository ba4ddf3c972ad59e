//! Signals: 64-bit values that a GPU changes, and on which threads and barrier packets wait.

use std::cell::Cell;
use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use kfd::driver::Observed;
use kfd::{Event, Memory, MemoryKind, PAGE_SIZE, Result, Vm};
use zerocopy::FromZeros;

use crate::layout::{SIGNAL_USER, SignalRecord};

const RECORD: usize = size_of::<SignalRecord>();
const PER_PAGE: usize = PAGE_SIZE / RECORD;

/// How often a wait looks before it sleeps: some tens of microseconds, about the cost of a wake-up.
const SPINS: u32 = 1000;

thread_local! {
    /// Whether this thread is in a [`Signal::glance`].
    static IS_GLANCING: Cell<bool> = const { Cell::new(false) };
}

/// What a thread does while it waits for the GPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum WaitPolicy {
    /// Spins for about as long as a wake-up takes, and then sleeps in the driver.
    #[default]
    SpinThenSleep,
    /// Never sleeps. It notices soonest, and takes a whole core.
    Spin,
    /// Sleeps at once.
    Sleep,
}

/// How a packet names a signal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SignalHandle(pub u64);

/// A source of signals, and of the events that wake their waiters. Clones are cheap.
#[derive(Clone, Debug)]
pub struct SignalPool(Arc<Pool>);

#[derive(Debug)]
struct Pool {
    home: Vm,
    stock: Mutex<Stock>,
    /// Events are scarce, so signals at the same place in their pages share one. Where the driver
    /// gives none, waits poll.
    events: [OnceLock<Option<Event>>; PER_PAGE],
    /// It rises with each new one of those, which the threads in `wait_until` must then watch too.
    event_epoch: AtomicUsize,
    waiting_for_any: AtomicUsize,
    /// Raised when any queue built on this pool needs attention. Every wait watches it.
    alarm: Option<Event>,
    /// Whether the driver's observer hears of every use of a signal by the host.
    is_observed: bool,
}

#[derive(Debug, Default)]
struct Stock {
    pages: Vec<Memory>,
    free: Vec<u64>,
    peers: Vec<Vm>,
}

impl SignalPool {
    /// A pool whose signals `vm`'s GPU can use.
    pub fn new(vm: &Vm) -> Self {
        Self::open(vm, false)
    }

    /// As [`new`](Self::new), for an owner whose host code reaches the values only through [`Signal`]'s methods. A
    /// race detector, if the driver has one, can then tell which work the host has waited for.
    pub fn observable(vm: &Vm) -> Self {
        Self::open(vm, vm.kfd().driver().observer().is_some())
    }

    fn open(vm: &Vm, is_observed: bool) -> Self {
        let (events, alarm) = ([const { OnceLock::new() }; PER_PAGE], Event::new(vm).ok());
        let (stock, event_epoch, waiting_for_any) = Default::default();
        Self(Arc::new(Pool {
            home: vm.clone(),
            stock,
            events,
            event_epoch,
            waiting_for_any,
            alarm,
            is_observed,
        }))
    }

    /// Lets another GPU use the pool's signals, those that exist and those to come.
    pub fn share_with(&self, vm: &Vm) -> Result<()> {
        let mut stock = self.0.stock()?;
        if vm.kfd() != self.0.home.kfd() {
            return Err(kfd::Error::Invalid("signals cannot be shared with a GPU of another driver"));
        }
        if !stock.peers.iter().chain([&self.0.home]).any(|known| known.gpu().id == vm.gpu().id) {
            stock.pages.iter().try_for_each(|page| page.map_on(vm))?;
            stock.peers.push(vm.clone());
        }
        Ok(())
    }

    /// A signal that holds `value`.
    pub fn signal(&self, value: i64) -> Result<Signal> {
        self.make(value, true)
    }

    /// A signal whose changes raise no interrupt, for barrier packets, timestamps and polling.
    pub fn quiet_signal(&self, value: i64) -> Result<Signal> {
        self.make(value, false)
    }

    fn make(&self, value: i64, interrupts: bool) -> Result<Signal> {
        let signal = Signal { pool: self.0.clone(), address: self.0.take_slot()?, interrupts };
        let record = SignalRecord { value, ..signal_record(signal.event()) };
        // SAFETY: the slot is mapped, aligned and now ours alone.
        unsafe { (signal.address as *mut SignalRecord).write_volatile(record) };
        self.0.note(Observed::SignalCreated { address: signal.address });
        Ok(signal)
    }

    /// Wakes every thread that waits on one of the pool's signals, so that it runs its watch again.
    pub fn wake_all(&self) -> Result<()> {
        self.alarm().map_or(Ok(()), Event::raise)
    }

    /// Sleeps until `done` holds, and says whether it did within `timeout`. It is asked again whenever
    /// any of the pool's signals changes, even a later one, or a queue built on the pool needs attention.
    pub fn wait_until(&self, timeout: Duration, done: impl FnMut() -> bool) -> Result<bool> {
        self.0.waiting_for_any.fetch_add(1, Ordering::SeqCst);
        let outcome = self.0.watch_all_events(timeout, done);
        self.0.waiting_for_any.fetch_sub(1, Ordering::SeqCst);
        outcome
    }

    pub(crate) fn alarm(&self) -> Option<&Event> {
        self.0.alarm.as_ref()
    }
}

impl Pool {
    fn watch_all_events(&self, timeout: Duration, mut done: impl FnMut() -> bool) -> Result<bool> {
        let kfd = self.home.kfd();
        kfd.check_fork()?;
        let (deadline, mut left) = (kfd.driver().now().saturating_add(timeout), timeout);
        loop {
            let (epoch, mut is_done) = (self.event_epoch.load(Ordering::SeqCst), false);
            let in_use = self.events.iter().filter_map(OnceLock::get).chain([&self.alarm]);
            // If any signal has no event, all must be polled.
            let events: Option<Vec<&Event>> = in_use.map(Option::as_ref).collect();
            let has_ended = kfd.wait(&events.unwrap_or_default(), left, || {
                is_done = done();
                is_done || self.event_epoch.load(Ordering::SeqCst) != epoch
            })?;
            if is_done || !has_ended {
                return Ok(is_done);
            }
            left = deadline.saturating_sub(kfd.driver().now());
        }
    }

    /// The event of the signals at this place in their pages.
    fn event(&self, place: usize) -> Option<&Event> {
        if let Some(event) = self.events[place].get() {
            return event.as_ref();
        }
        let event = self.events[place].get_or_init(|| Event::new(&self.home).ok());
        self.event_epoch.fetch_add(1, Ordering::SeqCst);
        if let Some(alarm) = self.alarm.as_ref().filter(|_| self.waiting_for_any.load(Ordering::SeqCst) > 0) {
            // This fails only after a fault, which wakes them too.
            _ = alarm.raise();
        }
        event.as_ref()
    }

    #[inline]
    fn note(&self, event: Observed) {
        if self.is_observed {
            self.tell_observer(event);
        }
    }

    #[cold]
    fn tell_observer(&self, event: Observed) {
        if let Some(observer) = self.home.kfd().driver().observer() {
            observer.note(match event {
                Observed::SignalLoaded { address } if IS_GLANCING.get() => {
                    Observed::SignalGlimpsed { address }
                }
                event => event,
            });
        }
    }

    fn stock(&self) -> Result<MutexGuard<'_, Stock>> {
        self.home.kfd().check_fork()?;
        Ok(self.stock.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn take_slot(&self) -> Result<u64> {
        let mut stock = self.stock()?;
        if let Some(address) = stock.free.pop() {
            return Ok(address);
        }
        let page = self.home.allocate(PAGE_SIZE, MemoryKind::GTT)?;
        stock.peers.iter().try_for_each(|peer| page.map_on(peer))?;
        let first = page.address();
        stock.free.extend((1..page.size() / RECORD).rev().map(|slot| first + (slot * RECORD) as u64));
        stock.pages.push(page);
        Ok(first)
    }
}

/// A signal at 0 that raises `event` when a GPU changes it.
pub(crate) fn signal_record(event: Option<&Event>) -> SignalRecord {
    let (event_mailbox_ptr, event_id) = event.map_or((0, 0), |event| (event.mailbox(), event.id()));
    SignalRecord { kind: SIGNAL_USER, event_mailbox_ptr, event_id, ..FromZeros::new_zeroed() }
}

/// A value in memory that the host and GPUs share. A packet's completion subtracts 1 from it.
///
/// It keeps its pool's memory mapped, and the host changes its value only atomically.
/// Dropping it hands its slot to the next signal, so keep it until the packets that name it are done.
#[derive(Debug)]
pub struct Signal {
    pool: Arc<Pool>,
    address: u64,
    interrupts: bool,
}

impl Signal {
    /// Its name in packets.
    #[inline]
    pub fn handle(&self) -> SignalHandle {
        SignalHandle(self.address)
    }

    /// The GPU address of its value, for a kernel that reads or writes that.
    pub fn value_address(&self) -> u64 {
        self.address + std::mem::offset_of!(SignalRecord, value) as u64
    }

    /// Its value. Whatever the GPU released before it changed the value is visible afterwards.
    #[inline]
    pub fn load(&self) -> Result<i64> {
        let value = self.value()?.load(Ordering::Acquire);
        self.pool.note(Observed::SignalLoaded { address: self.address });
        Ok(value)
    }

    /// Runs code that loads this and other signals only to tidy up. A race checker does not take those loads
    /// for waits, so what it finds does not depend on when that happens.
    #[inline]
    pub fn glance<T>(&self, tidy: impl FnOnce() -> T) -> T {
        let outer = self.pool.is_observed.then(|| IS_GLANCING.replace(true));
        let outcome = tidy();
        outer.into_iter().for_each(|outer| IS_GLANCING.set(outer));
        outcome
    }

    /// Tells a race checker that a load of `other` will from now on also stand for what this one has shown.
    pub fn fold_into(&self, other: &Self) {
        self.pool.note(Observed::SignalFolded { address: self.address, into: other.address });
    }

    /// When the packet that it completed started and ended, in ticks of that GPU's
    /// [clock](kfd::Vm::sample_clock). They mean something once its value shows the completion.
    pub fn timestamps(&self) -> Result<[u64; 2]> {
        self.load()?;
        let record = self.address as *const SignalRecord;
        // SAFETY: in this process the pool keeps the record mapped, and the fields are aligned.
        Ok(unsafe {
            [(&raw const (*record).start_ts).read_volatile(), (&raw const (*record).end_ts).read_volatile()]
        })
    }

    /// Sets its value, and wakes the threads that wait on it.
    pub fn store(&self, value: i64) -> Result<()> {
        let word = self.value()?;
        self.pool.note(Observed::SignalStored { address: self.address });
        word.store(value, Ordering::Release);
        self.event().map_or(Ok(()), Event::raise)
    }

    /// Waits until its value meets `condition`, and says whether it did within `timeout`.
    ///
    /// The wait spins briefly and then sleeps in the kernel. A GPU fault ends it with an error.
    pub fn wait(&self, condition: impl Fn(i64) -> bool, timeout: Duration) -> Result<bool> {
        self.wait_watching(WaitPolicy::default(), condition, timeout, || Ok(()))
    }

    /// As [`wait`](Self::wait), but by `policy`, and it also ends when `watch` fails. That is called before
    /// each sleep, and a sleep ends whenever a queue built on this signal's pool needs attention.
    pub fn wait_watching<E: From<kfd::Error>>(
        &self,
        policy: WaitPolicy,
        condition: impl Fn(i64) -> bool,
        timeout: Duration,
        mut watch: impl FnMut() -> Result<(), E>,
    ) -> Result<bool, E> {
        let value = self.value()?;
        let is_met = || {
            let is_met = condition(value.load(Ordering::Acquire));
            if is_met {
                self.pool.note(Observed::SignalLoaded { address: self.address });
            }
            is_met
        };
        let spins = if timeout.is_zero() || policy == WaitPolicy::Sleep { 0 } else { SPINS };
        let (kfd, mut deadline) = (self.pool.home.kfd(), None);
        loop {
            if (0..=spins).inspect(|_| std::hint::spin_loop()).any(|_| is_met()) {
                return Ok(true);
            }
            let now = kfd.driver().now();
            let left = deadline.get_or_insert(now.saturating_add(timeout)).saturating_sub(now);
            // A spinner still has to ask the driver about faults.
            let sleep = if policy == WaitPolicy::Spin { Duration::ZERO } else { left };
            let events = self.event().zip(self.pool.alarm.as_ref()).map(<[&Event; 2]>::from);
            let mut watched = Ok(());
            let ended = kfd.wait(events.as_ref().map_or(&[], |both| both), sleep, || {
                is_met() || {
                    watched = watch();
                    watched.is_err()
                }
            })?;
            // Work that completed has succeeded, whatever became of the work after it.
            if ended || sleep == left {
                return if is_met() { Ok(true) } else { watched.map(|()| ended) };
            }
        }
    }

    #[inline]
    fn value(&self) -> Result<&AtomicI64> {
        self.pool.home.kfd().check_fork()?;
        // SAFETY: in this process the pool keeps the record mapped, and its value is only used atomically.
        Ok(unsafe { AtomicI64::from_ptr(&raw mut (*(self.address as *mut SignalRecord)).value) })
    }

    /// The event that wakes its waiters, which other signals share. A quiet signal has none.
    pub fn event(&self) -> Option<&Event> {
        let place = self.address as usize % PAGE_SIZE / RECORD;
        self.interrupts.then(|| self.pool.event(place)).flatten()
    }
}

impl Drop for Signal {
    fn drop(&mut self) {
        if let Ok(mut stock) = self.pool.stock() {
            stock.free.push(self.address);
        }
    }
}
