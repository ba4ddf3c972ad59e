//! Launching a kernel: the checks, the submission, and the record of what it uses.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::arguments::Arguments;
use super::command::Command;
use super::module::Kernel;
use super::stream::Stream;
use crate::code::{Arg, KernelInfo};
use crate::command::{Dispatch, Grid, Launch, Operation};
use crate::error::{Error, Refusal, Result};
use crate::timeline::FenceValue;

/// A stream's memo of a module has the module's epoch above this many bits of a fence's value.
const MEMO_FENCE_BITS: u32 = 40;

impl Stream {
    /// Runs `kernel` after the stream's earlier work, and returns without waiting for it.
    ///
    /// `arguments` is a tuple of values and buffers, or a slice of [`Arg`]s. Their number, sizes and kinds
    /// are checked against the kernel's metadata, as is the shape of the launch.
    ///
    /// # Safety
    ///
    /// The kernel stays inside its buffers, and touches no [`HostBuffer`](crate::HostBuffer) while
    /// the host has a conflicting reference into it. It can reach all memory that is mapped on the
    /// device, the runtime's own included.
    ///
    /// Its buffers are those that it is passed, and those whose [address](crate::Buffer::address) has been
    /// taken and that have not yet been dropped.
    ///
    /// # Examples
    ///
    /// ```
    /// # use doorbell::Launch;
    /// # let machine = doorbell_sim::Machine::new("gfx1100")?;
    /// # let device = doorbell::Context::builder().driver(machine.driver()).open()?.device(0)?;
    /// # let stream = device.stream()?;
    /// # let saxpy = device.load(&std::fs::read("examples/kernels/saxpy.hipfb")?)?.kernel("saxpy")?;
    /// let (x, y) = (stream.upload(&[1.0f32; 4])?, stream.upload(&[0.0f32; 4])?);
    /// // SAFETY: the kernel touches the first 4 elements of `x` and `y`.
    /// unsafe { stream.launch(&saxpy, Launch::new(1, 64), (3.0f32, &x, &y, 4u32)) }?;
    /// assert_eq!(stream.download(&y)?, [3.0; 4]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "hipLaunchKernel", alias = "hipModuleLaunchKernel", alias = "dispatch")]
    #[inline]
    pub unsafe fn launch(&self, kernel: &Kernel, launch: Launch, arguments: impl Arguments) -> Result<()> {
        arguments.with_args(|args| {
            self.check_device(&kernel.info)?;
            if self.is_captured() {
                return self.capture_launch(kernel, launch, args);
            }
            let dispatch = Dispatch::new(&kernel.info, &launch, args)?;
            if kernel.info.agent.is_observed {
                kernel.info.announce_arguments(args, false);
            }
            // SAFETY: the caller's promise.
            unsafe { self.send_launch(kernel, &dispatch, args) }
        })
    }

    #[cold]
    fn capture_launch(&self, kernel: &Kernel, launch: Launch, args: &[Arg<'_>]) -> Result<()> {
        self.capture(Command::launch(kernel, launch, args)?)
    }

    #[inline]
    pub(super) fn check_device(&self, kernel: &KernelInfo) -> Result<()> {
        if Arc::ptr_eq(&kernel.agent, self.device().agent()) {
            Ok(())
        } else {
            Err(kernel.refuse(Refusal::WrongDevice))
        }
    }

    /// # Safety
    ///
    /// As for [`launch`](Self::launch). The dispatch is of `kernel`, which is on this stream's device, and
    /// the caller sees to the life of any buffer of it that is not among `args`.
    #[inline(always)]
    pub(super) unsafe fn send_launch(
        &self,
        kernel: &Kernel,
        dispatch: &Dispatch<'_>,
        args: &[Arg<'_>],
    ) -> Result<()> {
        self.follow_queued_writes(kernel, args)?;
        // SAFETY: the caller's promise, and the uses are recorded while they are still borrowed.
        let fence = unsafe {
            if dispatch.launch.is_cooperative() {
                self.submit_grid(self.prepare_grid(*dispatch)?)?
            } else {
                match self.core.dispatch(dispatch, self.timeout) {
                    Ok(fence) => fence,
                    Err(error) => self.retry_with_room(*dispatch, error)?,
                }
            }
        };
        self.record_uses(kernel, args, fence);
        Ok(())
    }

    /// # Safety
    ///
    /// As for [`StreamCore::submit`](crate::stream::StreamCore::submit).
    #[cold]
    unsafe fn retry_with_room(&self, dispatch: Dispatch<'_>, error: Error) -> Result<FenceValue> {
        let Error::OutOfMemory(_) = error else { return Err(error) };
        // SAFETY: the caller's promise.
        self.device().with_room(|| unsafe { self.core.submit(Operation::Dispatch(dispatch), self.timeout) })
    }

    /// Does all that can refuse a cooperative launch, and submits nothing.
    pub(super) fn prepare_grid(&self, dispatch: Dispatch<'_>) -> Result<Grid> {
        let (grid, device) = (Grid::new(&dispatch)?, self.device());
        self.core.check()?;
        if self.core.has_cu_mask() {
            return Err(dispatch.kernel.refuse(Refusal::Unsupported(
                "a cooperative grid needs the whole GPU, and the stream has a CU mask",
            )));
        }
        dispatch.scratch_need().map(|need| need.least_bytes(device.vm())).transpose()?;
        device.load_blit_kernels()?;
        device.with_room(|| device.state.queues.ensure_cooperative())?;
        Ok(grid)
    }

    /// # Safety
    ///
    /// As for [`StreamCore::submit`](crate::stream::StreamCore::submit), and the grid has been
    /// [prepared](Self::prepare_grid).
    pub(super) unsafe fn submit_grid(&self, grid: Grid) -> Result<FenceValue> {
        // SAFETY: the caller's promise.
        self.device()
            .with_room(|| unsafe { self.core.submit(Operation::Grid(Box::new(grid.clone())), self.timeout) })
    }

    /// Has the kernel's module and its buffers wait for `fence` when they are dropped.
    #[inline(always)]
    pub(super) fn record_uses(&self, kernel: &Kernel, args: &[Arg<'_>], fence: FenceValue) {
        let (timeline, epoch) = (&self.core.timeline, kernel.info.code.epoch);
        args.iter().filter_map(Arg::uses).for_each(|uses| uses.record(timeline, fence));
        let (slot, memo) = (epoch as usize % self.recent_modules.len(), epoch << MEMO_FENCE_BITS ^ fence.0);
        if self.recent_modules[slot].load(Relaxed) != memo {
            kernel.module().uses().record(timeline, fence);
            self.recent_modules[slot].store(memo, Relaxed);
        }
    }
}
