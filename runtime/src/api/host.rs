//! Pinned host memory, which the host and GPUs both use in place.

use std::ptr::NonNull;
use std::sync::Arc;

use kfd::driver::Observed;
use zerocopy::IntoBytes;

use super::buffer::Buffer;
use super::device::Device;
use super::pending_copies::{Access, PendingCopies};
use super::slice::Slice;
use crate::code::Plain;
use crate::error::Result;
use crate::memory::{Alignment, Allocation, Backing, Grain, Mapping, Storage};

impl Device {
    /// Allocates `len` zeroed elements of fine-grained host memory from the [pool](Self::host_pool).
    ///
    /// ```
    /// # let machine = doorbell_sim::Machine::new("gfx1100")?;
    /// # let device = doorbell::Context::builder().driver(machine.driver()).open()?.device(0)?;
    /// # let stream = device.stream()?;
    /// let on_device = stream.upload(&[1, 2, 3u32])?;
    /// let mut pinned = device.alloc_host::<u32>(3)?;
    /// stream.copy(&mut pinned, &on_device)?;
    /// // The borrow waits for the copy.
    /// assert_eq!(pinned.as_slice()?, [1, 2, 3]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "hipHostMalloc")]
    pub fn alloc_host<T: Plain>(&self, len: usize) -> Result<HostBuffer<T>> {
        self.alloc_host_with(len, Grain::Fine)
    }

    /// As [`alloc_host`](Self::alloc_host), in either grain.
    pub fn alloc_host_with<T: Plain>(&self, len: usize, grain: Grain) -> Result<HostBuffer<T>> {
        self.alloc_host_aligned(len, grain, Alignment::Usual)
    }

    /// As [`alloc_host_with`](Self::alloc_host_with), at the start of a page, as `O_DIRECT` needs.
    pub fn alloc_host_pages<T: Plain>(&self, len: usize, grain: Grain) -> Result<HostBuffer<T>> {
        self.alloc_host_aligned(len, grain, Alignment::Page)
    }

    fn alloc_host_aligned<T: Plain>(
        &self,
        len: usize,
        grain: Grain,
        alignment: Alignment,
    ) -> Result<HostBuffer<T>> {
        let buffer = Buffer::pooled(self, &self.pools().host, len, grain, alignment)?;
        let host = Slice::from(&buffer).gpu_address().0 as usize;
        let mut buffer = HostBuffer { host, buffer, copies: Arc::default() };
        buffer.as_mut_slice()?.as_mut_bytes().fill(0);
        Ok(buffer)
    }

    /// Pins a vector where it is, as fine-grained memory. On failure the vector is dropped.
    ///
    /// Its [GPU address](HostBuffer::address) is the CPU's, with [few exceptions](kfd::Vm::register).
    ///
    /// ```
    /// # let machine = doorbell_sim::Machine::new("gfx1100")?;
    /// # let device = doorbell::Context::builder().driver(machine.driver()).open()?.device(0)?;
    /// # let stream = device.stream()?;
    /// let mut pinned = device.pin(vec![0u32; 4])?;
    /// stream.fill(&mut pinned, 7)?;
    /// assert_eq!(pinned.as_slice()?, [7; 4]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "hipHostRegister")]
    pub fn pin<T: Plain + Send + Sync + 'static>(&self, mut data: Vec<T>) -> Result<HostBuffer<T>> {
        let elements = NonNull::from(&mut data[..]);
        // SAFETY: the buffer owns the vector, and drops it last.
        unsafe { self.register(elements, Grain::Fine, Some(Box::new(data))) }
    }

    /// As [`pin`](Self::pin), for memory that stays the caller's.
    ///
    /// # Safety
    ///
    /// The elements stay valid, and are used only through the result or under the same rules, until it
    /// has been dropped and the work from before that has finished. If they are read-only, nothing writes them.
    pub unsafe fn pin_raw<T: Plain>(&self, elements: NonNull<[T]>) -> Result<HostBuffer<T>> {
        // SAFETY: the caller's promise.
        unsafe { self.pin_raw_with(elements, Grain::Fine) }
    }

    /// As [`pin_raw`](Self::pin_raw), in either grain.
    ///
    /// # Safety
    ///
    /// As for [`pin_raw`](Self::pin_raw).
    pub unsafe fn pin_raw_with<T: Plain>(
        &self,
        elements: NonNull<[T]>,
        grain: Grain,
    ) -> Result<HostBuffer<T>> {
        // SAFETY: the caller's promise.
        let pinned = unsafe { self.register(elements, grain, None) }?;
        Ok(HostBuffer { buffer: pinned.buffer.aliased(), ..pinned })
    }

    /// # Safety
    ///
    /// As for [`pin_raw`](Self::pin_raw). `pages` is dropped when that promise ends.
    unsafe fn register<T: Plain>(
        &self,
        elements: NonNull<[T]>,
        grain: Grain,
        pages: Option<Box<dyn std::any::Any + Send + Sync>>,
    ) -> Result<HostBuffer<T>> {
        let (start, bytes) = (elements.cast::<u8>(), elements.len() * size_of::<T>());
        let host = start.as_ptr() as usize;
        if bytes == 0 {
            return self.alloc_host(elements.len());
        }
        // SAFETY: the caller's promise, and slices keep copies inside the elements.
        let memory = unsafe {
            match grain {
                Grain::Fine => self.vm().register(start, bytes),
                Grain::Coarse => self.vm().register_cached(start, bytes),
            }
        }?;
        let (agent, offset) = (self.agent(), host % self.vm().kfd().page_size());
        let mapping = Mapping::of(agent, memory);
        let mapping = Arc::new(if grain == Grain::Coarse { mapping.unwatched(agent) } else { mapping });
        mapping.announce(agent, offset, bytes);
        let address = (mapping.address() + offset).0;
        let allocation =
            Allocation { address, host_address: Some(host), ..Allocation::of(agent, &mapping, bytes) };
        let entry = Box::new(self.context.0.addresses.insert(agent, allocation));
        let storage =
            Storage { mapping, offset, backing: Backing::Dedicated { _entry: entry, _pages: pages } };
        Ok(HostBuffer { buffer: Buffer::new(self, storage, elements.len()), host, copies: Arc::default() })
    }
}

/// An array in pinned host memory. Kernels use it in place, and copies to and from it do not make the
/// host wait.
///
/// A copy takes `&buffer` as its source, or `&mut buffer` as its destination. Borrowing the elements
/// then waits for the copies that conflict with the borrow. It does not wait for kernels.
///
/// No copy writes the elements while any reference to them is alive, nor reads them while a mutable one
/// is: a copy is noted before its own borrow ends, and forgotten only once its queue is off the memory.
#[doc(alias = "pinned")]
#[derive(Debug)]
pub struct HostBuffer<T> {
    buffer: Buffer<T>,
    host: usize,
    copies: Arc<PendingCopies>,
}

impl<T: Plain> HostBuffer<T> {
    /// Its elements, once the copies that write them have finished.
    pub fn as_slice(&self) -> Result<&[T]> {
        // SAFETY: the memory is mapped, aligned and this long, and any bytes are a valid `T`. No copy
        // is writing it, and none can start to during this borrow. Whoever launches a kernel answers for it.
        self.when_free_for(Access::Read).map(|start| unsafe { std::slice::from_raw_parts(start, self.len()) })
    }

    /// Its elements to change, once the copies that use them have finished.
    pub fn as_mut_slice(&mut self) -> Result<&mut [T]> {
        // SAFETY: as in `as_slice`; no copy is reading it either, and the borrow is exclusive.
        self.when_free_for(Access::Write)
            .map(|start| unsafe { std::slice::from_raw_parts_mut(start, self.len()) })
    }

    /// Its first element, for atomic or volatile access while the GPU works.
    ///
    /// It counts as taking the [address](Self::address), and waits for an earlier [`write`](crate::Stream::write).
    pub fn as_ptr(&self) -> Result<*mut T> {
        self.device().vm().kfd().check_fork()?;
        self.device().finish_queued_write(&self.buffer.storage.uses)?;
        let address = self.buffer.address();
        self.device().agent().note(|| Observed::Exposed { address });
        Ok(self.host as *mut T)
    }

    /// All of it as a slice that copies can write, and that borrowing the elements does not wait for.
    ///
    /// # Safety
    ///
    /// No reference to the elements is alive while such a copy runs.
    pub unsafe fn untracked(&self) -> Slice<'_, T> {
        Slice::from(&self.buffer)
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.buffer.len()
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.buffer.is_empty()
    }

    /// The GPU address of its first element. See [`Buffer::address`] for what that costs.
    pub fn address(&self) -> u64 {
        self.buffer.address()
    }

    /// The device that it was allocated through.
    pub fn device(&self) -> &Device {
        self.buffer.device()
    }

    /// Lets kernels on another device of the same context use it.
    pub fn share_with(&self, device: &Device) -> Result<()> {
        self.buffer.share_with(device)
    }

    fn when_free_for(&self, access: Access) -> Result<*mut T> {
        self.device().vm().kfd().check_fork()?;
        self.copies.wait(self.device().service(), access)?;
        Slice::from(&self.buffer).announce_host_access(access);
        Ok(self.host as *mut T)
    }
}

impl<'a, T: Plain> From<&'a HostBuffer<T>> for Slice<'a, T> {
    #[inline]
    fn from(host: &'a HostBuffer<T>) -> Self {
        Self::from(&host.buffer).of_host(&host.copies, Access::Read)
    }
}

impl<'a, T: Plain> From<&'a mut HostBuffer<T>> for Slice<'a, T> {
    fn from(host: &'a mut HostBuffer<T>) -> Self {
        Self::from(&host.buffer).of_host(&host.copies, Access::Write)
    }
}
