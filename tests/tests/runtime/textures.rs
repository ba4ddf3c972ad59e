//! Textures and surfaces as arguments: their formats, their memory, and what is refused.

use std::thread;

use doorbell::mip::ChannelOrder::{self, Bgra, R, Rg, Rgb, Rgba};
use doorbell::mip::ChannelType::{self, *};
use doorbell::mip::{AddressMode, Dim, Filter, Format, Image, Sampler, TexelFormat, View};
use doorbell::{
    Arg, Buffer, Device, Graph, Launch, MipmappedArray, Refusal, Result, Stream, Texture, Window,
};
use doorbell_tests::{Rig, bundle, each_setup, small};

use crate::Gate;

const WITH_IMAGES: [&str; 4] = ["gfx90a", "gfx1030", "gfx1100", "gfx1201"];
/// The test kernels' number for a plain 2-D image.
const PLANE: u32 = 2;

fn each_with_images(test: impl Fn(&Rig)) {
    each_setup(&WITH_IMAGES, |machine| machine, test);
}

fn format(order: ChannelOrder, channel_type: ChannelType) -> TexelFormat {
    TexelFormat::new(order, channel_type).unwrap()
}

fn plane(device: &Device, size: Format, [width, height]: [u32; 2]) -> MipmappedArray {
    device.alloc_mipmapped(&Image::new(Dim::D2, size, [width, height, 1]).with_levels(1)).unwrap()
}

/// Has `stream` sample a texture at one place.
fn sample_on(rig: &Rig, stream: &Stream, texture: &Texture, [x, y]: [f32; 2]) -> Buffer<[f32; 4]> {
    let (out, place) = (stream.device().alloc(1).unwrap(), stream.upload(&[[x, y, 0.0, 0.0]]).unwrap());
    let sample = stream.device().load(&bundle("textures")).unwrap().kernel("sample").unwrap();
    rig.launch_on(stream, &sample, Launch::new(1, 1), (&out, texture, PLANE, &place)).unwrap();
    out
}

/// A texture of one texel, whose array is gone.
fn constant(stream: &Stream, value: f32) -> Texture {
    let array = plane(stream.device(), Format::B32, [1, 1]);
    stream.upload_level(&array, 0, &value.to_le_bytes()).unwrap();
    array.texture(TexelFormat::R32F, Sampler::new()).unwrap()
}

fn buffers(device: &Device) -> usize {
    device.vram_pool().stats().unwrap().buffers
}

#[track_caller]
fn assert_refused<T>(outcome: Result<T>, cause: &str) {
    let message = outcome.err().expect("it is refused").to_string();
    assert!(message.contains(cause), "{message}");
}

/// The expected colours follow from the formats' definitions in OpenCL and Direct3D.
#[test]
fn formats_are_decoded() {
    let bits = |numbers: [i32; 4]| numbers.map(|number| f32::from_bits(number as u32));
    // Two 565 colours, red and blue, and an index for each texel: the second is the one that is sampled.
    let bc1 = [0x00, 0xf8, 0x1f, 0x00, 0b0100, 0, 0, 0];
    let cases: [(_, &[u8], [f32; 4]); 13] = [
        (format(Bgra, Unorm8), &[0, 51, 255, 102], [1.0, 0.2, 0.0, 0.4]),
        (format(ChannelOrder::Abgr, Snorm8), &[127, 0, 0x81, 0x80], [-1.0, -1.0, 0.0, 1.0]),
        (format(Rgba, Srgb8), &[188, 0, 255, 51], [0.5029, 0.0, 1.0, 0.2]),
        (format(ChannelOrder::Luminance, Unorm16), &[0x33, 0x33], [0.2, 0.2, 0.2, 1.0]),
        (format(ChannelOrder::A, Unorm8), &[51], [0.0, 0.0, 0.0, 0.2]),
        (format(Rg, Float16), &[0x00, 0x3e, 0x00, 0xc0], [1.5, -2.0, 0.0, 1.0]),
        (format(Rg, Sint16), &[0xfe, 0xff, 7, 0], bits([-2, 7, 0, 1])),
        (format(R, Uint32), &[1, 2, 0, 0], bits([513, 0, 0, 1])),
        (format(Rgb, Unorm565), &[0xe0, 0xff], [1.0, 1.0, 0.0, 1.0]),
        (format(Rgb, Unorm101010), &[0xff, 0x03, 0, 0], [0.0, 0.0, 1.0, 1.0]),
        (format(Rgb, Float32), &[0, 0, 0x80, 0x3f, 0, 0, 0, 0x40, 0, 0, 0x40, 0x40], [1.0, 2.0, 3.0, 1.0]),
        (format(Rgba, Bc1), &bc1, [0.0, 0.0, 1.0, 1.0]),
        (format(R, Bc4), &[255, 51, 0b1000, 0, 0, 0, 0, 0], [0.2, 0.0, 0.0, 1.0]),
    ];
    for chip in WITH_IMAGES {
        let rig = Rig::new(small(chip));
        for (format, texel, expected) in cases {
            // The last element of the last row is the only one that is not zero.
            let array = plane(&rig.device, format.size(), [70, 9]);
            let mut bytes =
                vec![0; array.level::<u8>(0).unwrap().extent().iter().product::<usize>() - texel.len()];
            bytes.extend(texel);
            rig.stream.upload_level(&array, 0, &bytes).unwrap();
            let [got] = rig.read(&sample_on(
                &rig,
                &rig.stream,
                &array.texture(format, Sampler::new()).unwrap(),
                [69.5, 8.5],
            ))[..] else {
                panic!()
            };
            let agrees = |(got, expected): (f32, f32)| match format.channel_type().is_integer() {
                true => got.to_bits() == expected.to_bits(),
                false => (got - expected).abs() < 1e-3,
            };
            assert!(got.into_iter().zip(expected).all(agrees), "{format:?} on {chip}: {got:?}");
        }
        let squares = plane(&rig.device, Format::B64, [2, 2]);
        rig.stream.upload_level(&squares, 0, [[0; 8], bc1, [0; 8], [0; 8]].as_flattened()).unwrap();
        let texture = squares.texture(format(Rgba, Bc1), Sampler::new()).unwrap();
        assert_eq!(rig.read(&sample_on(&rig, &rig.stream, &texture, [4.5, 0.5])), [[1.0, 0.0, 0.0, 1.0]]);
    }
}

#[test]
fn pitched_rows_and_buffers_are_textures() {
    each_with_images(|rig| {
        // The memory ends with the last texel of the last row.
        let values = rig.stream.upload(&Vec::from_iter((0..2 * 192 + 5).map(|value| value as f32))).unwrap();
        let rows =
            rig.device.image_layout(&Image::new(Dim::D2, Format::B32, [5, 3, 1]).with_pitch(768)).unwrap();
        let texture = rig
            .device
            .texture(&values, &rows, TexelFormat::R32F, Sampler::new().filter(Filter::Linear))
            .unwrap();
        assert_eq!(rig.read(&sample_on(rig, &rig.stream, &texture, [9.0, 2.0]))[0][0], 4.0 + 1.5 * 192.0);

        let texture = rig.device.buffer_texture(values.slice(3..6).unwrap(), TexelFormat::R32F).unwrap();
        let out = rig.device.alloc::<f32>(3).unwrap();
        rig.launch(&rig.kernel("textures", "fetch"), Launch::new(1, 3), (&out, &texture));
        assert_eq!(rig.read(&out), [3.0, 4.0, 5.0]);
    });
}

#[test]
fn a_buffer_texture_gives_zero_past_its_end() {
    for chip in WITH_IMAGES {
        let rig = Rig::new(small(chip));
        let (values, out) = (rig.stream.upload(&[7.0f32; 8]).unwrap(), rig.device.alloc::<f32>(4).unwrap());
        let texture = rig.device.buffer_texture(values.slice(..2).unwrap(), TexelFormat::R32F).unwrap();
        rig.launch(&rig.kernel("textures", "fetch"), Launch::new(1, 4), (&out, &texture));
        assert_eq!(rig.read(&out), [7.0, 7.0, 0.0, 0.0]);
    }
}

#[test]
fn a_surface_stores_to_its_level_alone() {
    each_setup(
        &WITH_IMAGES[1..],
        |machine| machine,
        |rig| {
            let array = rig.device.alloc_mipmapped(&Image::new(Dim::D2, Format::B32, [75, 41, 1])).unwrap();
            rig.stream.fill(array.bytes(), 0xff).unwrap();
            let surface = array.surface(View::new(format(R, Uint32)).with_level(2)).unwrap();
            rig.launch(&rig.kernel("textures", "store_places"), Launch::new(1, [18, 10]), (&surface,));
            let mut level = [0; 180];
            rig.stream.read_array(array.level(2).unwrap(), &mut level, Window::new([18, 10, 1])).unwrap();
            assert_eq!(level, std::array::from_fn(|index| (index % 18) as u32 | ((index / 18) as u32) << 16));
            let all = rig.stream.download(array.bytes().cast::<u32>()).unwrap();
            assert_eq!(all.iter().filter(|&&word| word != u32::MAX).count(), level.len());
        },
    );
}

#[test]
fn opencl_takes_images_and_samplers() {
    each_with_images(|rig| {
        let [from, to] = [Format::B32, Format::B32].map(|size| plane(&rig.device, size, [3, 2]));
        rig.stream
            .write_array(from.level(0).unwrap(), &[0.0f32, 2.0, 4.0, 8.0, 10.0, 12.0], Window::new([3, 2, 1]))
            .unwrap();
        let sampler = Sampler::new().filter(Filter::Linear).address_mode(AddressMode::Border);
        let (texture, surface) =
            (from.texture(TexelFormat::R32F, sampler).unwrap(), to.surface(TexelFormat::R32F).unwrap());
        let (shift, whole) = (rig.kernel("images", "shift"), Launch::new(1, [3, 2]));
        rig.launch(&shift, whole, (&texture, texture.sampler(), &surface, [1.0f32, 0.5]));
        let mut shifted = [0.0f32; 6];
        rig.stream.read_array(to.level(0).unwrap(), &mut shifted, Window::new([3, 2, 1])).unwrap();
        assert_eq!(shifted, [1.0, 3.0, 2.0, 9.0, 11.0, 6.0]);

        let (out, colours) = (rig.words(4), from.texture(format(Bgra, Unorm8), sampler).unwrap());
        rig.launch(&rig.kernel("images", "describe"), Launch::new(1, 1), (&out, &colours));
        assert_eq!(rig.read(&out), [3, 2, 1, 1]);

        let narrow = rig
            .device
            .buffer_texture(&rig.stream.upload(&[1u8, 2, 3, 250]).unwrap(), format(R, Uint8))
            .unwrap();
        let wide = rig.device.buffer_surface(&out, format(R, Uint32)).unwrap();
        rig.launch(&rig.kernel("images", "widen"), Launch::new(1, 4), (&narrow, &wide));
        assert_eq!(rig.read(&out), [1, 2, 3, 250]);

        let mismatch = |index, expected: &str, given: &str| Refusal::Argument {
            index,
            expected: expected.into(),
            given: given.into(),
        };
        let image = "a texture or a surface";
        assert_eq!(
            rig.refusal(&shift, whole, (&out, texture.sampler(), &surface, 0u64)),
            mismatch(0, image, "a pointer")
        );
        assert_eq!(
            rig.refusal(&shift, whole, (&texture, &texture, &surface, 0u64)),
            mismatch(1, "a sampler", image)
        );
    });
}

#[test]
fn texels_last_until_the_work_that_samples_them_is_over() {
    let rig = Rig::new(small("gfx1100"));
    let (held, unrelated) = (rig.new_stream(), rig.new_stream());
    let _never_opens = Gate::close(&rig, &unrelated);
    let gate = Gate::close(&rig, &held);
    let out = sample_on(&rig, &held, &constant(&rig.stream, 5.0), [0.0; 2]);
    assert_eq!(buffers(&rig.device), 3, "the texels, the place and the result");
    drop(constant(&rig.stream, 6.0));
    drop(gate);
    assert_eq!(held.download(&out).unwrap()[0][0], 5.0);
    held.synchronize().unwrap();
    assert_eq!(buffers(&rig.device), 1);
}

#[test]
fn a_graph_keeps_its_textures() {
    each_with_images(|rig| {
        let (out, place) =
            (rig.device.alloc::<[f32; 4]>(1).unwrap(), rig.stream.upload(&[0.0f32; 4]).unwrap());
        let (sample, texture) = (rig.kernel("textures", "sample"), constant(&rig.stream, 5.0));
        let record =
            || rig.launch_on(&rig.stream, &sample, Launch::new(1, 1), (&out, &texture, PLANE, &place));
        let mut graph = Graph::capture(&[&rig.stream], record).unwrap();
        drop(texture);
        for expected in [5.0, 6.0] {
            let _takes_any_freed_memory = constant(&rig.stream, 0.0);
            // SAFETY: the kernel writes one result.
            unsafe { rig.stream.launch_graph(&graph) }.unwrap();
            assert_eq!(rig.read(&out)[0][0], expected);
            graph.set_argument(graph.node_at(0).unwrap(), 1, constant(&rig.stream, 6.0)).unwrap();
        }
        drop(graph);
        rig.stream.synchronize().unwrap();
        assert!(!rig.frees_promptly || buffers(&rig.device) == 2);
    });
}

#[test]
fn a_launch_follows_another_streams_queued_write_of_the_texels() {
    let rig = Rig::new(small("gfx1100"));
    let (held, array) = (rig.new_stream(), plane(&rig.device, Format::B32, [1, 1]));
    let before = array.texture(TexelFormat::R32F, Sampler::new()).unwrap();
    let gate = Gate::close(&rig, &held);
    held.write_array(array.level(0).unwrap(), &[8.0f32], Window::new([1; 3])).unwrap();
    let out = sample_on(&rig, &rig.stream, &before, [0.0; 2]);
    assert!(!rig.stream.is_done().unwrap());
    drop(gate);
    assert_eq!(rig.read(&out)[0][0], 8.0);
}

#[test]
fn a_texture_known_by_its_address_shows_a_queued_write_of_the_texels() {
    let rig = Rig::new(small("gfx1100"));
    for is_taken_first in [true, false] {
        let (held, array) = (rig.new_stream(), plane(&rig.device, Format::B32, [1, 1]));
        let texture = array.texture(TexelFormat::R32F, Sampler::new()).unwrap();
        let (out, place) =
            (rig.device.alloc::<[f32; 4]>(1).unwrap(), rig.stream.upload(&[[0f32; 4]]).unwrap());
        let (sample, early) = (rig.kernel("textures", "sample"), is_taken_first.then(|| texture.address()));
        let gate = Gate::close(&rig, &held);
        held.write_array(array.level(0).unwrap(), &[8.0f32], Window::new([1; 3])).unwrap();
        let handle = doorbell::Arg::pointer(early.unwrap_or_else(|| texture.address()));
        rig.launch(&sample, Launch::new(1, 1), (&out, handle, PLANE, &place));
        assert!(rig.stream.synchronize_timeout(std::time::Duration::from_millis(20)).is_err());
        drop(gate);
        assert_eq!(rig.read(&out)[0][0], 8.0);
    }
}

#[test]
fn a_graph_follows_a_later_queued_write_of_the_texels() {
    let rig = Rig::new(small("gfx1100"));
    let (held, array) = (rig.new_stream(), plane(&rig.device, Format::B32, [1, 1]));
    let texture = array.texture(TexelFormat::R32F, Sampler::new()).unwrap();
    let (out, place) = (rig.device.alloc::<[f32; 4]>(1).unwrap(), rig.stream.upload(&[[0f32; 4]]).unwrap());
    let (sample, mut graph) = (rig.kernel("textures", "sample"), rig.device.graph());
    let command = doorbell::Command::launch(&sample, Launch::new(1, 1), (&out, &texture, PLANE, &place));
    graph.add(command.unwrap(), &[]).unwrap();

    let gate = Gate::close(&rig, &held);
    held.write_array(array.level(0).unwrap(), &[8.0f32], Window::new([1; 3])).unwrap();
    // SAFETY: the kernel writes one sample.
    unsafe { rig.stream.launch_graph(&graph) }.unwrap();
    assert!(rig.stream.synchronize_timeout(std::time::Duration::from_millis(20)).is_err());
    drop(gate);
    assert_eq!(rig.read(&out)[0][0], 8.0);
}

#[test]
fn a_failed_stream_lets_go_of_its_textures() {
    let rig = Rig::new(small("gfx1100"));
    let doomed = rig.new_stream();
    let _gate = Gate::close(&rig, &doomed);
    drop(sample_on(&rig, &doomed, &constant(&rig.stream, 1.0), [0.0; 2]));
    doomed.abort();
    assert_eq!(rig.read(&sample_on(&rig, &rig.stream, &constant(&rig.stream, 2.0), [0.0; 2]))[0][0], 2.0);
    crate::eventually(|| buffers(&rig.device) == 0);
}

#[test]
fn threads_share_a_texture_and_make_their_own() {
    let rig = Rig::new(small("gfx1100").chaos(3));
    let shared = constant(&rig.stream, -1.0);
    thread::scope(|scope| {
        for first in [0.0, 100.0, 200.0] {
            let (rig, shared, stream) = (&rig, &shared, rig.new_stream());
            scope.spawn(move || {
                for value in [first, first + 1.0, first + 2.0] {
                    let outs = [&constant(&stream, value), shared]
                        .map(|texture| sample_on(rig, &stream, texture, [0.0; 2]));
                    assert_eq!(outs.map(|out| stream.download(&out).unwrap()[0][0]), [value, -1.0]);
                }
            });
        }
    });
}

#[test]
fn a_texture_belongs_to_one_device_and_may_view_a_peers_memory() {
    let rig = Rig::new(small("gfx1100x2"));
    let (other, fetch) = (rig.other_stream(), rig.kernel("textures", "fetch"));
    let theirs = other.upload(&[4.0f32]).unwrap();
    let on_peer = other.device().buffer_texture(&theirs, TexelFormat::R32F).unwrap();
    assert_eq!(
        rig.refusal(&fetch, Launch::new(1, 1), (Arg::NULL, &on_peer)),
        Refusal::UnreachableBuffer { index: 1 }
    );
    assert_refused(rig.device.buffer_texture(&theirs, TexelFormat::R32F), "not been shared with device 0");

    theirs.share_with(&rig.device).unwrap();
    let (texture, out) =
        (rig.device.buffer_texture(&theirs, TexelFormat::R32F).unwrap(), rig.device.alloc::<f32>(1).unwrap());
    drop((theirs, on_peer));
    rig.launch(&fetch, Launch::new(1, 1), (&out, texture));
    assert_eq!(rig.read(&out), [4.0]);
}

#[test]
fn what_the_hardware_cannot_take_is_named() {
    let rig = Rig::new(small("gfx1100"));
    let (device, nearest, floats) = (&rig.device, Sampler::new(), TexelFormat::R32F);
    let array = device.alloc_mipmapped(&Image::new(Dim::D2, Format::B32, [8, 8, 1])).unwrap();
    assert_refused(array.texture(View::new(floats).with_level(4), nearest), "the first level is 4");
    assert_refused(array.texture(View::new(floats).with_layers(0..2), nearest), "the end of the layers is 2");
    assert_refused(array.texture(TexelFormat::RGBA32F, nearest), "another size");
    assert_refused(
        array.texture(format(R, Uint32), nearest.filter(Filter::Linear)),
        "integers cannot be filtered",
    );
    assert_refused(array.texture(floats, nearest.address_mode(AddressMode::Wrap)), "normalised coordinates");
    assert_refused(array.texture(floats, nearest.level_clamp(2.0, 1.0)), "level clamp");
    assert_refused(array.surface(TexelFormat::RGBA8_SRGB), "cannot store");

    let (memory, pitched) = (device.alloc::<u8>(1024).unwrap(), |pitch| {
        Image::new(Dim::D2, Format::B32, [65, 2, 1]).with_pitch(pitch)
    });
    let rows = device.image_layout(&pitched(512)).unwrap();
    assert_refused(device.image_layout(&pitched(260)), "the pitch is 0x104");
    assert_refused(device.image_layout(&pitched(256)), "the pitch in elements is 64");
    assert_refused(device.surface(memory.slice(4..).unwrap(), &rows, floats), "multiple of 256");
    assert_refused(device.surface(memory.slice(..771).unwrap(), &rows, floats), "takes 772 bytes");
    assert_refused(device.buffer_texture(memory.slice(..3).unwrap(), floats), "the number of texels is 0");
    assert_refused(device.buffer_texture(&memory, TexelFormat::RGBA8_SRGB), "a buffer image");

    let reduced = Rig::new(small("gfx90a"));
    let volume = Image::new(Dim::D3, Format::B32, [4, 4, 2]);
    let texture = |image, sampler| reduced.device.alloc_mipmapped(&image)?.texture(floats, sampler);
    assert_refused(texture(volume, nearest), "one level");
    assert_refused(texture(volume.with_levels(1), nearest.filter(Filter::Linear)), "cannot filter volumes");
    assert_refused(reduced.device.surface(&reduced.words(256), &rows, floats), "another kind of chip");

    let without = Rig::new(small("gfx942"));
    assert_refused(without.device.buffer_texture(&without.words(1), floats), "lack texture hardware");
}
