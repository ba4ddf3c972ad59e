//! Virtual memory: addresses and memory that are allocated apart, and joined at will.

use std::ops::Range;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use kfd::MemoryKind;

use super::deferred::Deferred;
use super::device::Device;
use super::pending_copies::Access;
use super::slice::Slice;
use crate::error::{Error, Result};
use crate::memory::{Allocation, Mapping, PageTable, Protection};

/// Memory with no address, for a [`VirtualRange`] to map. Clones are cheap.
///
/// It is freed when its clones, its mappings and its dma-bufs have all gone.
#[derive(Clone, Debug)]
pub struct PhysicalMemory {
    pages: kfd::Allocation,
    device: Device,
}

/// Reserved GPU addresses, in which [`PhysicalMemory`] is mapped and unmapped. The CPU does not map them.
///
/// Offsets and sizes are in bytes. It can be dropped at any time, like a [`Buffer`](crate::Buffer).
///
/// ```
/// use doorbell::Protection;
///
/// # let machine = doorbell_sim::Machine::new("gfx1100")?;
/// # let device = doorbell::Context::builder().driver(machine.driver()).open()?.device(0)?;
/// let (stream, page) = (device.stream()?, device.page_size());
/// let (mut ring, memory) = (device.reserve_range(2 * page)?, device.alloc_physical(page)?);
/// ring.map(0, &memory)?;
/// ring.map(page, &memory)?;
/// ring.set_access(0..2 * page, &device, Protection::ReadWrite)?;
/// stream.write(ring.slice(page - 1..page + 1)?, &[1, 2])?;
/// assert_eq!(stream.download(ring.slice(0..1)?)?, [2]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct VirtualRange {
    mapping: Deferred<Arc<Mapping>>,
    /// By index, the devices that have ever been given access.
    users: Box<[OnceLock<Device>]>,
}

impl Device {
    /// The unit of virtual memory's sizes and offsets. Multiples of 2 MiB are faster for a GPU to translate.
    #[doc(alias = "granularity")]
    pub fn page_size(&self) -> usize {
        self.vm().kfd().page_size()
    }

    /// Allocates coarse-grained VRAM of at least `bytes`, in whole [pages](Self::page_size), with unspecified
    /// contents. It needs Linux 6.4.
    #[doc(alias = "hipMemCreate")]
    pub fn alloc_physical(&self, bytes: usize) -> Result<PhysicalMemory> {
        self.alloc_physical_as(bytes, self.agent().vram())
    }

    /// As [`alloc_physical`](Self::alloc_physical), for any kind of VRAM or GTT.
    pub fn alloc_physical_as(&self, bytes: usize, kind: MemoryKind) -> Result<PhysicalMemory> {
        let pages = self.with_room(|| Ok(self.vm().allocate_unmapped(bytes, kind)?))?;
        Ok(PhysicalMemory { pages, device: self.clone() })
    }

    /// The memory of an AMD GPU's dma-buf, from this process or another. The file may then be closed.
    pub fn import_physical(&self, dmabuf: impl AsFd) -> Result<PhysicalMemory> {
        let pages = self.vm().import_unmapped(dmabuf.as_fd())?;
        let owner = self.context.usable_gpus().position(|gpu| gpu.id == pages.owner().gpu().id);
        Ok(PhysicalMemory { pages, device: self.context.device(owner.unwrap_or(self.index()))? })
    }

    /// Reserves addresses for at least `bytes`, which every device of the context can use. It takes no memory.
    #[doc(alias = "hipMemAddressReserve")]
    pub fn reserve_range(&self, bytes: usize) -> Result<VirtualRange> {
        self.reserve_range_with(bytes, 1, None)
    }

    /// As [`reserve_range`](Self::reserve_range), aligned to a power of two, and at `hint` if that is free.
    pub fn reserve_range_with(
        &self,
        bytes: usize,
        alignment: usize,
        hint: Option<u64>,
    ) -> Result<VirtualRange> {
        let table = PageTable::new(self.vm().kfd().reserve_aligned(bytes, alignment, hint)?);
        let mapping = Deferred::new(self, Arc::new(Mapping::of_page_table(self.agent(), table)));
        mapping.uses.mark_aliased();
        Ok(VirtualRange { mapping, users: self.context.usable_gpus().map(|_| OnceLock::new()).collect() })
    }
}

impl PhysicalMemory {
    /// Its size in bytes.
    pub fn size(&self) -> usize {
        self.pages.size()
    }

    /// Whether it is VRAM, rather than host memory.
    pub fn is_vram(&self) -> bool {
        self.pages.is_vram()
    }

    /// The device that holds it or, if the context has no such device, the one that imported it.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// A dma-buf of it, for another process, driver or API. It carries no ordering.
    pub fn export(&self) -> Result<OwnedFd> {
        Ok(self.pages.export()?)
    }
}

impl VirtualRange {
    /// Its first address. See [`Buffer::address`](crate::Buffer::address) for what that costs: here it also makes
    /// [`unmap`](Self::unmap) wait for every busy stream.
    pub fn address(&self) -> u64 {
        self.mapping.uses.expose();
        self.mapping.address().0
    }

    /// Its size in bytes.
    pub fn size(&self) -> usize {
        self.mapping.size()
    }

    /// Puts all of `memory` at `offset`, where nothing is mapped. No device has [access](Self::set_access) yet.
    /// The same memory may be mapped any number of times.
    pub fn map(&self, offset: usize, memory: &PhysicalMemory) -> Result<()> {
        let (table, holder) = (self.table()?, &memory.device);
        self.mapping.device.check_same_context(holder)?;
        table.map(offset, &memory.pages, holder.agent().only(), |address| {
            let (size, is_vram) = (memory.size(), memory.pages.is_vram());
            let allocation =
                Allocation { address, size, device: holder.index(), is_vram, host_address: None };
            Arc::new(holder.context.0.addresses.insert(holder.agent(), allocation))
        })
    }

    /// Waits for the work that uses any of the addresses, and then removes one or more whole mappings that
    /// adjoin each other. A recorded command that names them faults if it runs before they are mapped again.
    pub fn unmap(&mut self, range: Range<usize>) -> Result<()> {
        self.wait_to_close(&range)?;
        // SAFETY: its work is over, and the borrow excludes slices.
        unsafe { self.unmap_now(range) }
    }

    /// As [`unmap`](Self::unmap), without waiting, while other parts may be in use.
    ///
    /// # Safety
    ///
    /// No work uses these bytes, and no slice of them that exists is used again.
    pub unsafe fn unmap_now(&self, range: Range<usize>) -> Result<()> {
        self.table()?.unmap(range)
    }

    /// Sets what a device may do with one or more whole mappings that adjoin each other. For
    /// [`Protection::None`] it first waits as [`unmap`](Self::unmap) does.
    pub fn set_access(&mut self, range: Range<usize>, device: &Device, protection: Protection) -> Result<()> {
        if protection == Protection::None {
            self.wait_to_close(&range)?;
        }
        // SAFETY: if access is taken away, its work is over, and the borrow excludes slices.
        unsafe { self.set_access_now(range, device, protection) }
    }

    /// As [`set_access`](Self::set_access), without waiting, while other parts may be in use.
    ///
    /// # Safety
    ///
    /// For [`Protection::None`], as for [`unmap_now`](Self::unmap_now).
    pub unsafe fn set_access_now(
        &self,
        range: Range<usize>,
        device: &Device,
        protection: Protection,
    ) -> Result<()> {
        let table = self.table()?;
        self.mapping.device.check_same_context(device)?;
        self.users[device.index()].get_or_init(|| device.clone());
        table.protect(range, device.agent(), protection)?;
        self.mapping.uses.shared_with.insert(device.agent().only());
        Ok(())
    }

    /// What a device may do with the mapped byte at `offset`.
    pub fn access(&self, offset: usize, device: &Device) -> Result<Protection> {
        self.mapping.device.check_same_context(device)?;
        let (users, device) = (self.table()?.users(offset..offset)?, device.agent().only());
        Ok(match (users.readers.intersects(device), users.writers.intersects(device)) {
            (_, true) => Protection::ReadWrite,
            (true, false) => Protection::Read,
            (false, false) => Protection::None,
        })
    }

    /// Mapped bytes, for copies and kernels. They may span several mappings, if some device has access to them all.
    pub fn slice(&self, range: Range<usize>) -> Result<Slice<'_, u8>> {
        let refused = |why| Error::Invalid(format!("the range {range:?} {why}"));
        let len = range.end.checked_sub(range.start).ok_or_else(|| refused("ends before it starts"))?;
        let users = self.table()?.users(range.clone())?;
        let index = users.readers.intersection(users.holder).first().or(users.readers.first());
        let owner = index.and_then(|index| self.users[index].get());
        let owner = owner.ok_or_else(|| refused("is mapped, but no device has access to all of it"))?;
        let mut slice = Slice::new(&self.mapping, owner, &self.mapping.uses, range.start, len);
        slice.confined_to = Some(users.readers);
        if users.writers.first().is_none() {
            slice.access = Access::Read;
        }
        Ok(slice)
    }

    fn wait_to_close(&self, range: &Range<usize>) -> Result<()> {
        self.table()?.check_whole(range)?;
        // Launches of a graph do not tell the memory that they use.
        if self.mapping.uses.is_retained() {
            self.mapping.uses.expose();
        }
        self.mapping.record_hidden_uses();
        self.mapping.device.wait_until_over(&self.mapping.uses.unfinished(), Duration::MAX)
    }

    fn table(&self) -> Result<&PageTable> {
        self.mapping.device.context.check_fork()?;
        Ok(self.mapping.page_table().expect("it was made from one"))
    }
}
