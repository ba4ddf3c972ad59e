//! One open GPU.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use doorbell_elf::DeviceTarget;
use kfd::driver::Observed;
use kfd::{Gpu, MemoryKind, Vm};

use super::context::{Context, DeviceState};
use crate::agent::Agent;
use crate::error::{Error, Result, Shortage};
use crate::memory::{DevicePools, Mapping};
use crate::stream::{ScratchRelease, Service};
use crate::timeline::Fence;

/// How long an allocation waits for dropped memory that would make room for it.
const DEFERRED_PATIENCE: Duration = Duration::from_secs(10);
/// How long it waits to learn whether a queue with scratch has in fact finished.
const SCRATCH_PATIENCE: Duration = Duration::from_millis(100);

/// An open GPU. Clones are cheap.
#[doc(alias = "gpu", alias = "agent")]
#[derive(Clone)]
pub struct Device {
    pub(super) state: Arc<DeviceState>,
    pub(super) context: Context,
}

impl Context {
    /// Opens one of the [usable GPUs](Self::usable_gpus). Opening it again gives the same device.
    ///
    /// ```
    /// # use doorbell::Error;
    /// # let machine = doorbell_sim::Machine::new("gfx942x2")?;
    /// # let context = doorbell::Context::builder().driver(machine.driver()).open()?;
    /// let second = context.device(1)?;
    /// assert_eq!(second.index(), 1);
    /// assert!(matches!(context.device(2), Err(Error::NoDevice { .. })));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "hipSetDevice", alias = "hipDeviceGet")]
    pub fn device(&self, index: usize) -> Result<Device> {
        Ok(Device { state: self.open_device(index)?, context: self.clone() })
    }
}

impl Device {
    /// Its index in its context.
    pub fn index(&self) -> usize {
        self.agent().index
    }

    /// Its description.
    pub fn gpu(&self) -> &Gpu {
        self.agent().gpu()
    }

    /// Its context.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// Its address space, for building queues and packets by hand with [`hsa_lite`].
    #[inline]
    pub fn vm(&self) -> &Vm {
        &self.agent().vm
    }

    /// What code must be built for, to run on this GPU in this process.
    ///
    /// ```
    /// # let machine = doorbell_sim::Machine::new("gfx1100")?;
    /// # let device = doorbell::Context::builder().driver(machine.driver()).open()?.device(0)?;
    /// assert_eq!(device.target().to_string(), "gfx1100");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "gcnArchName", alias = "arch")]
    pub fn target(&self) -> DeviceTarget {
        DeviceTarget::new(self.gpu().target_version, self.vm().kfd().xnack(), self.gpu().sram_ecc)
    }

    /// Waits for all the work that has been submitted to it. Then, if a stream has failed and no call has
    /// yet said so, that is the error, even if the stream has been dropped.
    ///
    /// ```
    /// # let machine = doorbell_sim::Machine::new("gfx1100")?;
    /// # let device = doorbell::Context::builder().driver(machine.driver()).open()?.device(0)?;
    /// # let stream = device.stream()?;
    /// let buffer = device.alloc::<u32>(1 << 10)?;
    /// stream.fill(&buffer, 7)?;
    /// device.synchronize()?;
    /// assert!(stream.is_done()?);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "hipDeviceSynchronize")]
    pub fn synchronize(&self) -> Result<()> {
        self.synchronize_timeout(Duration::MAX)
    }

    /// As [`synchronize`](Self::synchronize), but gives [`Error::Timeout`] after `timeout`.
    pub fn synchronize_timeout(&self, timeout: Duration) -> Result<()> {
        self.wait_idle(timeout)?;
        self.service().check_unreported(self.agent().only())
    }

    /// As [`synchronize_timeout`](Self::synchronize_timeout), but leaves the failures of streams for another
    /// call to report.
    #[inline]
    pub fn wait_idle(&self, timeout: Duration) -> Result<()> {
        self.vm().kfd().check()?;
        if !self.service().is_at_rest() {
            self.wait_until_over(&self.service().pending_fences(self.agent().only()), timeout)?;
        }
        self.agent().note(|| Observed::GlimpsesUsed);
        Ok(())
    }

    /// Gives the error of any of its streams that is known to have failed, and has not been dropped.
    pub fn check_streams(&self) -> Result<()> {
        self.vm().kfd().check()?;
        self.service().check_existing(self.agent().only())
    }

    /// How many more bytes of VRAM can be had beside one hardware queue, since other idle queues close when
    /// it runs short. The [pool](Self::vram_pool) may have more in hand.
    ///
    /// ```
    /// # let machine = doorbell_sim::Machine::new("gfx1100")?;
    /// # let device = doorbell::Context::builder().driver(machine.driver()).open()?.device(0)?;
    /// let before = device.available_memory()?;
    /// let buffer = device.alloc_dedicated::<u8>(64 << 20)?;
    /// assert!(device.available_memory()? <= before - buffer.len());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "hipMemGetInfo")]
    pub fn available_memory(&self) -> Result<usize> {
        Ok((self.vm().available_memory()? as usize).saturating_add_signed(self.state.queues.spare_vram()))
    }

    #[inline]
    pub(super) fn agent(&self) -> &Arc<Agent> {
        &self.state.agent
    }

    #[inline]
    pub(super) fn service(&self) -> &Arc<Service> {
        &self.state.service
    }

    #[inline]
    pub(super) fn pools(&self) -> &DevicePools {
        &self.state.resources.pools
    }

    /// Waits until the work before each fence has completed or failed.
    pub(super) fn wait_until_over(&self, fences: &[Fence], timeout: Duration) -> Result<()> {
        let deadline = self.context.now().saturating_add(timeout);
        fences.iter().for_each(Fence::flush);
        for fence in fences {
            let left = deadline.saturating_sub(self.context.now());
            self.service().wait_until_over(fence, left).map_err(|error| error.with_timeout(timeout))?;
        }
        self.service().collect();
        Ok(())
    }

    pub(super) fn check_same_context(&self, other: &Self) -> Result<()> {
        if !self.context.is_same(&other.context) {
            return Err(Error::Invalid("the buffer and the device are of different contexts".into()));
        }
        Ok(())
    }

    pub(super) fn allocate(&self, bytes: usize, kind: MemoryKind) -> Result<Mapping> {
        self.with_room(|| Mapping::allocate(self.agent(), bytes, kind))
    }

    /// Runs `allocate`, and while it finds no room, frees what it can and waits for what it cannot.
    pub(super) fn with_room<T>(&self, mut allocate: impl FnMut() -> Result<T>) -> Result<T> {
        match self.with_idle_memory(&mut allocate) {
            Err(Error::OutOfMemory(shortage)) => self.wait_for_room(&shortage, allocate),
            outcome => outcome,
        }
    }

    /// Runs `allocate`, and while it finds no room, frees the pools' idle blocks, idle queues' scratch, and
    /// then those queues.
    pub(super) fn with_idle_memory<T>(&self, mut allocate: impl FnMut() -> Result<T>) -> Result<T> {
        self.vm().kfd().check()?;
        self.service().collect();
        let mut outcome = allocate();
        if is_shortage(&outcome) && self.pools().trim() {
            outcome = allocate();
        }
        if is_shortage(&outcome) && self.state.queues.release_all_idle_scratch() == ScratchRelease::Released {
            outcome = allocate();
        }
        if is_shortage(&outcome) && self.state.queues.close_spare() {
            outcome = allocate();
        }
        outcome
    }

    #[cold]
    fn wait_for_room<T>(&self, shortage: &Shortage, mut allocate: impl FnMut() -> Result<T>) -> Result<T> {
        let unused_in_pool = shortage.pool.map_or(0, |pool| pool.reserved - pool.used);
        let deferred_bytes = || self.state.deferred_bytes.load(Relaxed);
        let could_suffice = |deferred: usize| {
            deferred > 0
                && shortage
                    .free
                    .is_none_or(|free| shortage.bytes <= deferred + unused_in_pool + free as usize)
        };
        let scratch_is_in_use = || self.state.queues.release_all_idle_scratch() == ScratchRelease::InUse;
        let waits_for_deferred = could_suffice(deferred_bytes());
        let patience = if waits_for_deferred { DEFERRED_PATIENCE } else { SCRATCH_PATIENCE };
        let has_hope = || if waits_for_deferred { deferred_bytes() > 0 } else { scratch_is_in_use() };

        self.service()
            .pending_fences(self.agent().only())
            .iter()
            .filter(|_| waits_for_deferred)
            .for_each(Fence::flush);
        let mut outcome = Err(Error::OutOfMemory(Box::new(shortage.clone())));
        let waited = self.service().wait_for_any(patience, || {
            let has_hope = has_hope();
            outcome = self.with_idle_memory(&mut allocate);
            !is_shortage(&outcome) || !has_hope
        });
        match waited {
            Ok(()) | Err(Error::Timeout(_)) => outcome,
            Err(error) => Err(error),
        }
    }
}

fn is_shortage<T>(outcome: &Result<T>) -> bool {
    matches!(outcome, Err(Error::OutOfMemory(_)))
}

/// Whether two handles are of the same device in the same context.
impl PartialEq for Device {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.state, &other.state)
    }
}

impl Eq for Device {}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Device").field("index", &self.index()).field("vm", self.vm()).finish_non_exhaustive()
    }
}
