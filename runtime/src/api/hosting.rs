//! What a runtime that is built on this one needs, if its clients order their own work and write their own
//! packets. Memory is then known by its address alone, and nothing here keeps track of who uses it.

use std::os::fd::OwnedFd;
use std::sync::Arc;

use doorbell_elf::CodeObject;
use hsa_lite::Packet;
use kfd::MemoryKind;

use super::buffer::Buffer;
use super::device::Device;
use super::pool::Pool;
use super::slice::Slice;
use super::stream::Stream;
use crate::agent::GpuAddress;
use crate::command::Operation;
use crate::error::{Error, Result};
use crate::memory::{Alignment, Backing, Grain, Mapping, Storage};

impl Device {
    /// Says that from now on something else in the process may write memory that its context's kernels read. They
    /// then no longer count on what a GPU has cached from before their stream's last fence.
    pub fn expect_unseen_writes(&self) {
        std::mem::forget(self.agent().foreign_writes.unwatched());
    }

    /// As [`alloc_dedicated`](Self::alloc_dedicated), for any kind of memory. Host memory starts as zeros.
    pub fn alloc_dedicated_as(&self, len: usize, kind: MemoryKind) -> Result<Buffer<u8>> {
        Ok(Buffer::dedicated(self, self.allocate(len, kind)?, len, len))
    }

    /// Stands for `len` bytes that something else has mapped on this GPU and on `peers`, so that streams can
    /// copy them. No other GPU is given access.
    ///
    /// # Safety
    ///
    /// They stay mapped until the work that the result is passed to is over, and no Rust reference points into
    /// what that writes.
    pub unsafe fn adopt(&self, address: u64, len: usize, is_vram: bool, peers: &[&Device]) -> Buffer<u8> {
        let peers = peers.iter().map(|peer| &**peer.agent());
        let mapping = Mapping::adopted(self.agent(), GpuAddress(address), len, is_vram, peers);
        let storage = Storage { mapping: Arc::new(mapping), offset: 0, backing: Backing::Shared };
        Buffer::new(self, storage, len).aliased()
    }

    /// Puts a code object in executable VRAM, and runs none of it. Queues of the caller's own may use it after
    /// [`invalidate_code`](Self::invalidate_code).
    pub fn load_image(&self, object: &CodeObject<'_>) -> Result<Buffer<u8>> {
        let loaded = self.load_object(object, self.agent().vram())?;
        let mapping = loaded.mapping.clone();
        let storage = Storage { mapping, offset: 0, backing: Backing::Leased { _lease: Box::new(loaded) } };
        Ok(Buffer::new(self, storage, object.image_size()))
    }

    /// Has the GPU forget the instructions that it has cached, and waits for that.
    pub fn invalidate_code(&self) -> Result<()> {
        // SAFETY: the packet names only a page of the queue that the stream keeps.
        self.run_utility(|stream| unsafe { stream.submit_packet(stream.queue().invalidate_code()) })
    }
}

impl Stream {
    /// Sends a barrier or PM4 packet as it is, in the stream's order. The stream holds a hardware queue for as
    /// long as a barrier waits.
    ///
    /// # Safety
    ///
    /// What the packet names is mapped on this GPU, and lives until it has completed.
    pub unsafe fn submit_packet(&self, packet: Packet) -> Result<()> {
        self.core.check()?;
        self.refuse_in_capture("a packet")?;
        // SAFETY: the caller's promise.
        unsafe { self.core.submit(Operation::Packet(packet.to_bytes()), self.timeout) }.map(drop)
    }
}

impl Pool<'_> {
    /// Allocates `len` bytes with unspecified contents, aligned to 256.
    pub fn alloc(self, len: usize) -> Result<Buffer<u8>> {
        Buffer::pooled(self.device, self.inner, len, Grain::Coarse, Alignment::Usual)
    }

    /// As [`alloc`](Self::alloc), at the start of a page.
    #[inline]
    pub fn alloc_pages(self, len: usize) -> Result<Buffer<u8>> {
        Buffer::pooled(self.device, self.inner, len, Grain::Coarse, Alignment::Page)
    }
}

impl Buffer<u8> {
    /// As [`address`](Self::address), but its drop does not wait for work that only knows the address.
    ///
    /// # Safety
    ///
    /// Such work is over before the buffer is dropped.
    #[inline]
    pub unsafe fn untracked_address(&self) -> u64 {
        Slice::from(self).gpu_address().0
    }

    /// A dma-buf of the whole block that it lies in, and its offset in that.
    pub fn export_block(&self) -> Result<(OwnedFd, usize)> {
        let whole = self.storage.mapping.whole();
        let memory = whole.ok_or_else(|| Error::Invalid("the buffer's memory is not in one block".into()))?;
        self.device().alias(&self.storage.uses)?;
        Ok((memory.export()?, self.storage.offset))
    }
}
