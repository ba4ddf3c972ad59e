//! The sanitizer, on kernels with one mistake each and on their repaired twins.

mod buffers;
mod images;
mod races;
mod support;
mod traps;
mod unwritten;
mod workspaces;

use doorbell::Launch;
use doorbell_sim::Access;
use doorbell_sim::sanitizer::{Finding, FindingKind, Location};
use doorbell_tests::{CHIPS, Rig, small};
use support::{assert_in, each_sanitized, line};

const KERNELS: &str = "kernels/faulty.hip";

#[track_caller]
fn assert_at(location: &Location, comment: &str) {
    assert_in(location, KERNELS, comment);
}

/// Runs a faulty kernel with a buffer of `words`, and returns the findings.
fn findings(rig: &Rig, kernel: &str, launch: Launch, words: u32) -> Vec<Finding> {
    let out = rig.words(words);
    rig.launch(&rig.kernel("faulty", kernel), launch, (&out,));
    rig.stream.synchronize().unwrap();
    rig.findings()
}

/// Runs a repaired kernel, which must leave no finding, and returns its output.
fn repaired(kernel: &str, launch: Launch, expected: &[u32]) {
    each_sanitized(|rig| {
        let out = rig.words(expected.len() as u32);
        rig.launch(&rig.kernel("faulty-repaired", kernel), launch, (&out,));
        assert_eq!(rig.read(&out), expected);
        assert_eq!(rig.findings(), []);
    });
}

fn thrice_each_lane() -> Vec<u32> {
    (0..64).map(|lane| 3 * lane).collect()
}

fn lds_overflow(kernel: &str, function: &str, dynamic: bool) {
    let launch = |bytes| Launch::new(1, 64).lds(if dynamic { bytes } else { 0 });
    let lane = if dynamic { 8 } else { 32 };
    each_sanitized(|rig| {
        // The buffer is too small as well, but the LDS write comes first.
        let found = findings(rig, kernel, launch(32), 33);
        let first = &found[0];
        assert_eq!(
            (first.kind, first.access, first.size),
            (FindingKind::LdsOutOfBounds, Some(Access::Write), Some(4))
        );
        assert_eq!((first.gpu, first.kernel.as_deref()), (0, Some(kernel)));
        assert_eq!((first.workgroup, first.work_item), ([0; 3], [lane, 0, 0]));
        assert_eq!((first.offset, first.bound), (Some(4 * i64::from(lane)), Some(4 * u64::from(lane))));
        assert!(first.location.function.as_ref().unwrap().contains(function), "{first}");
        assert_at(&first.location, kernel);
        let overrun = found.iter().find(|finding| finding.kind == FindingKind::GlobalOutOfBounds).unwrap();
        assert_eq!((overrun.work_item[0], overrun.offset), (33, Some(132)));
    });
    repaired(kernel, launch(256), &thrice_each_lane());
}

#[test]
fn static_lds_overflows_in_the_kernel() {
    lds_overflow("static_direct", "static_direct", false);
}

#[test]
fn static_lds_overflows_in_a_callee() {
    lds_overflow("static_indirect", "own_array", false);
}

#[test]
fn static_lds_overflows_through_a_parameter() {
    lds_overflow("function_parameters", "fill", false);
}

#[test]
fn dynamic_lds_overflows_in_the_kernel() {
    lds_overflow("dynamic_direct", "dynamic_direct", true);
}

#[test]
fn dynamic_lds_overflows_in_a_callee() {
    lds_overflow("dynamic_indirect", "use_dynamic", true);
}

fn heap_error(kernel: &str, kind: FindingKind, offset: i64, check: impl Fn(&Finding)) {
    each_sanitized(|rig| {
        let found = findings(rig, kernel, Launch::new(1, 64), 64);
        let [only] = &found[..] else { panic!("{found:#?}") };
        assert_eq!((only.kind, only.access, only.size), (kind, Some(Access::Write), Some(4)));
        assert_eq!((only.work_item, only.offset, only.bound), ([0; 3], Some(offset), Some(4)));
        assert_at(&only.location, kernel);
        check(only);
    });
    repaired(kernel, Launch::new(1, 64), &thrice_each_lane());
}

#[test]
fn a_heap_block_overflows() {
    heap_error("heap_overflow", FindingKind::HeapOutOfBounds, 4, |finding| {
        assert_at(finding.allocated_at.as_ref().unwrap(), "heap_overflow malloc");
    });
}

#[test]
fn a_heap_block_is_used_after_it_is_freed() {
    heap_error("heap_after_free", FindingKind::UseAfterFree, 0, |finding| {
        assert_at(finding.freed_at.as_ref().unwrap(), "heap_after_free free");
    });
}

#[test]
fn a_pooled_buffer_is_exact_to_the_byte_and_repeats_are_counted() {
    each_sanitized(|rig| {
        let (kernel, bytes) = (rig.kernel("faulty", "store_bytes"), rig.stream.zeroed::<u8>(13).unwrap());
        rig.launch(&kernel, Launch::new(1, 13), (&bytes,));
        rig.stream.synchronize().unwrap();
        assert_eq!(rig.findings(), []);
        rig.launch(&kernel, Launch::new(5, 14), (&bytes,));
        rig.stream.synchronize().unwrap();
        let [only] = &rig.findings()[..] else { panic!("{:#?}", rig.findings()) };
        assert_eq!((only.kind, only.size, only.count), (FindingKind::GlobalOutOfBounds, Some(1), 5));
        assert_eq!((only.work_item[0], only.offset, only.bound), (13, Some(13), Some(13)));
        assert_at(&only.location, "store_bytes");
    });
}

#[test]
fn a_read_before_a_buffer_has_a_negative_offset() {
    each_sanitized(|rig| {
        let (out, input) = (rig.words(8), rig.words(8));
        rig.launch(&rig.kernel("faulty", "copy_from"), Launch::new(1, 8), (&out, &input, -2));
        rig.stream.synchronize().unwrap();
        let first = &rig.findings()[0];
        assert_eq!((first.kind, first.access), (FindingKind::GlobalOutOfBounds, Some(Access::Read)));
        assert_eq!((first.offset, first.bound), (Some(-8), Some(32)));
        assert_at(&first.location, "copy_from");
    });
}

#[test]
fn waves_race_without_a_barrier() {
    each_sanitized(|rig| {
        let found = findings(rig, "reverse", Launch::new(1, 128), 128);
        let [only] = &found[..] else { panic!("{found:#?}") };
        assert_eq!(only.kind, FindingKind::LdsRace);
        let mut lines = [only.location.line, only.rival.as_ref().unwrap().location.line];
        lines.sort();
        assert_eq!(lines, [line(KERNELS, "reverse write"), line(KERNELS, "reverse read")]);
    });
    repaired("reverse", Launch::new(1, 128), &Vec::from_iter((0..128).rev()));
}

#[test]
fn a_read_races_with_atomic_adds() {
    each_sanitized(|rig| {
        assert_eq!(findings(rig, "tally", Launch::new(1, 128), 128)[0].kind, FindingKind::LdsRace)
    });
    repaired("tally", Launch::new(1, 128), &[128; 128]);
}

#[test]
fn lds_is_read_that_nothing_wrote() {
    each_sanitized(|rig| {
        let found = findings(rig, "half_written", Launch::new(1, 64), 64);
        let [only] = &found[..] else { panic!("{found:#?}") };
        assert_eq!(
            (only.kind, only.work_item[0], only.offset),
            (FindingKind::LdsUninitialised, 40, Some(164))
        );
        assert_at(&only.location, "half_written");
    });
    repaired("half_written", Launch::new(1, 64), &Vec::from_iter((0..64).map(|lane| (lane ^ 1) * 3)));
}

#[test]
fn a_grid_barrier_that_one_workgroup_skips_is_a_deadlock() {
    let launch = Launch::new(3, 32).cooperative();
    std::thread::scope(|scope| {
        for chip in CHIPS {
            scope.spawn(move || {
                let rig = Rig::new(small(chip).sanitize());
                let out = rig.words(3);
                rig.launch(&rig.kernel("faulty", "deserter"), launch, (&out,));
                let error = rig.stream.synchronize().unwrap_err();
                let found = rig.findings();
                let [only] = &found[..] else { panic!("{chip}: {error}: {found:#?}") };
                let deadlock = only.deadlock.as_ref().unwrap();
                assert_eq!((only.kind, deadlock.ended, deadlock.unstarted), (FindingKind::Deadlock, 1, 0));
                assert_eq!(deadlock.waiters[0].workgroups, [[0, 0, 0], [2, 0, 0]], "{only}");
                assert_at(&deadlock.waiters[0].location, "deserter");
            });
        }
    });
    repaired("deserter", launch, &[1; 3]);
}
