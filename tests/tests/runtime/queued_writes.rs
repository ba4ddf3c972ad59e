//! A `write` may return before its stream has carried it out. Every way to its bytes must still give the new ones.

use std::ptr::NonNull;
use std::time::Duration;

use doorbell::{Arg, Buffer, Command, Error, HostBuffer, Launch, Protection, Scope, Stream};
use doorbell_tests::{Rig, each_setup, small};

use crate::{Gate, eventually};

const MOMENT: Duration = Duration::from_millis(20);
const ONE: fn() -> Launch = || Launch::new(1, 1);

/// Runs `test` while the rig's stream waits for a trigger, which another thread fires a little later.
fn while_held<T>(rig: &Rig, test: impl FnOnce() -> T) -> T {
    let trigger = rig.device.trigger().unwrap();
    rig.stream.wait_for(trigger.event()).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            std::thread::sleep(3 * MOMENT);
            trigger.fire();
        });
        test()
    })
}

#[test]
fn kernels_that_are_given_the_address_afterwards_follow_it() {
    each_setup(
        &["gfx1100"],
        |machine| machine,
        |rig| {
            let (mix, other) = (rig.kernel("basics", "mix"), rig.new_stream());
            let command = |address| Command::launch(&mix, ONE(), (Arg::pointer(address), 1u32)).unwrap();
            let ways: [&dyn Fn(u64); 4] = [
                &|address| rig.launch_on(&other, &mix, ONE(), (Arg::pointer(address), 1u32)).unwrap(),
                &|address| {
                    rig.launch_on(&other, &mix, ONE().cooperative(), (Arg::pointer(address), 1u32)).unwrap();
                },
                // SAFETY: the kernel touches one word.
                &|address| unsafe { other.submit(&command(address)) }.unwrap(),
                &|address| {
                    let mut graph = rig.device.graph();
                    graph.add(command(address), &[]).unwrap();
                    // SAFETY: the kernel touches one word.
                    unsafe { other.launch_graph(&graph) }.unwrap();
                },
            ];
            for launch in ways {
                let (word, trigger) = (rig.words(1), rig.device.trigger().unwrap());
                rig.stream.wait_for(trigger.event()).unwrap();
                rig.stream.write(&word, &[7]).unwrap();
                launch(word.address());
                assert!(matches!(other.synchronize_timeout(MOMENT), Err(Error::Timeout(_))));
                trigger.fire();
                assert_eq!(other.download(&word).unwrap(), [7 * 31 + 1]);
            }
        },
    );
}

#[test]
fn a_kernel_on_another_gpu_follows_it_too() {
    let rig = Rig::new(small("gfx942x2").caches());
    let (word, other) = (rig.words(1), rig.other_stream());
    let mix = other.device().load(&doorbell_tests::bundle("basics")).unwrap().kernel("mix").unwrap();
    word.share_with(other.device()).unwrap();
    while_held(&rig, || {
        rig.stream.write(&word, &[7]).unwrap();
        rig.launch_on(&other, &mix, ONE(), (Arg::pointer(word.address()), 1u32)).unwrap();
        assert_eq!(other.download(&word).unwrap(), [7 * 31 + 1]);
    });
}

#[test]
fn streams_that_wait_only_because_of_an_address_do_not_share_its_failure() {
    let rig = Rig::new(small("gfx1100"));
    let (mix, doomed, never) = (rig.kernel("basics", "mix"), rig.new_stream(), rig.device.trigger().unwrap());
    let [written, unrelated] = [(); 2].map(|()| rig.words(1));
    doomed.wait_for(never.event()).unwrap();
    doomed.write(&written, &[7]).unwrap();
    rig.launch(&mix, ONE(), (&unrelated, 1u32));
    assert_eq!(rig.read(&unrelated), [1]);
    _ = written.address();
    rig.launch(&mix, ONE(), (&unrelated, 1u32));
    doomed.abort();
    assert_eq!(rig.read(&unrelated), [31 + 1]);
}

#[test]
fn an_unordered_write_holds_nobody_back_by_its_address() {
    let rig = Rig::new(small("gfx1100"));
    let (mix, never) = (rig.kernel("basics", "mix"), rig.device.trigger().unwrap());
    let held = rig.device.stream_builder().unordered_writes().build().unwrap();
    let [written, unrelated] = [(); 2].map(|()| rig.words(1));
    held.wait_for(never.event()).unwrap();
    held.write(&written, &[7]).unwrap();
    _ = written.address();
    held.write(&written, &[8]).unwrap();
    rig.launch(&mix, ONE(), (&unrelated, 1u32));
    assert_eq!(rig.read(&unrelated), [1]);
    held.abort();
}

/// Another GPU writes behind the caches, which hold the old word.
#[test]
fn a_kernel_sees_one_that_ended_unnoticed() {
    for by_address in [false, true] {
        let rig = Rig::new(small("gfx1100x2").caches());
        let (mix, store, peer) =
            (rig.kernel("basics", "mix"), rig.kernel("basics", "store"), rig.other_stream());
        let (ran, copied) = (rig.device.alloc_host::<u32>(1).unwrap(), peer.device().alloc_host(1).unwrap());
        // SAFETY: the words are mapped, and only the GPUs store to them.
        let load = |word: &HostBuffer<u32>| unsafe { word.as_ptr().unwrap().read_volatile() };
        // The first round also loads code and maps memory, which would hide a missing fence.
        for round in 1..3u32 {
            let (word, gate) = (rig.words(1), Gate::close(&rig, &peer));
            word.share_with(peer.device()).unwrap();
            rig.launch(&mix, ONE(), (&word, 0u32));
            rig.launch(&store, ONE().fences(Scope::Agent, Scope::System), (&ran, round));
            eventually(|| load(&ran) == round);

            peer.write(&word, &[7]).unwrap();
            let address = by_address.then(|| word.address());
            // SAFETY: nothing borrows the word.
            peer.write_value(unsafe { copied.untracked() }, round).unwrap();
            drop(gate);
            eventually(|| load(&copied) == round);
            match address {
                Some(address) => rig.launch(&mix, ONE(), (Arg::pointer(address), 1u32)),
                None => rig.launch(&mix, ONE(), (&word, 1u32)),
            }
            assert_eq!(rig.read(&word), [7 * 31 + 1]);
        }
    }
}

#[test]
fn it_is_over_when_it_returns_if_the_address_was_taken_before() {
    let rig = Rig::new(small("gfx1100"));
    let word = rig.words(1);
    _ = word.address();
    while_held(&rig, || {
        rig.stream.write(&word, &[7]).unwrap();
        assert_eq!(rig.new_stream().download(&word).unwrap(), [7]);
    });
}

#[test]
fn the_hosts_own_pointers_show_it() {
    let rig = Rig::new(small("gfx1100"));
    let mut pooled = rig.device.alloc_host::<u32>(1).unwrap();
    while_held(&rig, || {
        rig.stream.write(&mut pooled, &[7]).unwrap();
        // SAFETY: the word is mapped.
        assert_eq!(unsafe { pooled.as_ptr().unwrap().read_volatile() }, 7);
    });

    let mut own = Box::new([0u32]);
    let words = NonNull::from(&mut own[..]);
    // SAFETY: the box outlives the buffer, and is read only when no work uses it.
    let mut pinned = unsafe { rig.device.pin_raw(words) }.unwrap();
    while_held(&rig, || {
        rig.stream.write(&mut pinned, &[7]).unwrap();
        // SAFETY: as above.
        assert_eq!(unsafe { words.cast::<u32>().read_volatile() }, 7);
    });
}

#[test]
fn shared_memory_shows_it_from_either_side() {
    let rig = Rig::new(small("gfx1100"));
    let shares: [fn(&Buffer<u32>) -> _; 2] = [
        |buffer| buffer.device().import(buffer.export().unwrap()).unwrap(),
        |buffer| buffer.device().open_buffer(&buffer.ipc_handle().unwrap()).unwrap(),
    ];
    let reader = rig.new_stream();
    let write =
        |stream: &Stream, to: &Buffer<u32>, value| stream.write(to.slice(..1).unwrap(), &[value]).unwrap();
    let first = |from: &Buffer<u32>| reader.download(from.slice(..1).unwrap()).unwrap()[0];
    for share in shares {
        let buffer = rig.device.alloc_dedicated(1).unwrap();
        let alias = while_held(&rig, || {
            write(&rig.stream, &buffer, 1);
            let alias = share(&buffer);
            assert_eq!(first(&alias), 1);
            alias
        });
        for (to, from, value) in [(&buffer, &alias, 2), (&alias, &buffer, 3)] {
            while_held(&rig, || {
                write(&rig.stream, to, value);
                assert_eq!(first(from), value);
            });
        }
    }
}

#[test]
fn a_second_mapping_of_virtual_memory_shows_it() {
    let rig = Rig::new(small("gfx1100"));
    let page = rig.device.page_size();
    let memory = rig.device.alloc_physical(page).unwrap();
    let [first, second] = [(); 2].map(|()| {
        let mut range = rig.device.reserve_range(page).unwrap();
        range.map(0, &memory).unwrap();
        range.set_access(0..page, &rig.device, Protection::ReadWrite).unwrap();
        range
    });
    while_held(&rig, || {
        rig.stream.write(first.slice(0..1).unwrap(), &[7]).unwrap();
        assert_eq!(rig.new_stream().download(second.slice(0..1).unwrap()).unwrap(), [7]);
    });
}
