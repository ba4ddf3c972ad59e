//! Typed arrays that own their memory.

use std::marker::PhantomData;
use std::ops::RangeBounds;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use kfd::driver::Observed;

use super::context::Context;
use super::deferred::Deferred;
use super::device::Device;
use super::slice::Slice;
use crate::code::Plain;
use crate::error::{Error, Result};
use crate::memory::{ALIGNMENT, Alignment, Allocation, Backing, Grain, Mapping, PoolInner, Storage};

impl Device {
    /// Allocates `len` elements of coarse-grained VRAM from the [pool](Self::vram_pool), with
    /// unspecified contents. They are aligned to 256 bytes.
    ///
    /// ```
    /// # let machine = doorbell_sim::Machine::new("gfx1100")?;
    /// # let device = doorbell::Context::builder().driver(machine.driver()).open()?.device(0)?;
    /// # let stream = device.stream()?;
    /// let buffer = device.alloc::<f32>(1000)?;
    /// stream.fill(&buffer, 0.5)?;
    /// assert_eq!(stream.download(&buffer)?, [0.5; 1000]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "hipMalloc", alias = "malloc")]
    #[inline]
    pub fn alloc<T: Plain>(&self, len: usize) -> Result<Buffer<T>> {
        self.alloc_with(len, Grain::Coarse)
    }

    /// As [`alloc`](Self::alloc), in either grain.
    #[doc(alias = "hipExtMallocWithFlags")]
    #[inline]
    pub fn alloc_with<T: Plain>(&self, len: usize, grain: Grain) -> Result<Buffer<T>> {
        Buffer::pooled(self, &self.pools().vram, len, grain, Alignment::Usual)
    }

    /// Allocates VRAM apart from the pool, so that it can be [exported](Buffer::export). It is aligned
    /// to the largest power of two that fits in its size, up to 2 MiB.
    pub fn alloc_dedicated<T: Plain>(&self, len: usize) -> Result<Buffer<T>> {
        let bytes = len.saturating_mul(size_of::<T>());
        let buffer = Buffer::dedicated(self, self.allocate(bytes, self.agent().vram())?, bytes, len);
        self.agent()
            .note(|| Observed::Uninitialised { address: buffer.storage.mapping.address().0, len: bytes });
        Ok(buffer)
    }

    /// Maps a dma-buf of an AMD GPU's memory, from this process or another, as many elements as it holds.
    #[doc(alias = "hipImportExternalMemory")]
    pub fn import<T: Plain>(&self, dmabuf: impl AsFd) -> Result<Buffer<T>> {
        let mapping = Mapping::of(self.agent(), self.vm().import(dmabuf.as_fd())?);
        let bytes = mapping.size();
        Ok(Buffer::dedicated(self, mapping, bytes, bytes.checked_div(size_of::<T>()).unwrap_or(0)).aliased())
    }

    /// Reserves addresses for `capacity` elements and returns an empty buffer, which can then
    /// [grow](Buffer::grow) in place. Reserving takes no memory.
    ///
    /// ```
    /// # let machine = doorbell_sim::Machine::new("gfx1100")?;
    /// # let device = doorbell::Context::builder().driver(machine.driver()).open()?.device(0)?;
    /// let mut cache = device.reserve::<f32>(1 << 30)?;
    /// let address = cache.address();
    /// cache.grow(1000)?;
    /// assert_eq!((cache.len(), cache.address()), (1000, address));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "realloc")]
    pub fn reserve<T: Plain>(&self, capacity: usize) -> Result<Buffer<T>> {
        let bytes = capacity.saturating_mul(size_of::<T>());
        Ok(Buffer { capacity, ..Buffer::dedicated(self, Mapping::reserve(self.agent(), bytes)?, bytes, 0) })
    }
}

impl Context {
    /// All of the module, or of the block of a device's heap, that has the byte at `address`. Kernels can
    /// hand back such addresses, and this is how to copy to and from them.
    ///
    /// # Safety
    ///
    /// The result is not used to overwrite code, or memory that the kernels' allocator has not handed out.
    pub unsafe fn device_memory_at(&self, address: u64) -> Option<Buffer<u8>> {
        self.check_fork().ok()?;
        let (allocation, mapping) = self.0.addresses.shared_at(address)?;
        let storage = Storage { mapping, offset: 0, backing: Backing::Shared };
        Some(Buffer::new(&self.device(allocation.device).ok()?, storage, allocation.size).aliased())
    }
}

/// An array in a device's memory. [`Stream`](crate::Stream)s copy to and from it.
///
/// It can be dropped at any time. Its memory is released once the work that it was passed to is over.
/// The host never has a reference into it, so no copy or kernel can change anything under a borrow.
#[doc(alias = "DeviceBuffer", alias = "hipFree")]
#[derive(Debug)]
pub struct Buffer<T> {
    pub(super) storage: Deferred<Storage>,
    len: usize,
    capacity: usize,
    element: PhantomData<T>,
}

impl<T: Plain> Buffer<T> {
    #[inline]
    pub(super) fn new(device: &Device, storage: Storage, len: usize) -> Self {
        Self { storage: Deferred::new(device, storage), len, capacity: len, element: PhantomData }
    }

    /// For memory that something else can reach as well.
    pub(super) fn aliased(self) -> Self {
        self.storage.uses.mark_aliased();
        self
    }

    /// The same memory as `len` elements of another type, which fit in it.
    pub(super) fn reused_as<U: Plain>(self, len: usize) -> Buffer<U> {
        Buffer { storage: self.storage, len, capacity: len, element: PhantomData }
    }

    #[inline]
    pub(super) fn pooled(
        device: &Device,
        pool: &Arc<PoolInner>,
        len: usize,
        grain: Grain,
        alignment: Alignment,
    ) -> Result<Self> {
        let request = pool.request(Self::pooled_bytes(len), grain, alignment)?;
        let carved = match pool.take(request) {
            Some(carved) => carved,
            None => device.with_room(|| pool.take_or_grow(request))?,
        };
        Ok(Self::new(device, Storage::pooled(carved), len))
    }

    #[inline]
    pub(super) fn pooled_bytes(len: usize) -> usize {
        const { assert!(align_of::<T>() <= ALIGNMENT) };
        len.saturating_mul(size_of::<T>())
    }

    pub(super) fn dedicated(device: &Device, mapping: Mapping, bytes: usize, len: usize) -> Self {
        let agent = device.agent();
        mapping.announce(agent, 0, len * size_of::<T>());
        let entry = device.context.0.addresses.insert(agent, Allocation::of(agent, &mapping, bytes));
        let backing = Backing::Dedicated { _entry: Box::new(entry), _pages: None };
        Self::new(device, Storage { mapping: Arc::new(mapping), offset: 0, backing }, len)
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The GPU address of its first element, for pointers inside structures.
    ///
    /// From then on any kernel may be using it. So once dropped, it waits for every busy stream of its
    /// device and of those that it is shared with, unless it is given to [`Stream::free`](crate::Stream::free).
    /// And if a [`write`](crate::Stream::write) to it is still queued, the later kernels of every stream wait for that.
    ///
    /// ```
    /// # let machine = doorbell_sim::Machine::new("gfx1100")?;
    /// # let stream = doorbell::Context::builder().driver(machine.driver()).open()?.device(0)?.stream()?;
    /// let rows = [stream.zeroed::<f32>(16)?, stream.zeroed::<f32>(16)?];
    /// // What a kernel takes as a `float **`.
    /// let table = stream.upload(&[rows[0].address(), rows[1].address()])?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "device_ptr")]
    #[inline]
    pub fn address(&self) -> u64 {
        Slice::from(self).address()
    }

    /// The device that holds it.
    #[inline]
    pub fn device(&self) -> &Device {
        &self.storage.device
    }

    /// A part of it.
    ///
    /// ```
    /// # let machine = doorbell_sim::Machine::new("gfx1100")?;
    /// # let stream = doorbell::Context::builder().driver(machine.driver()).open()?.device(0)?.stream()?;
    /// let buffer = stream.upload(&[1, 2, 3, 4u32])?;
    /// stream.fill(buffer.slice(1..3)?, 0)?;
    /// assert_eq!(stream.download(&buffer)?, [1, 0, 0, 4]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<Slice<'_, T>> {
        Slice::from(self).slice(range)
    }

    /// Lets kernels on another device of the same context use it. For VRAM, that needs xGMI or a PCIe
    /// route. Copies need no sharing.
    ///
    /// ```
    /// # let machine = doorbell_sim::Machine::new("gfx942x2")?;
    /// # let context = doorbell::Context::builder().driver(machine.driver()).open()?;
    /// let buffer = context.device(0)?.alloc::<f32>(1000)?;
    /// buffer.share_with(&context.device(1)?)?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "hipDeviceEnablePeerAccess", alias = "peer")]
    pub fn share_with(&self, device: &Device) -> Result<()> {
        self.storage.share_with(device)
    }

    /// Lengthens a [reserved](Device::reserve) buffer to `len` elements, if it is shorter. Its address and
    /// contents stay, so work that uses it may be running.
    pub fn grow(&mut self, len: usize) -> Result<()> {
        if len > self.capacity {
            return Err(Error::Invalid(format!(
                "cannot grow to {len} elements: addresses are reserved for {}",
                self.capacity
            )));
        }
        if len > self.len {
            let (device, mapping, bytes) = (self.device(), &self.storage.mapping, len * size_of::<T>());
            device.with_room(|| mapping.grow(device.agent(), bytes))?;
            mapping.announce(device.agent(), 0, bytes);
            let old = self.len * size_of::<T>();
            device
                .agent()
                .note(|| Observed::Uninitialised { address: (mapping.address() + old).0, len: bytes - old });
            self.len = len;
        }
        Ok(())
    }

    /// Whether a cache above the pool may hand it out as a new buffer now. It may not if any work, a graph or
    /// another process may be using it, or a sanitizer is to hear of its release.
    #[inline]
    pub fn is_recyclable(&self) -> bool {
        let storage = &self.storage;
        matches!(&storage.backing, Backing::Pooled(claim) if !claim.is_observed())
            && !storage.may_be_in_use()
            && storage.loan.get().is_none()
    }

    /// A dma-buf of a [dedicated](Device::alloc_dedicated) buffer, for another process, driver or API.
    /// The file keeps the memory alive. It carries no ordering: finish the work that writes it first.
    ///
    /// ```
    /// # let machine = doorbell_sim::Machine::new("gfx1100")?;
    /// # let device = doorbell::Context::builder().driver(machine.driver()).open()?.device(0)?;
    /// # let stream = device.stream()?;
    /// let buffer = device.alloc_dedicated::<u32>(1024)?;
    /// stream.fill(&buffer, 7)?;
    /// stream.synchronize()?;
    /// let same_memory = device.import::<u32>(buffer.export()?)?;
    /// assert_eq!(stream.download(same_memory.slice(..2)?)?, [7, 7]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "dmabuf")]
    pub fn export(&self) -> Result<OwnedFd> {
        match (&self.storage.backing, self.storage.mapping.whole()) {
            (Backing::Dedicated { .. }, Some(memory)) => {
                self.device().alias(&self.storage.uses)?;
                Ok(memory.export()?)
            }
            _ => Err(Error::Invalid("only a buffer from `Device::alloc_dedicated` can be exported".into())),
        }
    }
}

impl Deferred<Storage> {
    pub(super) fn share_with(&self, device: &Device) -> Result<()> {
        self.device.check_same_context(device)?;
        if self.mapping.try_map_on(device.agent())? {
            self.uses.shared_with.insert(device.agent().only());
            return Ok(());
        }
        let (from, to) = (self.device.index(), device.index());
        Err(Error::Invalid(format!(
            "device {to} cannot map the VRAM of device {from}: it needs xGMI, or a large BAR and a PCIe route"
        )))
    }
}

impl<'a, T: Plain> From<&'a Buffer<T>> for Slice<'a, T> {
    #[inline]
    fn from(buffer: &'a Buffer<T>) -> Self {
        let storage = &buffer.storage;
        Self::new(&storage.mapping, &storage.device, &storage.uses, storage.offset, buffer.len)
    }
}
