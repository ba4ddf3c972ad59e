//! What one stream does never delays or fails another that has not asked to wait for it.

use std::sync::mpsc::channel;

use doorbell::{Error, GridPart, Launch, Stream, launch_multi_device};
use doorbell_sim::trace::Record;
use doorbell_tests::{PATIENCE, Rig, bundle, each_setup, each_simulated_chip, small};

use crate::{Gate, eventually};

fn pooled(rig: &Rig) -> Stream {
    rig.device.stream_builder().pooled().timeout(PATIENCE).build().unwrap()
}

/// Runs a kernel on `stream`, and checks its result.
#[track_caller]
fn assert_runs(rig: &Rig, stream: &Stream, launch: Launch) {
    let out = stream.zeroed::<u32>(1).unwrap();
    rig.launch_on(stream, &rig.kernel("basics", "store"), launch, (&out, 5)).unwrap();
    assert_eq!(stream.download(&out).unwrap(), [5]);
}

#[test]
fn a_held_or_trapped_stream_is_not_in_the_way_of_anothers_grid() {
    each_simulated_chip(|rig| {
        let (doomed, trigger, grid) =
            (rig.new_stream(), rig.device.trigger().unwrap(), Launch::new(1, 1).cooperative());
        doomed.wait_for(trigger.event()).unwrap();
        rig.launch_on(&doomed, &rig.kernel("basics", "trap"), Launch::new(1, 1), ()).unwrap();
        rig.launch_on(&doomed, &rig.kernel("basics", "empty"), grid, ()).unwrap();
        assert_runs(rig, &rig.stream, grid);
        trigger.fire();
        assert!(matches!(doomed.synchronize(), Err(Error::Trap(_))));
        assert_runs(rig, &rig.stream, grid);
    });
}

#[test]
fn a_grid_that_is_aborted_spares_the_grid_behind_it() {
    each_simulated_chip(|rig| {
        let (endless, flag, out, grid) =
            (rig.new_stream(), rig.words(1), rig.words(1), Launch::new(1, 1).cooperative());
        rig.stream.synchronize().unwrap();
        rig.launch_on(&endless, &rig.kernel("basics", "gate"), grid, (&flag,)).unwrap();
        rig.launch(&rig.kernel("basics", "store"), grid, (&out, 3));
        endless.abort();
        assert_eq!(rig.read(&out), [3]);
    });
}

#[test]
fn two_multi_device_launches_that_become_ready_together_take_turns() {
    let rig = Rig::new(small("gfx942x2").chaos(1));
    let pairs = [(); 4].map(|()| [rig.new_stream(), rig.other_stream()]);
    let load =
        |stream: &Stream| stream.device().load(&bundle("cooperative")).unwrap().kernel("barrier").unwrap();
    let (kernels, trigger) = (pairs[0].each_ref().map(load), rig.device.trigger().unwrap());
    for (index, pair) in pairs.iter().enumerate() {
        pair[index % 2].wait_for(trigger.event()).unwrap();
        let parts = [0, 1].map(|gpu| GridPart::new(&pair[gpu], &kernels[gpu], Launch::new(1, 1), &[]));
        // SAFETY: the kernel takes no pointers.
        unsafe { launch_multi_device(&parts) }.unwrap();
    }
    trigger.fire();
    pairs.iter().flatten().for_each(|stream| stream.synchronize().unwrap());
}

#[test]
fn a_stream_fails_only_when_it_reaches_its_wait() {
    each_simulated_chip(|rig| {
        let (upstream, middle, last) = (rig.new_stream(), rig.new_stream(), rig.new_stream());
        let (_endless, gate) = (Gate::close(rig, &upstream), Gate::close(rig, &middle));
        rig.stream.wait_for(&middle.record().unwrap()).unwrap();
        middle.wait_for(&upstream.record().unwrap()).unwrap();
        last.wait_for(&middle.record().unwrap()).unwrap();
        upstream.abort();
        assert!(!middle.is_done().unwrap());
        drop(gate);
        assert!(matches!(last.synchronize(), Err(Error::Aborted)));
        assert_runs(rig, &rig.stream, Launch::new(1, 1));
    });
}

#[test]
fn a_dropped_streams_trap_is_told_once() {
    let rig = Rig::new(small("gfx1100x2"));
    for stream in [rig.new_stream(), pooled(&rig)] {
        rig.launch_on(&stream, &rig.kernel("basics", "trap"), Launch::new(1, 1), ()).unwrap();
        drop(stream);
        rig.device.wait_idle(PATIENCE).unwrap();
        assert_runs(&rig, &pooled(&rig), Launch::new(1, 1));
        rig.context.device(1).unwrap().synchronize().unwrap();
        assert!(
            matches!(rig.device.synchronize(), Err(Error::Trap(trap)) if trap.kernel.as_deref() == Some("trap"))
        );
        rig.device.synchronize().unwrap();
    }
}

/// The topology of a Radeon RX 9070 gives `num_cp_queues 4`.
const GFX1201_SLOTS: usize = 4;

#[test]
fn pooled_streams_share_no_more_queues_than_the_gpu_has_slots() {
    each_setup(
        &["gfx1201"],
        |machine| machine,
        |rig| {
            let (mix, states) = (rig.kernel("basics", "mix"), rig.stream.upload(&[0u32; 40]).unwrap());
            let (before, streams) = (rig.machine.resources().queues, [(); 40].map(|()| pooled(rig)));
            for value in 1..=3 {
                for (index, stream) in streams.iter().enumerate() {
                    let launch =
                        if index == 20 { Launch::new(1, 1).cooperative() } else { Launch::new(1, 1) };
                    stream.set_priority([0, 7, 15][index % 3]).unwrap();
                    rig.launch_on(stream, &mix, launch, (states.slice(index..).unwrap(), value)).unwrap();
                }
            }
            rig.device.synchronize_timeout(PATIENCE).unwrap();
            assert!(rig.machine.resources().queues - before <= GFX1201_SLOTS);
            assert_eq!(rig.read(&states), [31 * 31 + 2 * 31 + 3; 40]);
        },
    );
}

#[test]
fn a_pooled_stream_takes_whichever_queue_is_idle() {
    let rig = Rig::new(small("gfx1201"));
    let streams = [(); 12].map(|()| pooled(&rig));
    let _gates = [0, 4, 8].map(|index| Gate::close(&rig, &streams[index]));
    for index in [1, 2, 3, 5, 6, 7, 9, 10, 11] {
        assert_runs(&rig, &streams[index], Launch::new(1, 1));
    }
}

#[test]
fn with_every_queue_held_an_empty_stream_is_done_and_a_trap_spares_the_waiters() {
    let rig = Rig::new(small("gfx1201"));
    let (holders, waiter, out) =
        ([(); GFX1201_SLOTS].map(|()| pooled(&rig)), pooled(&rig), rig.stream.upload(&[0u32]).unwrap());
    let mut gates = Vec::from(holders.each_ref().map(|holder| Gate::close(&rig, holder)));
    rig.launch_on(&holders[3], &rig.kernel("basics", "trap"), Launch::new(1, 1), ()).unwrap();
    assert!(waiter.is_done().unwrap());
    let [start, end] = [(); 2].map(|()| waiter.record().unwrap());
    assert!(end.elapsed_since(&start).unwrap() < PATIENCE);
    // The runtime's own work does not wait for a slot.
    rig.load(&bundle("globals-1"));

    rig.launch_on(&waiter, &rig.kernel("basics", "store"), Launch::new(1, 1), (&out, 1)).unwrap();
    gates.pop();
    assert_eq!(waiter.download(&out).unwrap(), [1]);
    assert!(matches!(holders[3].synchronize(), Err(Error::Trap(_))) && !holders[0].is_done().unwrap());
}

#[test]
fn streams_that_only_wait_leave_queues_for_those_that_can_run() {
    let rig = Rig::new(small("gfx1201"));
    let (held, waiters, empty) =
        (pooled(&rig), [(); 10].map(|()| pooled(&rig)), rig.kernel("basics", "empty"));
    let gate = Gate::close(&rig, &held);
    let event = held.record().unwrap();
    for waiter in &waiters {
        waiter.wait_for(&event).and_then(|()| rig.launch_on(waiter, &empty, Launch::new(1, 1), ())).unwrap();
    }
    assert_runs(&rig, &pooled(&rig), Launch::new(1, 1));
    drop(gate);
    waiters.iter().for_each(|waiter| waiter.synchronize().unwrap());
}

#[test]
fn a_pooled_streams_settings_go_with_it() {
    let rig = Rig::new(small("gfx1100").trace());
    let (paused, out) = (pooled(&rig), rig.stream.upload(&[0u32]).unwrap());
    paused.set_priority(15).and_then(|()| paused.pause()).unwrap();
    rig.launch_on(&paused, &rig.kernel("basics", "store"), Launch::new(1, 1), (&out, 1)).unwrap();
    assert_runs(&rig, &pooled(&rig), Launch::new(1, 1));
    assert_eq!(rig.read(&out), [0]);
    rig.machine.take_trace();
    paused.resume().unwrap();
    assert_eq!(paused.download(&out).unwrap(), [1]);
    let is_update = |record: &Record| matches!(record, Record::Ioctl(call) if call.name == "UPDATE_QUEUE" && call.input[20] == 15);
    assert!(rig.machine.take_trace().iter().any(is_update));
}

#[test]
fn a_stream_for_each_request_never_runs_out_of_queues() {
    /// Linux gives a process 127 on such a GPU.
    const REQUESTS: u32 = 300;
    let rig = Rig::new(small("gfx1100"));
    let (count, counter) = (rig.kernel("basics", "count"), rig.stream.upload(&[0u32]).unwrap());
    let (trigger, before) = (rig.device.trigger().unwrap(), rig.machine.resources().queues);
    for _ in 0..REQUESTS {
        let stream = rig.new_stream();
        stream.wait_for(trigger.event()).unwrap();
        rig.launch_on(&stream, &count, Launch::new(1, 1), (&counter, 0)).unwrap();
    }
    trigger.fire();
    rig.device.synchronize_timeout(PATIENCE).unwrap();
    assert_eq!(rig.read(&counter), [REQUESTS]);
    assert!(rig.machine.resources().queues <= before + rig.device.gpu().queue_slots as usize + 1);
}

#[test]
fn a_host_function_that_blocks_holds_only_its_own_stream() {
    let rig = Rig::new(small("gfx1100"));
    let ((release, released), (called, calls)) = (channel(), channel());
    rig.stream.host_function(move |_| released.recv().unwrap()).unwrap();
    let other = rig.new_stream();
    other.host_function(move |outcome| called.send(outcome.is_ok()).unwrap()).unwrap();
    assert_runs(&rig, &other, Launch::new(1, 1));
    assert!(calls.recv().unwrap() && !rig.stream.is_done().unwrap());
    release.send(()).unwrap();
    rig.stream.synchronize().unwrap();
}

#[test]
fn a_module_is_destructed_beside_anothers_endless_kernel() {
    each_simulated_chip(|rig| {
        let (module, last_words, other) = (rig.load(&bundle("globals-1")), rig.words(1), rig.new_stream());
        rig.launch(&module.kernel("remember").unwrap(), Launch::new(1, 1), (&last_words,));
        module.global::<u32>("counter").unwrap().address();
        let _gate = Gate::close(rig, &other);
        module.unload().unwrap();
        assert_eq!(rig.read(&last_words), [7]);
    });
}

#[test]
fn a_destructor_that_has_to_wait_too_long_runs_later() {
    let rig = Rig::new(small("gfx1100").virtual_clock());
    let (module, last_words, trigger) =
        (rig.load(&bundle("globals-1")), rig.words(1), rig.device.trigger().unwrap());
    rig.stream.wait_for(trigger.event()).unwrap();
    rig.launch(&module.kernel("remember").unwrap(), Launch::new(1, 1), (&last_words,));
    assert!(matches!(module.unload(), Err(Error::Timeout(_))));
    trigger.fire();
    rig.device.synchronize_timeout(PATIENCE).unwrap();
    assert_eq!(rig.read(&last_words), [7]);
}

#[test]
fn a_backlog_drains_while_the_host_does_nothing() {
    let rig = Rig::new(small("gfx1100"));
    let (empty, trigger) = (rig.kernel("basics", "empty"), rig.device.trigger().unwrap());
    rig.stream.wait_for(trigger.event()).unwrap();
    (0..3000).for_each(|_| rig.launch(&empty, Launch::new(1, 1), ()));
    rig.launch(&empty, Launch::new(1, 1).cooperative(), ());
    trigger.fire();
    eventually(|| rig.machine.dispatches() == 3002);
}

/// Each event's signal may have an interrupt that did not exist when the service thread lay down.
#[test]
fn a_backlog_drains_past_events_that_were_recorded_after_it_stalled() {
    let rig = Rig::new(small("gfx1100"));
    let ((release, released), (report, reports)) = (channel(), channel());
    rig.stream.host_function(move |_| released.recv().unwrap()).unwrap();
    std::thread::sleep(std::time::Duration::from_millis(50));
    let mut events = Vec::new();
    for step in 0..40 {
        let report = report.clone();
        events.push(rig.stream.record().unwrap());
        rig.stream.host_function(move |_| report.send(step).unwrap()).unwrap();
    }
    release.send(()).unwrap();
    (0..40).for_each(|step| assert_eq!(reports.recv_timeout(PATIENCE), Ok(step)));
}
