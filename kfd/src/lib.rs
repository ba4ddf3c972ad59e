//! Owning handles for Linux's AMD compute driver, `/dev/kfd`.
//!
//! [`Topology`] lists GPUs without opening the driver. [`Kfd`] is the process's one driver context,
//! and [`Vm`] its address space on one GPU. [`Memory`], [`Event`] and [`Queue`] release what they
//! own when dropped. In a forked child every inherited handle reports [`Error::Forked`], and dropping
//! it does nothing.
//!
//! No safe call here makes a GPU touch memory. That takes a queue, whose creation and doorbell are
//! `unsafe`: whoever rings answers for keeping alive all that the packets name.
//!
//! ```no_run
//! use kfd::{Kfd, MemoryKind, Topology};
//!
//! let driver = kfd::driver::linux();
//! let topology = Topology::read(&*driver)?;
//! let vm = Kfd::open(driver)?.acquire(&topology.gpus()[0])?;
//! let memory = vm.allocate(1 << 20, MemoryKind::VRAM)?;
//! println!("1 MiB of VRAM at {:#x}", memory.address());
//! # Ok::<(), kfd::Error>(())
//! ```

mod chip;
mod clock;
mod cu_mask;
mod drm;
mod error;
mod event;
mod fault;
mod fork;
mod memory;
mod process;
mod queue;
mod save_area;
mod sdma_engine;
mod topology;
mod uapi;
mod vm;
mod wait;

pub use chip::{Chip, Generation};
pub use clock::ClockSample;
pub use cu_mask::{ComputeUnit, CuMap, CuMask, MaskProblem};
pub use drm::Details;
pub use error::{Errno, Error, Result};
pub use event::Event;
pub use fault::{Fault, FaultCause};
pub use kfd_driver as driver;
pub use kfd_driver::store_fence;
pub use memory::{
    AddressRange, Allocation, Location, Mapping, Memory, MemoryKind, RangeAccess, RangeFlags, SharedRange,
};
pub use process::Kfd;
pub use queue::{Doorbell, MAX_PRIORITY, Queue, QueueBuffers};
pub use save_area::SaveArea;
pub use sdma_engine::SdmaEngine;
pub use topology::{Gpu, Link, MaskStop, Node, Properties, Topology, Unusable};
pub use vm::{Apertures, Vm};

/// The size of a GPU page. Allocations are whole pages of the [kernel's](Kfd::page_size), which may be larger.
pub const PAGE_SIZE: usize = 4096;
