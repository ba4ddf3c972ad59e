//! Copies to and from ordinary host memory, which no GPU can reach.
//!
//! While the stream is idle, small ones go straight through the CPU's mapping, where there is one. The
//! rest are staged in two halves of a pinned buffer: the CPU works on one while the GPU works on the other.

use std::sync::MutexGuard;

use hsa_lite::CopyDirection::{DeviceToHost, HostToDevice, HostToHost};
use kfd::Memory;
use zerocopy::IntoBytes;

use super::buffer::Buffer;
use super::checked::{check_writable, whole};
use super::pending_copies::Access;
use super::route::{HALF_BYTES, STAGING_BYTES};
use super::slice::Slice;
use super::stream::Stream;
use crate::code::Plain;
use crate::command::{Part, Window};
use crate::error::{Error, Result};
use crate::sync::lock;
use crate::timeline::{Fence, Uses};
use crate::trace::Work;

/// Beyond this, a copy engine outruns the CPU's write-combined stores to VRAM.
const DIRECT_WRITE_BYTES: usize = 1 << 20;
/// The CPU reads VRAM one uncached load at a time, and each is a round trip on the bus.
const DIRECT_READ_BYTES: usize = 64;
/// Up to this much of a write is kept in pinned memory until the stream gets to it.
const QUEUED_WRITE_BYTES: usize = 64 << 10;

impl Stream {
    /// Makes a buffer that holds a copy of `data`. It does not wait for the stream's earlier work.
    ///
    /// ```
    /// # let machine = doorbell_sim::Machine::new("gfx1100")?;
    /// # let stream = doorbell::Context::builder().driver(machine.driver()).open()?.device(0)?.stream()?;
    /// let buffer = stream.upload(&[1.0f32, 2.0, 3.0])?;
    /// assert_eq!(buffer.len(), 3);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "memcpy")]
    pub fn upload<T: Plain>(&self, data: &[T]) -> Result<Buffer<T>> {
        let mut buffer = self.device().alloc(data.len())?;
        let Some(window) = Window::linear(data.len()).in_bytes::<T>(data.len(), data.len())? else {
            return Ok(buffer);
        };
        let (to, data) = (Slice::from(&buffer).cast(), data.as_bytes());
        if let Some(memory) = direct(to, window, DIRECT_WRITE_BYTES) {
            self.write_directly(memory, to, data, window)?;
        } else if self.core.check().is_ok() && self.core.is_ready() {
            self.write_linear_staged(to, data, window)?;
        } else {
            let stream = self.device().utility_stream(self.timeout, self.engine)?;
            stream.write_linear_staged(to, data, window).inspect_err(|_| stream.abort())?;
        }
        // The copy is over, and the stream that uses the buffer next should be its first.
        buffer.storage.uses = Uses::default();
        Ok(buffer)
    }

    /// Waits for earlier work, and returns a copy of `source`.
    ///
    /// ```
    /// # let machine = doorbell_sim::Machine::new("gfx1100")?;
    /// # let stream = doorbell::Context::builder().driver(machine.driver()).open()?.device(0)?.stream()?;
    /// let buffer = stream.upload(&[1, 2, 3u32])?;
    /// assert_eq!(stream.download(buffer.slice(1..)?)?, [2, 3]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "dtoh")]
    pub fn download<'a, T: Plain + 'a>(&self, source: impl Into<Slice<'a, T>>) -> Result<Vec<T>> {
        let source = source.into();
        let no_room =
            |_| Error::Invalid(format!("the host has no room for {} bytes", source.cast::<u8>().len()));
        let mut data = T::new_vec_zeroed(source.len()).map_err(no_room)?;
        self.read(source, &mut data).map(|()| data)
    }

    /// Copies `data` into `destination`, which has the same length, after the stream's earlier work.
    ///
    /// The host waits for that, unless there is earlier work and at most 64 KiB to write. Later work on other
    /// streams still sees the write. The host always waits if the buffer's [address](Buffer::address) has been taken,
    /// or its memory is shared.
    ///
    /// ```
    /// # let machine = doorbell_sim::Machine::new("gfx1100")?;
    /// # let stream = doorbell::Context::builder().driver(machine.driver()).open()?.device(0)?.stream()?;
    /// let buffer = stream.zeroed::<u32>(4)?;
    /// stream.write(buffer.slice(2..)?, &[3, 4])?;
    /// assert_eq!(stream.download(&buffer)?, [0, 0, 3, 4]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "hipMemcpyHtoD")]
    pub fn write<'a, T: Plain + 'a>(&self, destination: impl Into<Slice<'a, T>>, data: &[T]) -> Result<()> {
        let destination = destination.into();
        self.write_window(destination, data, whole(destination.len(), data.len())?)
    }

    /// Waits for earlier work, and copies `source` into `data`, which has the same length.
    ///
    /// ```
    /// # let machine = doorbell_sim::Machine::new("gfx1100")?;
    /// # let stream = doorbell::Context::builder().driver(machine.driver()).open()?.device(0)?.stream()?;
    /// let mut data = [0u32; 3];
    /// stream.read(&stream.upload(&[1, 2, 3])?, &mut data)?;
    /// assert_eq!(data, [1, 2, 3]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "hipMemcpyDtoH")]
    pub fn read<'a, T: Plain + 'a>(&self, source: impl Into<Slice<'a, T>>, data: &mut [T]) -> Result<()> {
        let source = source.into();
        self.read_window(source, data, whole(source.len(), data.len())?)
    }

    /// As [`write`](Self::write), for a box of elements.
    pub fn write_window<'a, T: Plain + 'a>(
        &self,
        destination: impl Into<Slice<'a, T>>,
        data: &[T],
        window: Window,
    ) -> Result<()> {
        let destination = destination.into();
        check_writable(destination)?;
        let (window, to, data) =
            (window.in_bytes::<T>(destination.len(), data.len())?, destination.cast(), data.as_bytes());
        self.prepare_to_use(to)?;
        let Some(window) = window else { return Ok(()) };
        if let Some(memory) = direct(to, window, DIRECT_WRITE_BYTES).filter(|_| !self.is_captured()) {
            if window.volume() > QUEUED_WRITE_BYTES {
                self.synchronize()?;
            }
            let traced =
                || Work::copy(if memory.is_vram() { HostToDevice } else { HostToHost }, window.volume());
            if self.core.copy_if_idle(traced, || self.write_directly(memory, to, data, window))? {
                return Ok(());
            }
        }
        self.write_through_pinned(to, data, window, |packed, part| {
            self.copy_window(to.slice(part.to..)?, packed, part.window.packing_source())
        })
    }

    /// As [`read`](Self::read), for a box of elements.
    pub fn read_window<'a, T: Plain + 'a>(
        &self,
        source: impl Into<Slice<'a, T>>,
        data: &mut [T],
        window: Window,
    ) -> Result<()> {
        let source = source.into();
        let (window, from, data) =
            (window.in_bytes::<T>(data.len(), source.len())?, source.cast(), data.as_mut_bytes());
        self.check_not_captured()?;
        self.prepare_to_use(from)?;
        let Some(window) = window else { return self.synchronize() };
        if let Some(memory) = direct(from, window, DIRECT_READ_BYTES) {
            self.synchronize()?;
            let traced =
                || Work::copy(if memory.is_vram() { DeviceToHost } else { HostToHost }, window.volume());
            // Another thread may have given the stream more work.
            if self.core.copy_if_idle(traced, || gather(data, memory, from.offset, window))? {
                announce_rows(from, window, Access::Read);
                return Ok(());
            }
        }
        self.read_staged(data, window, |packed, part| {
            self.route_copy(packed, from.slice(part.from..)?, part.window.packing_destination())
        })
    }

    fn write_directly(&self, memory: &Memory, to: Slice<'_, u8>, data: &[u8], window: Window) -> Result<()> {
        announce_rows(to, window, Access::Write);
        scatter(memory, to.offset, data, window).map(|()| self.device().agent().foreign_writes.note())
    }

    /// The window's bytes of `data`, with no gaps.
    fn pinned_copy(&self, data: &[u8], window: Window) -> Result<Buffer<u8>> {
        let staging = self.staging_buffer(window.volume())?;
        let (memory, packed) = half_of(&staging, 0)?;
        scatter(memory, packed.offset, data, window.packing_destination())?;
        Ok(staging)
    }

    /// Writes a window of `data` into `to`. `copy` sends or captures the copy of one part, which it is given
    /// packed in pinned memory.
    pub(super) fn write_through_pinned(
        &self,
        to: Slice<'_, u8>,
        data: &[u8],
        window: Window,
        copy: impl Fn(Slice<'_, u8>, Part) -> Result<()>,
    ) -> Result<()> {
        let is_captured = self.is_captured();
        let may_queue = window.volume() <= QUEUED_WRITE_BYTES && self.may_queue_write(to.uses);
        if !is_captured && (!may_queue || self.core.is_ready()) {
            return self.write_staged(data, window, copy);
        }
        copy((&self.pinned_copy(data, window)?).into(), Part { window, corner: [0; 3], to: 0, from: 0 })?;
        if is_captured { Ok(()) } else { self.note_queued_write(to.uses) }
    }

    fn write_linear_staged(&self, to: Slice<'_, u8>, data: &[u8], window: Window) -> Result<()> {
        self.write_staged(data, window, |packed, part| {
            self.route_copy(to.slice(part.to..)?, packed, part.window.packing_source())
        })
    }

    fn write_staged(
        &self,
        data: &[u8],
        window: Window,
        copy: impl Fn(Slice<'_, u8>, Part) -> Result<()>,
    ) -> Result<()> {
        let (staging, _turn) = self.stage(window)?;
        let mut in_flight = [None, None];
        for (index, part) in window.boxes(HALF_BYTES).enumerate() {
            let (memory, half) = half_of(&staging, index)?;
            in_flight[index % 2].take().map_or(Ok(()), |earlier| self.await_round(&earlier))?;
            scatter(memory, half.offset, &data[part.from..], part.window.packing_destination())?;
            copy(half, part)?;
            in_flight[index % 2] = Some(self.end_round());
        }
        in_flight.iter().flatten().try_for_each(|round| self.await_round(round))?;
        drop(staging.storage.into_inner());
        Ok(())
    }

    /// Fills a window of `data`. `copy` sends the copy that packs one part into pinned memory.
    pub(super) fn read_staged(
        &self,
        data: &mut [u8],
        window: Window,
        copy: impl Fn(Slice<'_, u8>, Part) -> Result<()>,
    ) -> Result<()> {
        let (staging, _turn) = self.stage(window)?;
        let mut unpack = |(index, part, round): (usize, Part, Fence)| {
            let (memory, half) = half_of(&staging, index)?;
            self.await_round(&round)?;
            gather(&mut data[part.to..], memory, half.offset, part.window.packing_source())
        };
        let mut in_flight = None;
        for (index, part) in window.boxes(HALF_BYTES).enumerate() {
            let (_, half) = half_of(&staging, index)?;
            copy(half, part)?;
            in_flight.replace((index, part, self.end_round())).map_or(Ok(()), &mut unpack)?;
        }
        in_flight.map_or(Ok(()), unpack)?;
        drop(staging.storage.into_inner());
        Ok(())
    }

    /// Pinned memory for a copy and, if that takes several rounds, the stream's turn for such copies.
    fn stage(&self, window: Window) -> Result<(Buffer<u8>, Option<MutexGuard<'_, ()>>)> {
        let turn = (window.volume() > HALF_BYTES).then(|| lock(&self.staging));
        Ok((self.staging_buffer(if turn.is_some() { STAGING_BYTES } else { window.volume() })?, turn))
    }

    fn end_round(&self) -> Fence {
        let end = self.core.timeline.pending_fence();
        end.flush();
        end
    }

    fn await_round(&self, end: &Fence) -> Result<()> {
        self.device().service().wait_for_fence(end, self.timeout)
    }
}

/// The memory of a slice that the CPU had best copy by itself.
fn direct(slice: Slice<'_, u8>, window: Window, most_vram_bytes: usize) -> Option<&Memory> {
    // A polling wave reads through the GPU's cache, which does not see the CPU's stores.
    let memory = slice.mapping.host_visible().filter(|_| !slice.uses.is_polled())?;
    (!memory.is_vram() || window.is_linear() && window.volume() <= most_vram_bytes).then_some(memory)
}

/// Tells an observer of the CPU's own copy to or from a slice.
fn announce_rows(slice: Slice<'_, u8>, window: Window, access: Access) {
    let width = window.extent[0];
    for row in window.runs(width).take_while(|_| slice.owner.agent().is_observed) {
        let start = if access == Access::Write { row.to } else { row.from };
        slice.slice(start..start + width).iter().for_each(|row| row.announce_host_access(access));
    }
}

fn half_of(staging: &Buffer<u8>, index: usize) -> Result<(&Memory, Slice<'_, u8>)> {
    let half = staging.slice(index % 2 * HALF_BYTES..)?;
    Ok((half.mapping.host_visible().expect("the CPU maps the host pool"), half))
}

fn scatter(memory: &Memory, offset: usize, data: &[u8], window: Window) -> Result<()> {
    let width = window.extent[0];
    Ok(window.runs(width).try_for_each(|row| memory.write(offset + row.to, &data[row.from..][..width]))?)
}

fn gather(data: &mut [u8], memory: &Memory, offset: usize, window: Window) -> Result<()> {
    let width = window.extent[0];
    Ok(window.runs(width).try_for_each(|row| memory.read(offset + row.from, &mut data[row.to..][..width]))?)
}
