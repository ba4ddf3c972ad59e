//! The machine that the environment describes.

use std::env;
use std::fs::File;
use std::io::Write;
use std::sync::{Mutex, Once};

use doorbell_sim::{Builder, Machine};

use crate::boundary::notice;

type Switch = fn(Builder) -> Builder;

/// The variables that are 0 or 1.
const SWITCHES: [(&str, Switch); 5] = [
    ("DOORBELL_SIM_CACHES", Builder::caches),
    ("DOORBELL_SIM_SANITIZE", sanitizing),
    ("DOORBELL_SIM_SMALL_BAR", Builder::small_bar),
    ("DOORBELL_SIM_NO_ATOMICS", Builder::no_pcie_atomics),
    ("DOORBELL_SIM_NO_SHADERS", Builder::without_shaders),
];

pub(crate) fn machine() -> Result<Machine, String> {
    let chips = setting("DOORBELL_SIM_CHIP", "", |text| Some(text.to_owned()))?;
    let chips = chips.ok_or("DOORBELL_SIM_CHIP must name a chip, such as gfx1100 or gfx942x2")?;
    let mut builder = reporting(Machine::builder(&chips));

    if let Some(linux) = setting("DOORBELL_SIM_LINUX", "6.1, 6.12 or newest", |text| text.parse().ok())? {
        builder = builder.linux(linux);
    }
    if let Some(seed) = setting("DOORBELL_SIM_CHAOS", "a seed from 0 to 2^64 - 1", |text| text.parse().ok())?
    {
        builder = builder.chaos(seed);
    }
    if let Some(kernel) = setting("DOORBELL_SIM_SKIP", "", |text| Some(text.to_owned()))? {
        builder = builder.skip_kernel(kernel);
    }
    let list = |text: &str| text.split(';').map(|one| one.parse().ok()).collect::<Option<Vec<_>>>();
    let suppressions = setting("DOORBELL_SIM_SUPPRESS", "like global-race:my_kernel;lds-race:*", list)?;
    builder = suppressions.into_iter().flatten().fold(builder, Builder::suppress);
    for (name, apply) in SWITCHES {
        if setting(name, "0 or 1", |text| matches!(text, "0" | "1").then(|| text == "1"))? == Some(true) {
            builder = apply(builder);
        }
    }
    if let Some(path) = env::var_os("DOORBELL_SIM_TRACE").filter(|path| !path.is_empty()) {
        // Child processes share the file, so each line is appended in one piece.
        let file = File::options().create(true).append(true).open(&path);
        let file = file.map_err(|error| format!("cannot write the trace to {}: {error}", path.display()))?;
        let failed = Once::new();
        builder = builder.on_trace(move |record| {
            if let Err(error) = (&file).write_all(format!("{record}\n").as_bytes()) {
                failed.call_once(|| notice(format_args!("the trace is incomplete: {error}")));
            }
        });
    }
    builder.build().map_err(|error| error.to_string())
}

/// Has findings printed as they happen, because the program may abort soon after.
fn sanitizing(builder: Builder) -> Builder {
    crate::sanitizer::judge_at_exit();
    builder.sanitize().on_finding(|finding| notice(finding))
}

/// Has violations and faults printed as they happen, because AMD's stack aborts soon after a fault.
fn reporting(builder: Builder) -> Builder {
    // A fault that breaks a rule comes right after its violation, in the same words.
    static LAST_VIOLATION: Mutex<String> = Mutex::new(String::new());
    builder
        .on_violation(|violation| {
            notice(violation);
            if let Ok(mut last) = LAST_VIOLATION.try_lock() {
                last.clone_from(&violation.text);
            }
        })
        .on_fault(|fault| {
            let has_line = fault.location.as_ref().is_some_and(|location| location.line.is_some());
            if has_line || !LAST_VIOLATION.try_lock().is_ok_and(|last| *last == fault.message) {
                notice(fault);
            }
        })
}

/// Reads a variable. One that is empty counts as unset.
fn setting<T>(
    name: &str,
    expected: &str,
    parse: impl FnOnce(&str) -> Option<T>,
) -> Result<Option<T>, String> {
    match env::var_os(name).unwrap_or_default().to_string_lossy().trim() {
        "" => Ok(None),
        text => parse(text).map(Some).ok_or_else(|| format!("{name} must be {expected}, not {text:?}")),
    }
}
