//! An [`Observer`] and a [`Debugger`] in another library of the process, behind its C function `doorbell_observe`.

use std::ffi::c_void;
use std::sync::LazyLock;

use nix::libc;

use crate::{Debugger, Driver, Observed, Observer};

// The requests. A number never changes its meaning, and the missing ones are retired.
const HAS_OBSERVER: u32 = 7;
const GUARD_BYTES: u32 = 8;
const QUARANTINE_BYTES: u32 = 9;
/// The data is the file.
const LOADED: u32 = 11;
/// The data takes a file's name and a zero byte. The answer is the line, or 0.
const LOCATE: u32 = 12;
/// The data is an [`Observed`].
const NOTE: u32 = 13;

const MAX_PATH_BYTES: usize = 4096;

type Entry = unsafe extern "C" fn(request: u32, address: u64, len: usize, data: *mut c_void) -> usize;

pub(crate) struct Preloaded {
    entry: Entry,
    pub(crate) has_observer: bool,
}

impl Preloaded {
    /// Looking for it costs one `dlsym` in a process's life.
    #[inline]
    pub(crate) fn find() -> Option<&'static Self> {
        static FOUND: LazyLock<Option<Preloaded>> = LazyLock::new(|| {
            // SAFETY: the name is a C string, and whoever defines it gives it this type. Null becomes `None`.
            let entry = unsafe {
                let symbol = libc::dlsym(libc::RTLD_DEFAULT, c"doorbell_observe".as_ptr());
                std::mem::transmute::<*mut c_void, Option<Entry>>(symbol)
            };
            let found = Preloaded { entry: entry?, has_observer: false };
            Some(Preloaded { has_observer: found.ask(HAS_OBSERVER) != 0, ..found })
        });
        FOUND.as_ref()
    }

    fn ask(&self, request: u32) -> usize {
        // SAFETY: it is called only with requests that have no data.
        unsafe { (self.entry)(request, 0, 0, std::ptr::null_mut()) }
    }
}

impl Observer for Preloaded {
    fn guard_bytes(&self) -> usize {
        self.ask(GUARD_BYTES)
    }

    fn quarantine_bytes(&self) -> usize {
        self.ask(QUARANTINE_BYTES)
    }

    fn note(&self, mut event: Observed) {
        // SAFETY: the data is what the request says.
        unsafe { (self.entry)(NOTE, 0, size_of::<Observed>(), (&raw mut event).cast()) };
    }
}

impl Debugger for Preloaded {
    fn loaded(&self, address: u64, file: &[u8]) {
        // SAFETY: the data is this long, and this request only reads it.
        unsafe { (self.entry)(LOADED, address, file.len(), file.as_ptr().cast_mut().cast()) };
    }

    fn locate(&self, pc: u64) -> Option<(String, u32)> {
        let mut name = vec![0u8; MAX_PATH_BYTES];
        // SAFETY: the data is this long, and may be written.
        let line = unsafe { (self.entry)(LOCATE, pc, name.len(), name.as_mut_ptr().cast()) };
        name.truncate(name.iter().position(|&byte| byte == 0).filter(|&len| len > 0)?);
        Some((String::from_utf8(name).ok()?, line as u32))
    }
}

/// Answers a call of `doorbell_observe`, which a preloaded library defines with the last four parameters
/// to offer [`linux`](crate::linux) the observer and the debugger of another driver.
///
/// # Safety
///
/// The arguments are those of such a call.
pub unsafe fn relay(to: &dyn Driver, request: u32, address: u64, len: usize, data: *mut c_void) -> usize {
    match (request, to.observer(), to.debugger()) {
        (HAS_OBSERVER, Some(_), _) => return 1,
        (GUARD_BYTES, Some(observer), _) => return observer.guard_bytes(),
        (QUARANTINE_BYTES, Some(observer), _) => return observer.quarantine_bytes(),
        // SAFETY: this request comes with an `Observed`.
        (NOTE, Some(observer), _) => observer.note(unsafe { data.cast::<Observed>().read() }),
        (LOADED, _, Some(debugger)) => {
            // SAFETY: this request comes with `len` bytes of data.
            debugger.loaded(address, unsafe { std::slice::from_raw_parts(data.cast(), len) });
        }
        (LOCATE, _, Some(debugger)) => {
            if let Some((name, line)) = debugger.locate(address).filter(|(name, _)| name.len() < len) {
                // SAFETY: this request comes with `len` zeroed bytes to write, and the name is shorter.
                unsafe { data.cast::<u8>().copy_from(name.as_ptr(), name.len()) };
                return line as usize;
            }
        }
        _ => {}
    }
    0
}
