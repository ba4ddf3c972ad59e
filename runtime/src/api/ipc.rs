//! Sharing buffers and events with other processes.

use std::mem::ManuallyDrop;
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex};

use super::buffer::Buffer;
use super::context::Context;
use super::device::Device;
use super::event::Event;
use super::stream::Stream;
use crate::code::Plain;
use crate::error::{Error, Result};
use crate::ipc::{Endpoint, EventWord, IpcHandle, Kind, Latest, RecordId};
use crate::memory::{Allocation, Backing, Mapping, Storage};
use crate::sync::{get_or_try_init, lock};

impl Context {
    /// Whether a handle names a buffer or an event of this context.
    pub fn has_made(&self, handle: &IpcHandle) -> bool {
        self.0.ipc.has_made(handle)
    }
}

impl<T: Plain> Buffer<T> {
    /// A handle that other processes can [open](Device::open_buffer) until this buffer is dropped. Its memory
    /// is not reused while any has it open. It carries no ordering: use a [`SharedEvent`] for that.
    ///
    /// A kernel of such a process can reach all of the pool's block. To share no more than the buffer, make it
    /// [dedicated](Device::alloc_dedicated). This needs Linux 6.4.
    ///
    /// ```
    /// # let machine = doorbell_sim::Machine::new("gfx1100")?;
    /// # let device = doorbell::Context::builder().driver(machine.driver()).open()?.device(0)?;
    /// # let stream = device.stream()?;
    /// let buffer = stream.upload(&[1, 2, 3u32])?;
    /// let handle = buffer.ipc_handle()?;
    /// // Send the handle's bytes to another process, which does this:
    /// let opened = device.open_buffer::<u32>(&handle)?;
    /// assert_eq!(stream.download(&opened)?, [1, 2, 3]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "hipIpcGetMemHandle")]
    pub fn ipc_handle(&self) -> Result<IpcHandle> {
        let (device, storage) = (self.device(), &self.storage);
        device.context.check_fork()?;
        if !device.vm().kfd().can_export() {
            return Err(Error::Invalid(
                "sharing memory with other processes needs Linux 6.4 or later".into(),
            ));
        }
        if storage.mapping.whole().is_none() || matches!(storage.backing, Backing::Shared) {
            return Err(Error::Invalid(
                "a growing buffer, a module and a device's heap cannot be shared".into(),
            ));
        }
        device.alias(&storage.uses)?;
        let (mapping, bytes) = (storage.mapping.clone(), self.len() * size_of::<T>());
        let lend = || device.context.0.ipc.lend(device.service(), mapping, storage.offset, bytes);
        Ok(get_or_try_init(&storage.loan, lend)?.handle())
    }
}

impl Device {
    /// Maps the buffer that a [handle](Buffer::ipc_handle) names, as many elements as it holds. The result
    /// stays valid even if the other process drops its buffer, or ends.
    #[doc(alias = "hipIpcOpenMemHandle")]
    pub fn open_buffer<T: Plain>(&self, handle: &IpcHandle) -> Result<Buffer<T>> {
        self.vm().kfd().check()?;
        let (part, lease) = self.context.0.ipc.open(handle, Kind::Memory)?;
        let mapping = Mapping::of(self.agent(), self.vm().import(part.file.as_fd())?);
        if part.offset.saturating_add(part.len) > mapping.size() as u64 {
            return Err(Error::Invalid("the other process named bytes outside its memory".into()));
        }
        let (offset, bytes) = (part.offset as usize, part.len as usize);
        let address = (mapping.address() + offset).0;
        let allocation = Allocation { address, ..Allocation::of(self.agent(), &mapping, bytes) };
        let entry = self.context.0.addresses.insert(self.agent(), allocation);
        let backing = Backing::Leased { _lease: Box::new((entry, lease)) };
        let len = bytes.checked_div(size_of::<T>()).unwrap_or(0);
        Ok(Buffer::new(self, Storage { mapping: Arc::new(mapping), offset, backing }, len).aliased())
    }

    /// Makes an event that other processes can open. It has not been recorded.
    ///
    /// ```
    /// # let machine = doorbell_sim::Machine::new("gfx1100")?;
    /// # let device = doorbell::Context::builder().driver(machine.driver()).open()?.device(0)?;
    /// # let stream = device.stream()?;
    /// let shared = device.shared_event()?;
    /// let handle = shared.ipc_handle();
    /// stream.record_shared(&shared)?;
    /// // Send the handle's bytes to another process, which does this:
    /// let opened = device.open_event(&handle)?;
    /// if let Some(record) = opened.latest()? {
    ///     record.synchronize()?;
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "hipIpcGetEventHandle")]
    pub fn shared_event(&self) -> Result<SharedEvent> {
        self.vm().kfd().check()?;
        Ok(SharedEvent::new(self, self.context.0.ipc.create_event(self.service())?))
    }

    /// Opens the event that a [handle](SharedEvent::ipc_handle) names.
    #[doc(alias = "hipIpcOpenEventHandle")]
    pub fn open_event(&self, handle: &IpcHandle) -> Result<SharedEvent> {
        self.vm().kfd().check()?;
        Ok(SharedEvent::new(self, self.context.0.ipc.open_event(handle)?))
    }
}

/// An event that several processes hold. Any of them can [record](Stream::record_shared) it, again and again,
/// and wait for its latest record.
#[derive(Debug)]
pub struct SharedEvent {
    /// Not dropped in a forked child, where that would end the parent's lease.
    word: ManuallyDrop<Arc<EventWord>>,
    /// The last record that this handle has made or followed.
    known: Mutex<Option<(RecordId, Event)>>,
    device: Device,
}

impl SharedEvent {
    fn new(device: &Device, word: Arc<EventWord>) -> Self {
        Self { word: ManuallyDrop::new(word), known: Mutex::default(), device: device.clone() }
    }

    /// A handle that other processes can [open](Device::open_event) while the one that made the event lives.
    pub fn ipc_handle(&self) -> IpcHandle {
        self.word.handle
    }

    /// Its latest record, to wait for, or `None` if there is nothing to wait for. If the recording stream fails
    /// or its process ends first, this call or that wait gives [`Error::Cancelled`].
    pub fn latest(&self) -> Result<Option<Event>> {
        self.device.context.check_fork()?;
        let mut known = lock(&self.known);
        loop {
            let latest = self.word.latest();
            let (Latest::Pending(id) | Latest::Reached(id) | Latest::Failed(id)) = latest else {
                return Ok(None);
            };
            // An event that follows another process's record lags a little behind the word.
            if let Some((_, event)) = known.as_ref().filter(|(known, _)| *known == id)
                && (event.fence.is_some() || latest == Latest::Pending(id))
            {
                return Ok(Some(event.clone()));
            }
            match latest {
                Latest::Pending(_) => {}
                Latest::Failed(_) => return Err(Endpoint::failed_record()),
                Latest::None | Latest::Reached(_) => return Ok(None),
            }
            let event = self.device.host_event()?;
            if self.device.context.0.ipc.follow(self.device.service(), &self.word, id, &event.signal)? {
                return Ok(Some(known.insert((id, event)).1.clone()));
            }
        }
    }
}

impl Drop for SharedEvent {
    fn drop(&mut self) {
        if self.device.context.check_fork().is_ok() {
            // SAFETY: the field is not used again.
            unsafe { ManuallyDrop::drop(&mut self.word) };
        }
    }
}

impl Stream {
    /// Makes the end of the work submitted so far the latest record of `shared`, and returns that as an event.
    ///
    /// The other processes are told by a [host function](Self::host_function). So once this stream has been
    /// waited for, they all see the record as reached, even if this process ends at once.
    pub fn record_shared(&self, shared: &SharedEvent) -> Result<Event> {
        let device = self.device();
        if !device.context.is_same(shared.device.context()) {
            return Err(Error::Invalid("a stream cannot record a shared event of another context".into()));
        }
        self.core.check()?;
        self.refuse_in_capture("recording a shared event")?;
        let record = device.context.0.ipc.begin_record(device.service(), &shared.word)?;
        let id = record.id;
        self.host_function(move |outcome| {
            if outcome.is_ok() {
                record.reach();
            }
        })?;
        let event = self.record()?;
        *lock(&shared.known) = Some((id, event.clone()));
        Ok(event)
    }
}
