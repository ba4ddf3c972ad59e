//! Compute and copy queues, and their doorbells.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use nix::libc;

use crate::chip::GFX942;
use crate::memory::Reservation;
use crate::process::lock;
use crate::{CuMask, Error, Event, Memory, MemoryKind, Result, SaveArea, SdmaEngine, Vm, store_fence, uapi};

/// A process's doorbells on one GPU. The kernel rounds this up to its page size.
const DOORBELL_BYTES: usize = 8192;
const EOP_BYTES: usize = 4096;
const NORMAL_PRIORITY: u8 = 7;
/// The highest priority that a queue can have.
pub const MAX_PRIORITY: u8 = 15;

/// The memory that a queue's user shares with the command processor.
#[derive(Debug)]
pub struct QueueBuffers {
    ring: Memory,
    indices: Memory,
    write_index: usize,
    read_index: usize,
    exception_payload: u64,
    exception_event: u32,
}

impl QueueBuffers {
    /// `ring` is a power of two in size, and `indices` one page with the 64-bit write and read indices
    /// at the given offsets. Both are executable GTT from the queue's own GPU.
    pub fn new(ring: Memory, indices: Memory, write_index: usize, read_index: usize) -> Self {
        Self { ring, indices, write_index, read_index, exception_payload: 0, exception_event: 0 }
    }

    /// Has the kernel OR the queue's exceptions into the `u64` at `payload`, and then raise `event`.
    pub fn report_exceptions(self, payload: u64, event: Option<&Event>) -> Self {
        Self { exception_payload: payload, exception_event: event.map_or(0, Event::id), ..self }
    }

    /// The part of a request that is the same for every type of queue.
    fn request(&self, vm: &Vm, priority: u8) -> Result<uapi::CreateQueue> {
        let Self { ring, indices, write_index, read_index, .. } = self;
        if !ring.size().is_power_of_two() || u32::try_from(ring.size()).is_err() {
            return Err(Error::Invalid("a ring's size must be a power of two below 4 GiB"));
        }
        let is_word = |offset: &usize| offset.is_multiple_of(size_of::<u64>()) && *offset < crate::PAGE_SIZE;
        if indices.size() != vm.kfd().page_size() || !is_word(write_index) || !is_word(read_index) {
            return Err(Error::Invalid(
                "a queue's indices must be aligned, in the first 4096 bytes of an allocation of one page",
            ));
        }
        Ok(uapi::CreateQueue {
            ring_base_address: ring.address(),
            write_pointer_address: indices.address() + *write_index as u64,
            read_pointer_address: indices.address() + *read_index as u64,
            ring_size: ring.size() as u32,
            gpu_id: vm.gpu().id,
            queue_percentage: 100,
            queue_priority: priority.into(),
            ..Default::default()
        })
    }
}

/// A queue in the hardware scheduler. It owns everything that the scheduler points to, and frees that
/// only once the kernel has let go of the queue.
///
/// Dropping it stops its waves where they are; it does not wait for them.
#[derive(Debug)]
pub struct Queue {
    vm: Vm,
    id: u32,
    doorbell: Doorbell,
    is_undersized: bool,
    schedule: Mutex<Schedule>,
    /// `None` once the queue has been destroyed.
    memory: Option<(QueueBuffers, Vec<Memory>)>,
}

/// What `UPDATE_QUEUE` replaces all at once.
#[derive(Clone, Copy, Debug)]
struct Schedule {
    priority: u8,
    percentage: u8,
    suspensions: u32,
    is_stopped: bool,
}

/// The register that tells the command processor about new packets.
#[derive(Clone, Copy, Debug)]
pub struct Doorbell(usize);

impl Doorbell {
    /// Its CPU address.
    pub fn address(self) -> u64 {
        self.0 as u64
    }

    /// Its number among the process's doorbells on this GPU, by which a wave knows its queue.
    pub fn id(self) -> usize {
        self.0 % DOORBELL_BYTES / size_of::<u64>()
    }

    /// Makes earlier stores visible to the GPU, and then rings. AQL queues take the index of the last
    /// packet written, and SDMA queues the count of bytes written.
    ///
    /// # Safety
    ///
    /// The queue is alive and belongs to this process, and every packet up to `value` is sound to run.
    #[inline]
    pub unsafe fn ring(self, value: u64) {
        store_fence();
        // SAFETY: the doorbell page is mapped for the life of the process, and the slot is aligned.
        unsafe { AtomicU64::from_ptr(self.0 as *mut u64) }.store(value, Ordering::Release);
    }
}

impl Queue {
    /// Creates an AQL queue, with a save area of the kernel's sizes and any end-of-pipe buffer that it needs.
    ///
    /// # Safety
    ///
    /// The ring holds only invalid packets, the index page is the `amd_queue_t` that firmware expects,
    /// and the exception payload and whatever that page points to outlive the queue.
    pub unsafe fn new(vm: &Vm, buffers: QueueBuffers) -> Result<Self> {
        let common = buffers.request(vm, NORMAL_PRIORITY)?;
        // ROCr gives none to gfx942, where every XCC would be handed the same one.
        let needs_eop = vm.gpu().target_version != GFX942;
        let eop = needs_eop.then(|| vm.allocate(EOP_BYTES, MemoryKind::VRAM.executable())).transpose()?;
        let create = |sizes: SaveArea| {
            // The kernel reads the first header through the CPU's mapping. Host memory is the second choice:
            // the kernel must zero all of it, and preemption then crosses the bus.
            let area =
                vm.allocate_near_gpu(sizes.total as usize, MemoryKind::VISIBLE_VRAM, MemoryKind::GTT)?;
            sizes.write_headers(&area, vm.gpu().xccs, buffers.exception_payload, buffers.exception_event)?;
            let request = uapi::CreateQueue {
                queue_type: uapi::QUEUE_COMPUTE_AQL,
                eop_buffer_address: eop.as_ref().map_or(0, Memory::address),
                eop_buffer_size: if needs_eop { EOP_BYTES as u64 } else { 0 },
                ctx_save_restore_address: area.address(),
                ctx_save_restore_size: sizes.per_xcc as u32,
                ctl_stack_size: sizes.control_stack as u32,
                ..common
            };
            // SAFETY: the queue owns each of these buffers, and the caller vouches for their contents.
            unsafe { vm.kfd().ioctl(request) }.map(|reply| (reply, sizes, area))
        };
        let (reply, save_area, area) = match (create(SaveArea::of(vm.gpu())), SaveArea::undersized(vm.gpu()))
        {
            (Err(error), Some(smaller)) if error.is(libc::EINVAL) => create(smaller)?,
            (created, _) => created?,
        };
        Self::adopt(
            vm,
            &reply,
            buffers,
            eop.into_iter().chain([area]).collect(),
            save_area != SaveArea::of(vm.gpu()),
        )
    }

    /// Creates an SDMA queue on [the engine for downloads](Vm::download_engine), or failing that on any.
    ///
    /// # Safety
    ///
    /// As for [`sdma_on`](Self::sdma_on).
    pub unsafe fn sdma(vm: &Vm, buffers: QueueBuffers) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { Self::sdma_on(vm, buffers, vm.download_engine().unwrap_or(SdmaEngine::Any)) }
    }

    /// Creates an SDMA queue. All processes share a few on each engine, and `ENOMEM` means that none is left.
    ///
    /// # Safety
    ///
    /// Both indices are 0.
    pub unsafe fn sdma_on(vm: &Vm, buffers: QueueBuffers, engine: SdmaEngine) -> Result<Self> {
        // The priority of every SDMA queue of ROCr, beside which a lower one might starve.
        let common = buffers.request(vm, MAX_PRIORITY)?;
        let (queue_type, sdma_engine_id) = match engine {
            SdmaEngine::Any => (uapi::QUEUE_SDMA, 0),
            SdmaEngine::Xgmi => (uapi::QUEUE_SDMA_XGMI, 0),
            SdmaEngine::Numbered(id) => (uapi::QUEUE_SDMA_BY_ENGINE, id),
        };
        let request = uapi::CreateQueue { queue_type, sdma_engine_id, ..common };
        // SAFETY: the queue owns its buffers, and is empty by the caller's promise.
        let reply = unsafe { vm.kfd().ioctl(request) }?;
        Self::adopt(vm, &reply, buffers, Vec::new(), false)
    }

    fn adopt(
        vm: &Vm,
        reply: &uapi::CreateQueue,
        buffers: QueueBuffers,
        others: Vec<Memory>,
        is_undersized: bool,
    ) -> Result<Self> {
        let priority = reply.queue_priority as u8;
        let mut queue = Self {
            vm: vm.clone(),
            id: reply.queue_id,
            doorbell: Doorbell(0),
            is_undersized,
            schedule: Mutex::new(Schedule { priority, percentage: 100, suspensions: 0, is_stopped: false }),
            memory: Some((buffers, others)),
        };
        queue.doorbell = map_doorbell(vm, reply.doorbell_offset)?;
        Ok(queue)
    }

    /// The driver's id for it.
    pub fn id(&self) -> u32 {
        self.id
    }

    /// Its doorbell.
    pub fn doorbell(&self) -> Doorbell {
        self.doorbell
    }

    /// How much VRAM it holds, which is nearly all its save area.
    pub fn vram_bytes(&self) -> usize {
        let buffers = self.memory.iter().flat_map(|(_, others)| others);
        buffers.filter(|memory| memory.is_vram()).map(Memory::size).sum()
    }

    /// Whether the kernel insisted on a save area too small for the chip, as some do on gfx1151.
    /// Preempting a kernel that uses many registers can then corrupt it; a newer kernel cures that.
    pub fn save_area_is_undersized(&self) -> bool {
        self.is_undersized
    }

    /// Takes the queue off the hardware, saving its waves. Nothing of it runs once this returns.
    pub fn suspend(&self) -> Result<()> {
        self.update(|schedule| schedule.suspensions += 1)
    }

    /// Undoes one [`suspend`](Self::suspend). After the last, the queue is put back, and firmware reads
    /// its `amd_queue_t` afresh.
    pub fn resume(&self) -> Result<()> {
        self.update(|schedule| schedule.suspensions = schedule.suspensions.saturating_sub(1))
    }

    /// Takes the queue off the hardware for good. Nothing puts it back, so its owner may then release
    /// whatever its packets name.
    pub fn stop(&self) -> Result<()> {
        self.update(|schedule| schedule.is_stopped = true)
    }

    /// Sets its priority, from 0 to 15. A new compute queue has 7. The hardware knows three classes:
    /// below 7, from 7 to 10, and above.
    pub fn set_priority(&self, priority: u8) -> Result<()> {
        if priority > MAX_PRIORITY {
            return Err(Error::Invalid("a queue's priority is from 0 to 15"));
        }
        self.update(|schedule| schedule.priority = priority)
    }

    /// Sets its percentage, from 1 to 100. Linux passes it on, but so far tells only 0 from the rest.
    pub fn set_percentage(&self, percentage: u8) -> Result<()> {
        if !(1..=100).contains(&percentage) {
            return Err(Error::Invalid("a queue's percentage is from 1 to 100; to stop a queue, pause it"));
        }
        self.update(|schedule| schedule.percentage = percentage)
    }

    /// Confines its workgroups to some compute units. A mask that would hang it is refused.
    pub fn set_cu_mask(&self, mask: &CuMask) -> Result<()> {
        mask.check(&self.vm)?;
        let (num_cu_mask, cu_mask_ptr) = (mask.words.len() as u32 * u32::BITS, mask.words.as_ptr() as u64);
        // SAFETY: the mask has that many bits, and outlives the call.
        unsafe { self.vm.kfd().ioctl(uapi::SetCuMask { queue_id: self.id, num_cu_mask, cu_mask_ptr }) }
            .map(drop)
    }

    /// Takes or gives back the GPU's global wave sync, which marks a queue as cooperative. One queue
    /// per process and GPU can hold it.
    pub fn hold_gws(&self, hold: bool) -> Result<()> {
        let request = uapi::AllocQueueGws { queue_id: self.id, num_gws: hold.into(), ..Default::default() };
        // SAFETY: the argument holds no address.
        unsafe { self.vm.kfd().ioctl(request) }.map(drop)
    }

    /// Destroys it, as dropping it would. After an error the GPU may still be running it, so whatever its
    /// packets and its `amd_queue_t` name must never be freed.
    pub fn destroy(mut self) -> Result<()> {
        self.release()
    }

    fn release(&mut self) -> Result<()> {
        let Some(memory) = self.memory.take() else { return Ok(()) };
        // SAFETY: the argument holds no address.
        match unsafe { self.vm.kfd().ioctl(uapi::DestroyQueue { queue_id: self.id, pad: 0 }) } {
            // ETIME: the waves would not stop, so the kernel removed the queue and is resetting the GPU.
            Err(error) if error != Error::Forked && !error.is(libc::ETIME) => {
                std::mem::forget(memory);
                Err(error)
            }
            _ => Ok(()),
        }
    }

    fn update(&self, change: impl FnOnce(&mut Schedule)) -> Result<()> {
        self.vm.kfd().check_fork()?;
        let mut current = lock(&self.schedule);
        let (buffers, _) = self.memory.as_ref().expect("destroying a queue consumes it");
        let (ring, mut schedule) = (&buffers.ring, *current);
        change(&mut schedule);
        let is_running = schedule.suspensions == 0 && !schedule.is_stopped;
        let request = uapi::UpdateQueue {
            ring_base_address: ring.address(),
            queue_id: self.id,
            ring_size: ring.size() as u32,
            queue_percentage: if is_running { schedule.percentage.into() } else { 0 },
            queue_priority: schedule.priority.into(),
        };
        // SAFETY: the ring is the one that the queue already has.
        unsafe { self.vm.kfd().ioctl(request) }.map(|_| *current = schedule)
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        _ = self.release();
    }
}

/// Finds a queue's slot in the GPU's doorbell page, which is mapped once for all queues.
fn map_doorbell(vm: &Vm, offset: u64) -> Result<Doorbell> {
    let len = DOORBELL_BYTES.next_multiple_of(vm.kfd().page_size());
    let slot = offset % len as u64;
    let mut page = lock(&vm.space.doorbell_page);
    let base = match *page {
        Some(base) => base,
        None => {
            let reservation = Reservation::new(vm.kfd(), len, len)?;
            reservation.map_file(len, vm.kfd().process.fd, offset - slot)?;
            *page.insert(reservation.make_permanent())
        }
    };
    Ok(Doorbell(base + slot as usize))
}
