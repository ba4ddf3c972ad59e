//! What has happened to global memory: who last wrote and read each byte, and which bytes nothing has written.

mod line;
mod mark;
mod runs;

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};

pub(super) use line::{LINE_BYTES, Line, Rivals};
pub(super) use mark::{Mark, Touch};
use rustc_hash::FxHashMap;

use crate::lock;

const LINE: u64 = LINE_BYTES as u64;
/// Neighbouring lines share a lock, so that a wave's access usually takes one.
const LINES_PER_STRIPE: u64 = 64;
const SHARDS: usize = 61;
/// Beyond this many bytes, the accesses so far are forgotten. That can hide a race, but not invent one.
const MAX_WEIGHT: usize = 2 << 30;

type Lines = FxHashMap<u64, Line>;

#[derive(Debug)]
pub(super) struct History {
    shards: [Mutex<Lines>; SHARDS],
    weight: AtomicUsize,
}

/// A way to the lines that keeps its last lock.
pub(super) struct Cursor<'a> {
    history: &'a History,
    held: Option<(usize, MutexGuard<'a, Lines>)>,
}

fn shard_of(line: u64) -> usize {
    (line / LINES_PER_STRIPE) as usize % SHARDS
}

/// The number of each line that a range touches, and its bytes there.
#[inline]
fn pieces(range: Range<u64>) -> impl Iterator<Item = (u64, Range<u16>)> {
    let lines = if range.is_empty() { 0..0 } else { range.start / LINE..range.end.div_ceil(LINE) };
    lines.map(move |line| (line, bytes_in(line, &range)))
}

#[inline]
fn bytes_in(line: u64, range: &Range<u64>) -> Range<u16> {
    let offset = |address: u64| address.saturating_sub(line * LINE).min(LINE) as u16;
    offset(range.start)..offset(range.end)
}

impl Cursor<'_> {
    #[inline]
    fn lines(&mut self, line: u64) -> &mut Lines {
        let shard = shard_of(line);
        self.held.take_if(|(held, _)| *held != shard);
        &mut self.held.get_or_insert_with(|| (shard, lock(&self.history.shards[shard]))).1
    }

    /// Gives `visit` each line that a range touches, its address, and the range's bytes in it.
    #[inline]
    pub(super) fn visit(&mut self, range: Range<u64>, mut visit: impl FnMut(&mut Line, u64, Range<u16>)) {
        let total = &self.history.weight;
        for (number, bytes) in pieces(range) {
            let line = self.lines(number).entry(number).or_default();
            let before = line.weight();
            visit(line, number * LINE, bytes);
            if line.weight() > before {
                total.fetch_add(line.weight() - before, Relaxed);
            }
        }
    }

    /// The last writes to a range.
    pub(super) fn last_writes(&mut self, range: Range<u64>, mut visit: impl FnMut(&Mark)) {
        for (number, bytes) in pieces(range) {
            self.lines(number)
                .get(&number)
                .iter()
                .flat_map(|line| line.last_writes(&bytes))
                .for_each(&mut visit);
        }
    }
}

impl Default for History {
    fn default() -> Self {
        Self { shards: std::array::from_fn(|_| Mutex::default()), weight: AtomicUsize::new(0) }
    }
}

impl History {
    /// A thread has one at a time.
    #[inline]
    pub(super) fn cursor(&self) -> Cursor<'_> {
        if self.weight.load(Relaxed) > MAX_WEIGHT {
            self.forget_accesses();
        }
        Cursor { history: self, held: None }
    }

    /// All go at once, since a flag's mark is what orders the marks on the data behind it.
    #[cold]
    fn forget_accesses(&self) {
        for mut lines in Vec::from_iter(self.shards.iter().map(lock)) {
            lines.retain(|_, line| {
                line.forget_accesses();
                !line.is_blank()
            });
        }
        self.weight.store(0, Relaxed);
    }

    /// The range is about to have another use, or none.
    pub(super) fn forget(&self, range: Range<u64>) {
        // Says whether the line is still needed.
        let forget_in = |number: u64, line: &mut Line| {
            let (bytes, weight) = (bytes_in(number, &range), line.weight());
            if !bytes.is_empty() {
                line.forget(bytes);
            }
            if line.is_blank() {
                self.weight.update(Relaxed, Relaxed, |total| total.saturating_sub(weight));
            }
            !line.is_blank()
        };
        // A huge reservation has more addresses than there are lines to look at.
        let count = (range.end - range.start) / LINE;
        let all = || self.shards.iter().map(|lines| lock(lines).capacity() as u64).sum();
        if count > LINES_PER_STRIPE && count > all() {
            return self
                .shards
                .iter()
                .for_each(|lines| lock(lines).retain(|&number, line| forget_in(number, line)));
        }
        let mut cursor = self.cursor();
        for (number, _) in pieces(range.clone()) {
            let lines = cursor.lines(number);
            if lines.get_mut(&number).is_some_and(|line| !forget_in(number, line)) {
                lines.remove(&number);
            }
        }
    }
}
