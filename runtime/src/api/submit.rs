//! Sending a command to a stream.

use smallvec::smallvec;

use super::checked::CheckedValue;
use super::command::{Command, Kind};
use super::retained::RetainedSlice;
use super::stream::Stream;
use crate::error::Result;

impl Stream {
    /// Runs a command after the stream's earlier work, and returns without waiting for it.
    ///
    /// # Safety
    ///
    /// If it is a launch, as for [`launch`](Self::launch). If it reads or writes memory, the host has no reference
    /// into a [`HostBuffer`](crate::HostBuffer) that it conflicts with. Later borrows wait for it.
    pub unsafe fn submit(&self, command: &Command) -> Result<()> {
        if let Kind::Launch(launch) = &command.0 {
            self.check_device(&launch.kernel.info)?;
        }
        if self.is_captured() {
            return self.capture(command.clone());
        }
        self.follow_writes_to([command])?;
        // SAFETY: the caller's promise.
        unsafe { self.send(command) }
    }

    /// A launch for another device runs there, at this point in the stream's order.
    ///
    /// # Safety
    ///
    /// As for [`submit`](Self::submit), and a launch is for a device of this context.
    pub(super) unsafe fn send(&self, command: &Command) -> Result<()> {
        match &command.0 {
            Kind::Launch(launch) => self.run_on(launch.kernel.module().device(), |stream| {
                // SAFETY: the caller's promise, and the buffers hear of the launch while the command keeps them.
                unsafe { stream.send_launch(&launch.kernel, &launch.dispatch.as_dispatch(), &[]) }?;
                if !launch.buffers.is_empty() {
                    command.record_uses(&smallvec![stream.core.timeline.pending_fence()]);
                }
                Ok(())
            }),
            Kind::Transfer(transfer) => self.send_transfer(transfer.map(RetainedSlice::as_slice)),
            Kind::ArrayCopy(copy) => self.send_array_copy(&copy.map(RetainedSlice::as_slice)),
            Kind::Values(values) => values.iter().try_for_each(|value| {
                self.send_value(CheckedValue { word: value.word.as_slice(), action: value.action })
            }),
            Kind::Wait(event) => self.send_wait(event),
            Kind::WaitForLatest(slot) => slot.latest().map_or(Ok(()), |event| self.send_wait(&event)),
            Kind::Signal(slot) => self.send_signal().map(|event| slot.set(event)),
            Kind::HostFunction(function) => {
                let function = function.0.clone();
                self.send_host_function(move |outcome| function(outcome))
            }
            Kind::Marker(_) => self.core.check(),
        }
    }
}
