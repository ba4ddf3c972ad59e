//! The sanitizer's two ends in a program: hearing from its runtime, and changing its exit status.

use std::sync::Once;

use doorbell_sim::sanitizer::Finding;
use nix::libc;

use crate::boundary::{notice, serve};
use crate::process::Process;

/// What `doorbell run` gives for a kernel's mistake.
const EXIT_STATUS: i32 = 3;

/// Through this, doorbell's runtime announces its buffers and its code, and asks for a trap's line.
#[unsafe(no_mangle)]
unsafe extern "C" fn doorbell_observe(
    request: u32,
    address: u64,
    len: usize,
    data: *mut libc::c_void,
) -> usize {
    let answer = serve(|| {
        let driver = Process::get()?.machine.driver();
        // SAFETY: this is the call that `relay` expects.
        Ok(unsafe { kfd_driver::relay(&*driver, request, address, len, data) })
    });
    answer.unwrap_or(0)
}

/// Has the process end with a summary and a failure, if the sanitizer finds anything.
pub(crate) fn judge_at_exit() {
    static HANDLER: Once = Once::new();
    // SAFETY: the handler is in this library, which is never unloaded.
    HANDLER.call_once(|| _ = unsafe { libc::atexit(summarise) });
}

/// A forked child inherits this handler, but not the machine.
extern "C" fn summarise() {
    let findings = Process::existing().map(|process| process.machine.findings()).unwrap_or_default();
    if findings.is_empty() {
        return;
    }
    for Finding { kind, location, count, .. } in findings {
        notice(format_args!("in all, {count} x {kind} {location}"));
    }
    // SAFETY: glibc lets a handler call `exit`, and then runs the remaining ones and flushes its streams.
    unsafe { libc::exit(EXIT_STATUS) }
}
