//! The sanitizer as a queue's firmware sees it.

use std::ops::Range;
use std::sync::Arc;

use super::Sanitizer;
use super::history::Touch;
use super::order::WriteIndex;
use super::slices::Slices;
use super::work::{Doer, Work};
use crate::lock;
use crate::source::Source;

/// The runtimes' kernels that copy memory, whatever it holds.
const COPY_KERNELS: [&str; 3] = ["doorbell_copy", "doorbell_collect_printf", "__amd_rocclr_copy"];

/// One queue's place in the order of a machine's work.
#[derive(Debug)]
pub(crate) struct Monitor {
    sanitizer: Arc<Sanitizer>,
    gpu: usize,
    slot: usize,
}

/// What a packet and its arguments say of a dispatch.
#[derive(Debug)]
pub(crate) struct Dispatch {
    pub(crate) kernel: Option<String>,
    pub(crate) source: Option<Arc<Source>>,
    pub(crate) descriptor: u64,
    pub(crate) kernarg: Range<u64>,
    /// The values of its pointer arguments.
    pub(crate) pointers: Vec<u64>,
    pub(crate) workgroups: u64,
    /// Where its grid barrier counts, if it is cooperative.
    pub(crate) barrier_counter: Option<u64>,
}

/// The dispatch that some workgroups belong to.
#[derive(Debug)]
pub(crate) struct Subject {
    pub(crate) sanitizer: Arc<Sanitizer>,
    pub(crate) work: Arc<Work>,
    pub(super) gpu: usize,
    pub(super) dispatch: Dispatch,
    pub(super) slices: Slices,
    /// Whether it is a runtime's copy, which may read anything.
    pub(super) is_copy: bool,
}

impl Monitor {
    /// # Safety
    ///
    /// `on_host` is where the queue's write index is, aligned, until its address `on_gpu` is unmapped.
    pub(crate) unsafe fn open(
        sanitizer: &Arc<Sanitizer>,
        gpu: usize,
        on_gpu: u64,
        on_host: Option<usize>,
    ) -> Self {
        let slot = lock(&sanitizer.order).open(on_host.map(|on_host| WriteIndex { on_gpu, on_host }));
        Self { sanitizer: sanitizer.clone(), gpu, slot }
    }

    /// The queue comes to the packet with this index. One that is a barrier follows all its earlier work.
    pub(crate) fn reach(&self, index: u64, is_barrier: bool) {
        lock(&self.sanitizer.order).reach(self.slot, index, is_barrier);
    }

    /// The queue has waited for a signal, or for any other word.
    pub(crate) fn waited(&self, address: u64) {
        let mut writers = Vec::new();
        let word = address..address.saturating_add(4);
        self.sanitizer.history.cursor().last_writes(word, |mark| writers.push(mark.actor.work.clock()));
        let mut order = lock(&self.sanitizer.order);
        writers.iter().for_each(|writer| order.follow(self.slot, writer));
        order.waited(self.slot, address);
    }

    /// The queue is about to write a signal, or any other word that may be waited for.
    pub(crate) fn signals(&self, address: u64) {
        lock(&self.sanitizer.order).signal(self.slot, address);
    }

    /// The queue stops or resumes, with the host's knowledge.
    pub(crate) fn meet_host(&self) {
        lock(&self.sanitizer.order).meet_host(self.slot);
    }

    fn start(&self, doer: Doer) -> Arc<Work> {
        Work::new(doer, self.slot, lock(&self.sanitizer.order).start(self.slot))
    }

    pub(crate) fn finish(&self, work: &Work) {
        let clock = work.clock();
        lock(&self.sanitizer.order).finish(self.slot, &clock);
    }

    pub(crate) fn dispatch(&self, dispatch: Dispatch) -> Arc<Subject> {
        let Self { sanitizer, gpu, .. } = self;
        let name = dispatch.kernel.clone();
        let is_copy = name.iter().any(|name| COPY_KERNELS.iter().any(|copy| name.starts_with(copy)));
        let (source, descriptor) = (dispatch.source.clone(), dispatch.descriptor);
        let work = self.start(Doer::Kernel { gpu: *gpu, name, source, descriptor });
        let mut announced = lock(&sanitizer.announced);
        let slices =
            Slices::claim(&mut announced, dispatch.descriptor, &dispatch.pointers, &lock(&sanitizer.ledger));
        Arc::new(Subject { sanitizer: sanitizer.clone(), work, gpu: *gpu, dispatch, slices, is_copy })
    }

    /// A copy engine has moved rows of `len` bytes, each from its source, if it has one, to its destination.
    pub(crate) fn transfer(&self, rows: impl IntoIterator<Item = (Option<u64>, u64)>, len: u64) {
        let work = self.start(Doer::CopyEngine { gpu: self.gpu });
        for (from, to) in rows {
            from.into_iter()
                .for_each(|from| self.sanitizer.check_whole(&work, from..from + len, Touch::Read));
            self.sanitizer.check_whole(&work, to..to + len, Touch::Overwrite);
        }
        self.finish(&work);
    }
}

impl Drop for Monitor {
    fn drop(&mut self) {
        lock(&self.sanitizer.order).close(self.slot);
    }
}
