//! The calls that copy and fill memory that GPUs can reach.

use super::checked::{CheckedTransfer, Origin, whole};
use super::command::Command;
use super::slice::Slice;
use super::stream::Stream;
use crate::code::Plain;
use crate::command::Window;
use crate::error::Result;

impl Stream {
    /// Copies between two ranges of the same length that do not overlap. The host does not wait.
    ///
    /// Either may be pinned host memory, or on any device of the context.
    ///
    /// ```
    /// # let machine = doorbell_sim::Machine::new("gfx1100")?;
    /// # let stream = doorbell::Context::builder().driver(machine.driver()).open()?.device(0)?.stream()?;
    /// let (source, destination) = (stream.upload(&[1, 2, 3u32])?, stream.alloc(3)?);
    /// stream.copy(&destination, &source)?;
    /// assert_eq!(stream.download(&destination)?, [1, 2, 3]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "memcpy")]
    pub fn copy<'a, T: Plain + 'a>(
        &self,
        destination: impl Into<Slice<'a, T>>,
        source: impl Into<Slice<'a, T>>,
    ) -> Result<()> {
        let (destination, source) = (destination.into(), source.into());
        self.copy_window(destination, source, whole(destination.len(), source.len())?)
    }

    /// Sets every element to `value`, whose size is 1, 2, 4, 8 or 16 bytes. The host does not wait.
    ///
    /// ```
    /// # let machine = doorbell_sim::Machine::new("gfx1100")?;
    /// # let stream = doorbell::Context::builder().driver(machine.driver()).open()?.device(0)?.stream()?;
    /// let buffer = stream.alloc::<f32>(3)?;
    /// stream.fill(&buffer, 1.5)?;
    /// assert_eq!(stream.download(&buffer)?, [1.5; 3]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "memset")]
    pub fn fill<'a, T: Plain + 'a>(&self, destination: impl Into<Slice<'a, T>>, value: T) -> Result<()> {
        let destination = destination.into();
        self.fill_window(destination, value, Window::linear(destination.len()))
    }

    /// As [`copy`](Self::copy), for a box of elements. Where the two boxes share elements, what arrives
    /// is unspecified.
    #[doc(alias = "hipMemcpy2DAsync", alias = "hipMemcpy3DAsync")]
    pub fn copy_window<'a, T: Plain + 'a>(
        &self,
        destination: impl Into<Slice<'a, T>>,
        source: impl Into<Slice<'a, T>>,
        window: Window,
    ) -> Result<()> {
        self.send_or_capture(CheckedTransfer::copy(destination.into(), source.into(), window)?)
    }

    /// As [`fill`](Self::fill), for a box of elements. Only the window's destination pitches count.
    #[doc(alias = "hipMemset2DAsync", alias = "hipMemset3DAsync")]
    pub fn fill_window<'a, T: Plain + 'a>(
        &self,
        destination: impl Into<Slice<'a, T>>,
        value: T,
        window: Window,
    ) -> Result<()> {
        self.send_or_capture(CheckedTransfer::fill(destination.into(), value, window)?)
    }

    fn send_or_capture(&self, transfer: CheckedTransfer<Slice<'_, u8>>) -> Result<()> {
        if self.is_captured() {
            self.capture(Command::transfer(transfer))
        } else {
            self.send_transfer(transfer)
        }
    }

    pub(super) fn send_transfer(&self, transfer: CheckedTransfer<Slice<'_, u8>>) -> Result<()> {
        transfer.ends().try_for_each(|&slice| self.prepare_to_use(slice))?;
        let Some(window) = transfer.window else { return Ok(()) };
        match transfer.from {
            Origin::Memory(from) => self.route_copy(transfer.to, from, window),
            Origin::Pattern(pattern) => self.route_fill(transfer.to, pattern, window),
        }
    }

    pub(super) fn prepare_to_use(&self, slice: Slice<'_, u8>) -> Result<()> {
        self.core.check()?;
        self.device().check_same_context(slice.owner)?;
        if slice.uses.is_aliased() {
            self.follow_exposed_writes()?;
        }
        self.follow_queued_write(slice.uses)
    }
}
