//! Keeping later work behind a `write` that returned before it had happened.
//!
//! Work that names the buffer follows that write alone. Once the buffer's address has been taken, all kernels do.
//! The host waits for it before the memory gets a way in that no stream guards.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::command::Command;
use super::device::Device;
use super::module::Kernel;
use super::stream::Stream;
use crate::code::Arg;
use crate::command::Operation;
use crate::error::Result;
use crate::timeline::{QueuedWrite, Uses};

impl Stream {
    /// Whether all who may use this memory can be made to follow a write to it, or have agreed not to.
    pub(super) fn may_queue_write(&self, uses: &Uses) -> bool {
        self.has_unordered_writes || !uses.is_exposed() && !uses.is_aliased()
    }

    /// Notes that the stream's last work is a queued write to this memory.
    pub(super) fn note_queued_write(&self, uses: &Uses) -> Result<()> {
        if self.has_unordered_writes && uses.is_exposed() {
            return Ok(());
        }
        let event = self.record()?;
        uses.set_queued_write(Arc::new(QueuedWrite {
            end: event.signal,
            fence: event.fence.expect("a stream's event has one"),
            timeout: self.timeout,
            exposed_writes: (!self.has_unordered_writes).then(|| self.exposed_writes.clone()),
        }));
        Ok(())
    }

    #[inline]
    pub(super) fn follow_queued_write(&self, uses: &Uses) -> Result<()> {
        if uses.has_queued_write() { self.wait_for_queued_write(uses) } else { Ok(()) }
    }

    #[cold]
    fn wait_for_queued_write(&self, uses: &Uses) -> Result<()> {
        self.core.check()?;
        uses.queued_write().map_or(Ok(()), |write| self.wait_for_signal(&write.end))
    }

    /// Follows all the writes that a launch may depend on.
    #[inline(always)]
    pub(super) fn follow_queued_writes(&self, kernel: &Kernel, args: &[Arg<'_>]) -> Result<()> {
        self.follow_exposed_writes()?;
        self.follow_queued_write(kernel.module().uses())?;
        args.iter().filter_map(Arg::uses).try_for_each(|uses| self.follow_queued_write(uses))
    }

    /// Follows the writes to the commands' buffers, and says whether there were any.
    pub(super) fn follow_writes_to<'a>(
        &self,
        commands: impl IntoIterator<Item = &'a Command>,
    ) -> Result<bool> {
        let mut ends = Vec::new();
        for command in commands {
            command.list_queued_writes(&mut ends);
        }
        ends.sort_unstable_by_key(Arc::as_ptr);
        ends.dedup_by_key(|end| Arc::as_ptr(end));
        for end in &ends {
            self.core.check()?;
            self.wait_for_signal(end)?;
        }
        Ok(!ends.is_empty())
    }

    #[inline(always)]
    pub(super) fn follow_exposed_writes(&self) -> Result<()> {
        let count = self.exposed_writes.count();
        let is_up_to_date = self.exposed_writes_followed.load(Acquire) >= count;
        if is_up_to_date { Ok(()) } else { self.wait_for_exposed_writes(count) }
    }

    /// The stream may have nothing to do with them, so it does not fail if they do.
    #[cold]
    fn wait_for_exposed_writes(&self, count: u64) -> Result<()> {
        self.core.check()?;
        for end in self.exposed_writes.unfinished() {
            if end.timeline.id != self.core.timeline.id {
                end.flush();
                // SAFETY: a wait touches no memory.
                unsafe { self.core.submit(Operation::WaitForFence(end), self.timeout) }?;
            }
        }
        self.exposed_writes_followed.fetch_max(count, Release);
        Ok(())
    }
}

impl Device {
    /// Waits on the host for a queued write to this memory.
    pub(super) fn finish_queued_write(&self, uses: &Uses) -> Result<()> {
        let write = uses.has_queued_write().then(|| uses.queued_write()).flatten();
        write.map_or(Ok(()), |write| self.service().wait_for_fence(&write.fence, write.timeout))
    }

    /// Prepares memory for being shared with another process or API.
    pub(super) fn alias(&self, uses: &Uses) -> Result<()> {
        self.context.check_fork()?;
        uses.mark_aliased();
        self.finish_queued_write(uses)
    }
}
