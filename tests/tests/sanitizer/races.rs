//! Races in global memory. Rigs fail a test that leaves findings unseen, so the correct programs need only run.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use doorbell::{Arg, CopyEngine, Event, Launch, Stream};
use doorbell_sim::Access;
use doorbell_sim::sanitizer::{Finding, FindingKind, Party};
use doorbell_tests::{CHIPS, Rig, small};

use crate::support::{assert_in, each_sanitized, line, only_finding};

const KERNELS: &str = "kernels/racing.hip";
const HERE: &str = "tests/sanitizer/races.rs";

/// Either side of a race may come first.
#[track_caller]
fn assert_between(finding: &Finding, comments: [&str; 2]) {
    assert_eq!(finding.kind, FindingKind::GlobalRace, "{finding}");
    let mut lines = [finding.location.line, finding.rival.as_ref().unwrap().location.line];
    let mut expected = comments.map(|comment| line(KERNELS, comment));
    lines.sort();
    expected.sort();
    assert_eq!(lines, expected, "{finding}");
}

/// On one thread, on two, and in chaos with caches.
fn each_schedule(test: impl Fn(&Rig)) {
    for chip in CHIPS {
        println!("on {chip}");
        for machine in [small(chip).threads(1), small(chip).threads(2), small(chip).chaos(5).caches()] {
            test(&Rig::new(machine.sanitize()));
        }
    }
}

fn produce(rig: &Rig, stream: &Stream, out: impl doorbell::AsArg) {
    rig.launch_on(stream, &rig.kernel("racing", "produce"), Launch::new(1, 64), (out, 10)).unwrap();
}

fn produced() -> Vec<u32> {
    (10..74).collect()
}

/// Buffers that every stream may use.
fn ready<const N: usize>(rig: &Rig) -> [doorbell::Buffer<u32>; N] {
    let buffers = [(); N].map(|()| rig.words(64));
    rig.stream.synchronize().unwrap();
    buffers
}

#[test]
fn workgroups_add_to_one_word_without_atomics() {
    each_sanitized(|rig| {
        rig.launch(&rig.kernel("racing", "plain_sum"), Launch::new(4, 64), (&rig.words(1),));
        rig.stream.synchronize().unwrap();
        let first = &rig.findings()[0];
        assert_between(first, ["plain_sum read", "plain_sum write"]);
        assert_eq!((first.offset, first.bound), (Some(0), Some(4)));
        assert_eq!((first.workgroup, first.rival.as_ref().unwrap().workgroup), ([1, 0, 0], [0; 3]));
    });
}

#[test]
fn workgroups_store_different_values_in_one_place() {
    each_sanitized(|rig| {
        rig.launch(&rig.kernel("racing", "forgets_its_workgroup"), Launch::new(3, 32), (&rig.words(32),));
        let finding = only_finding(rig);
        assert_between(&finding, ["forgets_its_workgroup"; 2]);
        assert_eq!(finding.count, 64);
    });
}

#[test]
fn a_counter_is_cleared_by_the_grid_that_adds_to_it() {
    each_sanitized(|rig| {
        rig.launch(&rig.kernel("racing", "clears_then_counts"), Launch::new(1, 128), (&rig.words(1),));
        rig.stream.synchronize().unwrap();
        assert_eq!(rig.findings(), []);
        rig.launch(&rig.kernel("racing", "clears_then_counts"), Launch::new(2, 128), (&rig.words(1),));
        assert_between(&only_finding(rig), ["clears_then_counts clear", "clears_then_counts add"]);
    });
}

#[test]
fn each_of_two_grid_barriers_is_needed() {
    for barriers in [3, 2, 1] {
        each_sanitized(|rig| {
            let ([out, between], launch) = ([rig.words(96), rig.words(96)], Launch::new(3, 32).cooperative());
            rig.launch(&rig.kernel("racing", "reverse_twice"), launch, (&out, &between, barriers));
            if barriers == 3 {
                assert_eq!(rig.read(&out), Vec::from_iter((1..=96).rev()));
            } else {
                assert_between(&only_finding(rig), ["reverse_twice write", "reverse_twice read"]);
            }
        });
    }
}

#[test]
fn waves_of_one_workgroup_need_its_barrier() {
    each_sanitized(|rig| {
        let (kernel, out) = (rig.kernel("racing", "reverse_in_workgroup"), rig.words(128));
        rig.launch(&kernel, Launch::new(1, 128), (&out, &rig.words(128), 1));
        assert_eq!((rig.read(&out), rig.findings()), (Vec::from_iter((0..128).rev()), vec![]));
        rig.launch(&kernel, Launch::new(1, 128), (&out, &rig.words(128), 0));
        assert_between(&only_finding(rig), ["reverse_in_workgroup write", "reverse_in_workgroup read"]);
    });
}

#[test]
fn atomics_locks_flags_and_fences_order_workgroups() {
    const GROUPS: u32 = 200;
    let (items, of_groups) = (GROUPS * 128, GROUPS * (GROUPS + 1) / 2);
    each_schedule(|rig| {
        for (name, expected) in [
            ("atomic_sum", of_groups),
            ("locked_sum", of_groups),
            ("chained_sum", of_groups),
            ("fenced_sum", of_groups),
            ("last_one_sums", items * (items - 1) / 2),
            ("all_raise_a_flag", 1),
            ("a_byte_each", 0x0302_0100),
        ] {
            let state = rig.words(2 + items);
            rig.launch(&rig.kernel("racing", name), Launch::new(GROUPS, 128), (&state,));
            assert_eq!(rig.read(&state)[0], expected, "{name}");
        }
    });
}

#[test]
fn a_stream_reads_what_another_writes_with_no_wait() {
    each_sanitized(|rig| {
        let ([data, out], other, consume) = (ready(rig), rig.new_stream(), rig.kernel("racing", "consume"));
        // Opening a queue for these is the last that the host waits for.
        rig.launch_on(&other, &consume, Launch::new(1, 64), (&out, &data)).unwrap();
        other.synchronize().unwrap();
        produce(rig, &rig.stream, &data);
        let _never_waited_for = rig.stream.record().unwrap();
        rig.launch_on(&other, &consume, Launch::new(1, 64), (&out, &data)).unwrap();
        let finding = only_finding(rig);
        assert_between(&finding, ["produce", "consume"]);
        let mut kernels = [finding.kernel.unwrap(), finding.rival.unwrap().kernel.unwrap()];
        kernels.sort();
        assert_eq!(kernels, ["consume", "produce"]);
    });
}

/// A wait on one stream has it look at all of them. By then a small kernel has most likely ended.
fn let_the_runtime_look(rig: &Rig) {
    std::thread::sleep(std::time::Duration::from_millis(20));
    rig.stream.synchronize().unwrap();
}

#[test]
fn it_is_a_race_even_if_the_runtime_has_seen_the_first_end() {
    each_sanitized(|rig| {
        let [first, second] = [(); 2].map(|()| rig.device.stream_builder().pooled().build().unwrap());
        let ([data, out], consume) = (ready(rig), rig.kernel("racing", "consume"));
        produce(rig, &first, &data);
        let _never_waited_for = first.record().unwrap();
        let_the_runtime_look(rig);
        rig.launch_on(&second, &consume, Launch::new(1, 64), (&out, &data)).unwrap();
        assert_between(&only_finding(rig), ["produce", "consume"]);
    });
}

#[test]
fn work_that_the_runtime_has_already_seen_end_can_still_be_waited_for() {
    let waits: [fn(&Rig, &Stream, &Event); 5] = [
        |rig, _, _| rig.device.synchronize().unwrap(),
        |_, first, _| first.synchronize().unwrap(),
        |_, first, _| while !first.is_idle() {},
        |_, _, end| end.synchronize().unwrap(),
        |rig, _, end| rig.stream.wait_for(end).unwrap(),
    ];
    each_sanitized(|rig| {
        let (first, producer) =
            (rig.device.stream_builder().pooled().build().unwrap(), rig.kernel("racing", "produce"));
        for (wait, is_grid) in waits.iter().flat_map(|wait| [false, true].map(|it| (wait, it))) {
            let ([data], shape) = (ready(rig), Launch::new(1, 64));
            rig.launch_on(&first, &producer, if is_grid { shape.cooperative() } else { shape }, (&data, 10))
                .unwrap();
            let end = first.record().unwrap();
            let_the_runtime_look(rig);
            wait(rig, &first, &end);
            assert_eq!(rig.read(&data), produced());
        }
    });
}

#[test]
fn events_values_and_the_host_order_streams() {
    let orders: [fn(&Rig, &Stream); 5] = [
        |rig, other| other.wait_for(&rig.stream.record().unwrap()).unwrap(),
        |rig, _| rig.stream.synchronize().unwrap(),
        |rig, _| while !rig.stream.is_done().unwrap() {},
        |rig, other| {
            let trigger = rig.device.trigger().unwrap();
            other.wait_for(trigger.event()).unwrap();
            rig.stream.host_function(|_| trigger.fire()).unwrap();
        },
        |rig, other| {
            let word = other.upload(&[0u32]).unwrap();
            other.wait_value(&word, doorbell::Condition::AtLeast(1)).unwrap();
            rig.stream.write_value(&word, 1).unwrap();
        },
    ];
    each_schedule(|rig| {
        let (other, consume) = (rig.new_stream(), rig.kernel("racing", "consume"));
        for order in orders {
            let [data, out] = ready(rig);
            produce(rig, &rig.stream, &data);
            order(rig, &other);
            rig.launch_on(&other, &consume, Launch::new(1, 64), (&out, &data)).unwrap();
            assert_eq!(
                other.download(&out).unwrap(),
                Vec::from_iter(produced().iter().map(|value| 2 * value))
            );
        }
    });
}

#[test]
fn a_flag_orders_kernels_of_two_streams() {
    each_schedule(|rig| {
        let ([out, message, flag], other) = (ready(rig), rig.new_stream());
        let [send, receive] = ["send", "receive"].map(|name| rig.kernel("racing", name));
        rig.launch_on(&other, &receive, Launch::new(1, 1), (&out, &message, &flag)).unwrap();
        rig.launch(&send, Launch::new(1, 1), (&message, &flag));
        assert_eq!(other.download(&out).unwrap()[0], 42);
    });
}

#[test]
fn a_flag_in_host_memory_orders_a_kernel_and_the_host() {
    each_sanitized(|rig| {
        let [message, flag] = [(); 2].map(|()| rig.device.alloc_host::<u32>(1).unwrap());
        // SAFETY: the word outlives this reference, and kernels use it only atomically.
        let word = unsafe { AtomicU32::from_ptr(flag.as_ptr().unwrap()) };
        rig.launch(&rig.kernel("racing", "send"), Launch::new(1, 1), (&message, &flag));
        while word.load(SeqCst) == 0 {
            std::thread::yield_now();
        }
        assert_eq!(message.as_slice().unwrap(), [42]);
    });
}

#[test]
fn the_host_reads_a_result_without_waiting() {
    each_sanitized(|rig| {
        let (out, kernel) = (rig.device.alloc_host::<u32>(64).unwrap(), rig.kernel("racing", "produce"));
        rig.launch(&kernel, Launch::new(1, 64), (&out, 10));
        rig.stream.synchronize().unwrap();
        assert_eq!((out.as_slice().unwrap(), rig.findings()), (&produced()[..], vec![]));

        // The borrow ends before the kernel runs, so that this test has no real race.
        rig.machine.stall();
        rig.launch(&kernel, Launch::new(1, 64), (&out, 10));
        out.as_slice().unwrap(); // too early
        rig.machine.release();
        let finding = only_finding(rig);
        assert_in(&finding.location, KERNELS, "produce");
        let rival = finding.rival.unwrap();
        assert_eq!((rival.party, rival.access), (Party::Host, Access::Read));
        assert_in(&rival.location, HERE, "too early");
    });
}

#[test]
fn the_host_writes_through_another_stream_what_a_kernel_has_read() {
    each_sanitized(|rig| {
        let ([data, out], other) = (ready(rig), rig.new_stream());
        let (kernel, dispatched) = (rig.kernel("racing", "consume"), rig.machine.dispatches());
        rig.launch(&kernel, Launch::new(1, 64), (&out, &data));
        produce(rig, &rig.stream, &out);
        while rig.machine.dispatches() < dispatched + 2 {
            std::thread::yield_now();
        }
        other.write(&data, &produced()).unwrap(); // overwrites
        let finding = only_finding(rig);
        assert_eq!(
            (finding.party, finding.access, finding.size),
            (Party::Host, Some(Access::Write), Some(256))
        );
        assert_in(&finding.location, HERE, "overwrites");
        assert_in(&finding.rival.unwrap().location, KERNELS, "consume");
    });
}

#[test]
fn a_copy_engine_races_with_a_kernel_of_another_stream() {
    each_sanitized(|rig| {
        let [data, out] = ready(rig);
        let other = rig.device.stream_builder().copy_engine(CopyEngine::Sdma).build().unwrap();
        produce(rig, &rig.stream, &data);
        other.wait_for(&rig.stream.record().unwrap()).unwrap();
        other.copy(&out, &data).unwrap();
        assert_eq!((other.download(&out).unwrap(), rig.findings()), (produced(), vec![]));

        let kernel = rig.kernel("racing", "produce");
        rig.launch(&kernel, Launch::new(1, 64), (&data, 10));
        other.copy(&out, &data).unwrap();
        let finding = only_finding(rig);
        let parties = [finding.party, finding.rival.as_ref().unwrap().party];
        assert!(parties.contains(&Party::CopyEngine) && parties.contains(&Party::Kernel), "{finding}");
        assert!(finding.to_string().contains(&format!("racing.hip:{}", line(KERNELS, "produce").unwrap())));
    });
}

#[test]
fn two_gpus_race_unless_one_waits() {
    for waits in [true, false] {
        let rig = Rig::new(small("gfx942x2").sanitize());
        let ([data], other) = (ready(&rig), rig.other_stream());
        data.share_with(other.device()).unwrap();
        let theirs =
            other.device().load(&doorbell_tests::bundle("racing")).unwrap().kernel("produce").unwrap();
        let ours = rig.kernel("racing", "produce");
        rig.launch(&ours, Launch::new(1, 64), (&data, 10));
        if waits {
            other.wait_for(&rig.stream.record().unwrap()).unwrap();
        }
        rig.launch_on(&other, &theirs, Launch::new(1, 64), (Arg::pointer(data.address()), 20)).unwrap();
        other.synchronize().unwrap();
        if !waits {
            let finding = only_finding(&rig);
            assert_eq!(finding.gpu + finding.rival.unwrap().gpu, 1);
        }
    }
}

#[test]
fn a_finding_is_suppressed_by_its_kind_and_its_kernel() {
    for (suppression, left) in [
        ("global-race:plain_sum", &["forgets_its_workgroup"][..]),
        ("*:forgets_*", &["plain_sum"]),
        ("global-race", &[]),
        ("lds-race:plain_sum", &["plain_sum", "forgets_its_workgroup"]),
    ] {
        let rig = Rig::new(small("gfx1100").sanitize().suppress(suppression.parse().unwrap()));
        for name in ["plain_sum", "forgets_its_workgroup"] {
            rig.launch(&rig.kernel("racing", name), Launch::new(2, 32), (&rig.words(32),));
        }
        rig.stream.synchronize().unwrap();
        let mut kernels = Vec::from_iter(rig.findings().into_iter().map(|finding| finding.kernel.unwrap()));
        kernels.dedup();
        assert_eq!(kernels, left, "{suppression}");
    }
}
