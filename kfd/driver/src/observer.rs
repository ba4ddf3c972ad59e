//! The hooks through which tools learn what a runtime does with its memory and its code.

/// A memory checker's view of what a runtime does with the memory that it has from the driver.
pub trait Observer: Sync {
    /// How many unused bytes it would like on each side of a buffer, so that an overrun misses the next.
    fn guard_bytes(&self) -> usize;

    /// How many bytes of released buffers it would like kept out of use, so that a stale pointer
    /// misses newer ones.
    fn quarantine_bytes(&self) -> usize;

    /// Hears of something that the calling thread is doing.
    fn note(&self, event: Observed);
}

/// What a runtime tells an [`Observer`]. Addresses are the GPU's.
// It passes between libraries as it is, so any change to it needs a new request in `preloaded`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C, u32)]
#[allow(missing_docs, reason = "each variant says what its fields are")]
pub enum Observed {
    /// Of this allocation, kernels may touch only the buffers that are announced, until it is freed.
    Partitioned { address: u64, len: usize },
    /// These bytes of a partitioned allocation are now a buffer.
    Allocated { address: u64, len: usize },
    /// These bytes of a new buffer have no particular contents, and the observer may overwrite them.
    Uninitialised { address: u64, len: usize },
    /// The program has let go of the buffer that starts here. Work from before may still be using it.
    Dropped { address: u64 },
    /// The buffer that starts here was dropped, and the work from before that has finished.
    Released { address: u64 },
    /// The host reads these bytes, or writes them.
    HostAccess { address: u64, len: usize, is_write: bool },
    /// From now on the host may use the buffer that starts here without saying so.
    Exposed { address: u64 },
    /// A launch of the kernel with this descriptor has a pointer argument that is good for `len` bytes, or for
    /// all of its buffer if that is `usize::MAX`. A recorded launch may run any number of times.
    Passed { kernel: u64, address: u64, len: usize, is_recorded: bool },
    /// There is a new signal here, and every load and store of it by the host will be announced.
    SignalCreated { address: u64 },
    /// The host has loaded that signal's value.
    SignalLoaded { address: u64 },
    /// The same, but only to tidy up. Nothing that the program does depends on it yet.
    SignalGlimpsed { address: u64 },
    /// From now on a load of the signal at `into` also stands for what this one has shown.
    SignalFolded { address: u64, into: u64 },
    /// The host takes all the work whose end it has glimpsed to be over.
    GlimpsesUsed,
    /// The host is about to store that signal's value.
    SignalStored { address: u64 },
}

/// A tool that reads the line tables of code objects. They are only in the files, which no GPU sees.
pub trait Debugger: Sync {
    /// This code object has been loaded at `address`.
    fn loaded(&self, address: u64, file: &[u8]);

    /// The source file and line of the instruction at `pc`.
    fn locate(&self, pc: u64) -> Option<(String, u32)>;
}
