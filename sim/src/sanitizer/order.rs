//! Which dispatches, copies and accesses by the host are sure to come before which others.
//!
//! Each queue numbers its work, and so does the host. A *clock* has, for each of them, the number of the latest
//! work that is known to be over. Clocks pass along a queue at barriers, between queues through signals, from
//! a signal to the host when that loads it, and from the host to the packets that it submits afterwards.
//! A runtime also loads signals just to tidy up. That *glimpse* orders nothing until a wait for the device uses it.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Acquire};

/// The host's place in a clock. All its threads count as one.
pub(super) const HOST: usize = 0;
/// A signal is named by its start or by its value's address, which are in one cache line.
const SIGNAL_BYTES: u64 = 64;

#[derive(Clone, Debug, Default)]
pub(super) struct Clock(Vec<u64>);

impl Clock {
    #[inline]
    pub(super) fn knows(&self, slot: usize, number: u64) -> bool {
        self.0.get(slot).is_some_and(|&latest| latest >= number)
    }

    pub(super) fn advance(&mut self, slot: usize, number: u64) {
        self.0.resize(self.0.len().max(slot + 1), 0);
        self.0[slot] = self.0[slot].max(number);
    }

    /// Says whether it has learnt anything.
    pub(super) fn join(&mut self, other: &Self) -> bool {
        self.0.resize(self.0.len().max(other.0.len()), 0);
        let mut has_learnt = false;
        for (own, &other) in self.0.iter_mut().zip(&other.0) {
            has_learnt |= other > *own;
            *own = other.max(*own);
        }
        has_learnt
    }
}

/// A queue's write index, which tells the packets that the host has submitted from those to come.
#[derive(Clone, Copy, Debug)]
pub(super) struct WriteIndex {
    pub(super) on_gpu: u64,
    pub(super) on_host: usize,
}

#[derive(Debug, Default)]
struct Queue {
    is_open: bool,
    /// `None` once it has been unmapped.
    write_index: Option<WriteIndex>,
    /// How much work it has started. The next queue to have this slot counts on from here.
    started: u64,
    /// What is over before its next packet starts.
    before_next: Clock,
    /// What is over along with its finished work.
    finished: Clock,
    /// What the host knew when it submitted the packets from each index on.
    from_host: VecDeque<(u64, Clock)>,
}

impl Queue {
    fn submitted(&self) -> u64 {
        self.write_index.map_or(0, |index| {
            // SAFETY: the word is aligned, and `Order::unmapped` forgets it before its memory goes.
            unsafe { AtomicU64::from_ptr(index.on_host as *mut u64) }.load(Acquire)
        })
    }
}

#[derive(Debug)]
pub(super) struct Order {
    host: Clock,
    glimpsed: Clock,
    /// By slot. The host's is never open.
    queues: Vec<Queue>,
    /// The signals whose uses by the host are announced. The host is taken to see any other change at once.
    signals: BTreeMap<u64, Clock>,
}

impl Default for Order {
    fn default() -> Self {
        let (host, glimpsed, signals) = Default::default();
        Self { host, glimpsed, queues: vec![Queue::default()], signals }
    }
}

impl Order {
    /// Returns the new queue's slot.
    pub(super) fn open(&mut self, write_index: Option<WriteIndex>) -> usize {
        let slot =
            (HOST + 1..self.queues.len()).find(|&slot| !self.queues[slot].is_open).unwrap_or_else(|| {
                self.queues.push(Queue::default());
                self.queues.len() - 1
            });
        let (started, before_next) = (self.queues[slot].started, self.host.clone());
        self.queues[slot] = Queue { is_open: true, write_index, started, before_next, ..Queue::default() };
        slot
    }

    pub(super) fn close(&mut self, slot: usize) {
        self.meet_host(slot);
        self.queues[slot].is_open = false;
    }

    /// A queue is stopped or resumed. The host knows that it is not running, and it knows what the host does.
    pub(super) fn meet_host(&mut self, slot: usize) {
        let queue = &mut self.queues[slot];
        let mut so_far = queue.finished.clone();
        so_far.join(&queue.before_next);
        so_far.advance(slot, queue.started);
        queue.before_next.join(&self.host);
        self.tell_host(&so_far);
    }

    /// A queue comes to the packet with this index. One that is a barrier follows all the queue's earlier work.
    pub(super) fn reach(&mut self, slot: usize, index: u64, is_barrier: bool) {
        let queue = &mut self.queues[slot];
        while let Some((_, host)) = queue.from_host.pop_front_if(|(first, _)| *first <= index) {
            queue.before_next.join(&host);
        }
        if is_barrier {
            queue.before_next.join(&queue.finished);
        }
    }

    /// Numbers a queue's or the host's next work, and says what comes before that.
    pub(super) fn start(&mut self, slot: usize) -> (u64, Clock) {
        let queue = &mut self.queues[slot];
        queue.started += 1;
        if slot != HOST {
            return (queue.started, queue.before_next.clone());
        }
        let (number, mut after) = (queue.started, Clock::default());
        after.advance(HOST, number);
        self.tell_host(&after);
        (number, self.host.clone())
    }

    pub(super) fn finish(&mut self, slot: usize, work: &Clock) {
        self.queues[slot].finished.join(work);
    }

    /// A queue's later packets follow this.
    pub(super) fn follow(&mut self, slot: usize, earlier: &Clock) {
        self.queues[slot].before_next.join(earlier);
    }

    /// A queue has waited for the signal at this address.
    pub(super) fn waited(&mut self, slot: usize, address: u64) {
        let earlier = self.signals.get(&(address / SIGNAL_BYTES)).unwrap_or(&self.host);
        self.queues[slot].before_next.join(earlier);
    }

    /// A queue is about to change the signal at this address.
    pub(super) fn signal(&mut self, slot: usize, address: u64) {
        let mut over = self.queues[slot].finished.clone();
        over.join(&self.queues[slot].before_next);
        match self.signals.get_mut(&(address / SIGNAL_BYTES)) {
            Some(signal) => _ = signal.join(&over),
            None => self.tell_host(&over),
        }
    }

    pub(super) fn host(&self) -> &Clock {
        &self.host
    }

    pub(super) fn tell_host(&mut self, over: &Clock) {
        if !self.host.join(over) {
            return;
        }
        for queue in self.queues.iter_mut().filter(|queue| queue.is_open) {
            let first = queue.submitted();
            queue.from_host.pop_back_if(|(earlier, _)| *earlier >= first);
            queue.from_host.push_back((first, self.host.clone()));
        }
    }

    /// A number that changes whenever the host submits anything.
    pub(super) fn submissions(&self) -> u64 {
        self.queues.iter().filter(|queue| queue.is_open).map(Queue::submitted).fold(0, u64::wrapping_add)
    }

    pub(super) fn signal_created(&mut self, address: u64) {
        self.signals.insert(address / SIGNAL_BYTES, Clock::default());
    }

    pub(super) fn signal_loaded(&mut self, address: u64) {
        if let Some(over) = self.signals.get(&(address / SIGNAL_BYTES)).cloned() {
            self.tell_host(&over);
        }
    }

    pub(super) fn signal_glimpsed(&mut self, address: u64) {
        if let Some(over) = self.signals.get(&(address / SIGNAL_BYTES)) {
            self.glimpsed.join(over);
        }
    }

    pub(super) fn use_glimpses(&mut self) {
        self.tell_host(&self.glimpsed.clone());
    }

    pub(super) fn signal_folded(&mut self, address: u64, into: u64) {
        if let Some(over) = self.signals.get(&(address / SIGNAL_BYTES)).cloned()
            && let Some(signal) = self.signals.get_mut(&(into / SIGNAL_BYTES))
        {
            signal.join(&over);
        }
    }

    pub(super) fn signal_stored(&mut self, address: u64) {
        if let Some(signal) = self.signals.get_mut(&(address / SIGNAL_BYTES)) {
            signal.join(&self.host);
        }
    }

    pub(super) fn unmapped(&mut self, range: Range<u64>) {
        self.signals
            .extract_if(range.start / SIGNAL_BYTES..range.end / SIGNAL_BYTES, |_, _| true)
            .for_each(drop);
        self.forget_write_indices(&range);
    }

    pub(super) fn forget_write_indices(&mut self, range: &Range<u64>) {
        for queue in &mut self.queues {
            queue.write_index.take_if(|index| range.contains(&index.on_gpu));
        }
    }
}
