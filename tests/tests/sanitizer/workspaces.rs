//! Garbage that one kernel stores in VRAM, and that a later one may drop.

use std::sync::mpsc::channel;

use doorbell::{Buffer, CopyEngine, Launch, Slice};
use doorbell_sim::sanitizer::FindingKind;
use doorbell_tests::{Rig, small};

use crate::support::{assert_in, each_sanitized, only_finding};

const ROWS: u32 = 20;

/// Stores 64 words, of which all but the first `ROWS` come from LDS that nothing wrote.
fn spill<'a>(rig: &Rig, to: impl Into<Slice<'a, u32>>) {
    rig.launch(&rig.kernel("unwritten", "partial_tile"), Launch::new(1, 64), (to.into(), ROWS));
}

fn workspace(rig: &Rig) -> Buffer<u32> {
    let workspace = rig.device.alloc(64).unwrap();
    spill(rig, &workspace);
    workspace
}

/// `threads` words of the workspace are read, and `kept` are used.
fn fix_up(rig: &Rig, workspace: &Buffer<u32>, threads: u32, kept: u32) -> Buffer<u32> {
    let out = rig.words(64);
    rig.launch(&rig.kernel("unwritten", "fix_up"), Launch::new(1, threads), (&out, workspace, kept));
    rig.stream.synchronize().unwrap();
    out
}

#[track_caller]
fn assert_blames_the_first_read(rig: &Rig) {
    let finding = only_finding(rig);
    assert_eq!((finding.kind, finding.count), (FindingKind::LdsUninitialised, u64::from(64 - ROWS)));
    assert_eq!(finding.kernel.as_deref(), Some("partial_tile"));
    assert_in(&finding.location, "kernels/unwritten.hip", "partial_tile");
}

#[test]
fn a_later_kernel_may_drop_it_or_leave_it_unread() {
    each_sanitized(|rig| {
        for threads in [64, ROWS] {
            let out = fix_up(rig, &workspace(rig), threads, ROWS);
            assert!(rig.read(&out).into_iter().zip(0..ROWS).all(|(result, row)| result == 3 * row + 1));
            assert_eq!(rig.findings(), []);
        }
    });
}

#[test]
fn it_counts_if_no_kernel_reads_its_buffer() {
    each_sanitized(|rig| {
        let _unread = workspace(rig);
        fix_up(rig, &rig.words(64), 64, 64);
        assert_blames_the_first_read(rig);
    });
}

#[test]
fn it_counts_if_a_later_kernel_passes_it_on() {
    each_sanitized(|rig| {
        fix_up(rig, &workspace(rig), 64, ROWS + 1);
        assert_blames_the_first_read(rig);
    });
}

#[test]
fn it_counts_if_a_later_kernel_branches_on_it_or_it_cannot_be_followed() {
    for user in ["branch_on", "swizzled"] {
        each_sanitized(|rig| {
            rig.launch(&rig.kernel("unwritten", user), Launch::new(1, 64), (&rig.words(64), &workspace(rig)));
            assert_blames_the_first_read(rig);
        });
    }
}

#[test]
fn it_counts_if_it_is_copied_even_after_a_kernel_has_dropped_it() {
    let copies: [fn(&Rig, Slice<'_, u32>); 3] = [
        |rig, from| _ = rig.stream.download(from).unwrap(),
        |rig, from| rig.stream.copy(&rig.words(from.len() as u32), from).unwrap(),
        |rig, from| {
            let copier = rig.device.stream_builder().copy_engine(CopyEngine::Sdma).build().unwrap();
            copier.copy(&rig.device.alloc(from.len()).unwrap(), from).unwrap();
        },
    ];
    for copy in copies {
        let rig = Rig::new(small("gfx1100").sanitize());
        let workspace = workspace(&rig);
        fix_up(&rig, &workspace, 64, ROWS);
        copy(&rig, workspace.slice(16..ROWS as usize).unwrap());
        rig.device.synchronize().unwrap();
        assert_eq!(rig.findings(), []);
        copy(&rig, workspace.slice(17..=ROWS as usize).unwrap());
        assert_blames_the_first_read(&rig);
    }
}

#[test]
fn writing_over_it_clears_it() {
    each_sanitized(|rig| {
        let workspace = workspace(rig);
        fix_up(rig, &workspace, 64, ROWS);
        rig.stream.fill(workspace.slice(ROWS as usize..).unwrap(), 5).unwrap();
        assert_eq!(rig.read(&fix_up(rig, &workspace, 64, 64))[63], 6);
        assert_eq!(rig.findings(), []);
    });
}

#[test]
fn in_host_memory_it_counts_whatever_comes_after() {
    each_sanitized(|rig| {
        let (mut workspace, out) = (rig.device.alloc_host::<u32>(64).unwrap(), rig.words(64));
        spill(rig, &mut workspace);
        rig.launch(&rig.kernel("unwritten", "fix_up"), Launch::new(1, 64), (&out, &workspace, ROWS));
        assert_blames_the_first_read(rig);
    });
}

#[test]
fn a_listener_hears_of_unread_garbage_by_the_machines_end() {
    let (sender, kinds) = channel();
    let builder = small("gfx1100").sanitize().on_finding(move |finding| _ = sender.send(finding.kind));
    let machine = builder.build().unwrap();
    let device = doorbell::Context::builder().driver(machine.driver()).open().unwrap().device(0).unwrap();
    let kernel = device.load(&doorbell_tests::bundle("unwritten")).unwrap().kernel("partial_tile").unwrap();
    let (stream, workspace) = (device.stream().unwrap(), device.alloc::<u32>(64).unwrap());
    // SAFETY: the kernel writes 64 words.
    unsafe { stream.launch(&kernel, Launch::new(1, 64), (&workspace, ROWS)) }.unwrap();
    stream.synchronize().unwrap();
    drop((workspace, kernel, stream, device, machine));
    assert_eq!(Vec::from_iter(kinds.try_iter()), [FindingKind::LdsUninitialised]);
}
