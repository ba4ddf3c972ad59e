//! Run AMD GPU kernels with nothing but the Linux driver.
//!
//! ```
//! use doorbell::{Context, Launch};
//!
//! # let machine = doorbell_sim::Machine::new("gfx1100")?;
//! # let context = Context::builder().driver(machine.driver()).open()?;
//! # /*
//! let context = Context::open()?;
//! # */
//! let device = context.device(0)?;
//! let saxpy = device.load(&std::fs::read("examples/kernels/saxpy.hipfb")?)?.kernel("saxpy")?;
//! let stream = device.stream()?;
//!
//! let x = stream.upload(&[1.0f32; 1000])?;
//! let y = stream.upload(&[2.0f32; 1000])?;
//! // SAFETY: the kernel touches the first 1000 elements of `x` and `y`.
//! unsafe { stream.launch(&saxpy, Launch::new(4, 256), (3.0f32, &x, &y, 1000u32)) }?;
//! assert_eq!(stream.download(&y)?, [5.0; 1000]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Running code is `unsafe`, because a kernel can write to anything that is mapped. All else is safe.
//! Any handle can be dropped at any time: its memory is released once the work that used it has finished.
//!
//! To find a call by its name in HIP, search these docs for that name, such as `hipMemcpyAsync`. In the examples,
//! `saxpy` is the kernel above, which computes `y += a * x`.

// The layers, lowest first. Each imports only those before it.
mod sync;

mod error;

mod foreign;

mod agent;

mod timeline;

mod memory;

mod code;

mod hostcall;

mod trace;

mod command;

mod queue;

mod stream;

mod ipc;

mod api;

pub mod sched;

pub use api::{
    Arguments, AsArg, Attributes, Buffer, Command, Context, ContextBuilder, Device, DoorbellHold, Event,
    EventSlot, Graph, GridPart, HostBuffer, Kernel, MemoryRequirements, MipmappedArray, Module, Node,
    OwnedPool, Pool, Sequence, Slice, Stream, StreamBuilder, Trigger, launch_multi_device,
};
pub use api::{
    ArraySlice, PhysicalMemory, Semaphore, SharedEvent, SubBuffer, Surface, Texture, VirtualRange,
};
pub use code::{Arg, Occupancy, Plain};
pub use command::{Condition, CopyEngine, Extent, Launch, Window, Word};
pub use error::{Assertion, Error, PoolStats, Refusal, Result, Shortage, Trap};
pub use half::{bf16, f16};
pub use hostcall::Output;
pub use hsa_lite::{self, Scope, WaitPolicy, kfd};
pub use ipc::{Burst, IpcHandle, Program};
pub use kfd::{CuMap, CuMask};
pub use memory::{Allocation, Grain, Protection, Reuse};
pub use queue::Restraint;
pub use trace::{HostCall, Recording, Span, SpanKind, Trace};
pub use {doorbell_elf as elf, doorbell_mip as mip};

/// The `zerocopy` crate, with derives that work in a crate that does not depend on it.
pub mod zerocopy {
    pub use ::zerocopy::*;
    pub use doorbell_derive::{
        FromBytes, FromZeros, Immutable, IntoBytes, KnownLayout, TryFromBytes, Unaligned,
    };
    #[doc(hidden)]
    pub use {::zerocopy as original, doorbell_derive::discard};
}
