//! Textures and surfaces: descriptors that kernels can read, which keep the texels that they describe alive.

use std::sync::Arc;

use doorbell_mip::{
    self as mip, Dim, ImageDescriptor, Layout, Sampler, SamplerDescriptor, TexelFormat, View,
};
use zerocopy::IntoBytes;

use super::arguments::AsArg;
use super::array_slice::check_holds;
use super::buffer::Buffer;
use super::deferred::{Deferred, Release};
use super::device::Device;
use super::slice::Slice;
use crate::agent::GpuAddress;
use crate::code::{Arg, ArgValue, Plain, Pointee};
use crate::error::{Error, Result};
use crate::memory::{Alignment, Grain, Storage};
use crate::timeline::{Retainer, Uses};

/// HIP's device code finds the sampler right behind the image.
const SAMPLER_OFFSET: usize = size_of::<ImageDescriptor>();

/// An image and a sampler. A kernel takes it as a `hipTextureObject_t` or as any of OpenCL's image types.
///
/// It keeps its texels alive, and can be dropped at any time, as a [`Buffer`] can.
///
/// ```
/// # use doorbell::mip::{Dim, Filter, Format, Image, Sampler, TexelFormat};
/// # let machine = doorbell_sim::Machine::new("gfx1100")?;
/// # let device = doorbell::Context::builder().driver(machine.driver()).open()?.device(0)?;
/// let array = device.alloc_mipmapped(&Image::new(Dim::D2, Format::B32, [640, 480, 1]))?;
/// let trilinear = Sampler::new().normalized().filter(Filter::Linear).mip_filter(Filter::Linear);
/// let texture = array.texture(TexelFormat::RGBA8, trilinear)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[doc(alias = "hipTextureObject_t")]
#[derive(Debug)]
pub struct Texture(Deferred<Descriptors>);

/// An image that kernels load from and store to, by whole coordinates. A kernel takes it as a
/// `hipSurfaceObject_t` or as any of OpenCL's image types. It keeps its texels alive, as a [`Texture`] does.
#[doc(alias = "hipSurfaceObject_t")]
#[derive(Debug)]
pub struct Surface(Deferred<Descriptors>);

/// Work that uses the descriptors holds this, and through it the texels.
#[derive(Debug)]
struct Descriptors {
    /// In pinned host memory, so that writing them waits for no GPU.
    storage: Storage,
    texels: Arc<Retainer>,
}

impl Release for Descriptors {
    fn bytes(&self) -> usize {
        self.storage.bytes()
    }
}

impl Device {
    /// A texture over an image that `layout` arranges in memory of your own, such as
    /// [pitched](mip::Image::with_pitch) rows. The layout is from [`image_layout`](Self::image_layout).
    pub fn texture<'a, T: Plain + 'a>(
        &self,
        memory: impl Into<Slice<'a, T>>,
        layout: &Layout,
        view: impl Into<View>,
        sampler: Sampler,
    ) -> Result<Texture> {
        let (memory, view) = (memory.into().cast(), view.into());
        let image = self.describe_image(memory, layout, &view)?;
        if sampler.blends() && view.format().channel_type().is_integer() {
            return Err(Error::Invalid("integers cannot be filtered: view them as Unorm or Snorm".into()));
        }
        if sampler.blends() && layout.image().dim() == Dim::D3 && !layout.chip().filters_volumes() {
            return Err(mip::Error::Unsupported("gfx90a cannot filter volumes").into());
        }
        self.place_descriptors(memory, image, Some(sampler.descriptor_for(layout, &view)?)).map(Texture)
    }

    /// As [`texture`](Self::texture), for a surface.
    pub fn surface<'a, T: Plain + 'a>(
        &self,
        memory: impl Into<Slice<'a, T>>,
        layout: &Layout,
        view: impl Into<View>,
    ) -> Result<Surface> {
        let (memory, view) = (memory.into().cast(), view.into());
        check_storable(view.format())?;
        self.place_descriptors(memory, self.describe_image(memory, layout, &view)?, None).map(Surface)
    }

    /// A texture over as many texels as a buffer holds, for `tex1Dfetch` or an `image1d_buffer_t`. It is
    /// fetched by index, with no filter, and gives 0 past its end.
    pub fn buffer_texture<'a, T: Plain + 'a>(
        &self,
        memory: impl Into<Slice<'a, T>>,
        format: TexelFormat,
    ) -> Result<Texture> {
        let memory = memory.into().cast();
        let sampler = Sampler::new().descriptor(self.image_chip()?)?;
        self.place_descriptors(memory, self.describe_buffer(memory, format)?, Some(sampler)).map(Texture)
    }

    /// As [`buffer_texture`](Self::buffer_texture), for an `image1d_buffer_t` that is written.
    pub fn buffer_surface<'a, T: Plain + 'a>(
        &self,
        memory: impl Into<Slice<'a, T>>,
        format: TexelFormat,
    ) -> Result<Surface> {
        let memory = memory.into().cast();
        check_storable(format)?;
        self.place_descriptors(memory, self.describe_buffer(memory, format)?, None).map(Surface)
    }

    pub(super) fn image_chip(&self) -> Result<mip::Chip> {
        Ok(mip::Chip::from_device(self.gpu().target_version, self.agent().details()?.addr_config)?)
    }

    fn describe_image(&self, memory: Slice<'_, u8>, layout: &Layout, view: &View) -> Result<ImageDescriptor> {
        if layout.chip() != self.image_chip()? {
            return Err(Error::Invalid("the image was laid out for another kind of chip".into()));
        }
        check_holds(memory, layout)?;
        Ok(view.descriptor(layout, memory.gpu_address().0)?)
    }

    fn describe_buffer(&self, memory: Slice<'_, u8>, format: TexelFormat) -> Result<ImageDescriptor> {
        let texels = memory.len() / format.bytes() as usize;
        let too_many = |_| Error::Invalid(format!("a buffer image has fewer than 2^32 texels, not {texels}"));
        let texels = texels.try_into().map_err(too_many)?;
        Ok(mip::buffer_descriptor(self.image_chip()?, memory.gpu_address().0, texels, format)?)
    }

    fn place_descriptors(
        &self,
        texels: Slice<'_, u8>,
        image: ImageDescriptor,
        sampler: Option<SamplerDescriptor>,
    ) -> Result<Deferred<Descriptors>> {
        self.check_same_context(texels.owner)?;
        if !texels.mapped_devices().intersects(self.agent().only()) {
            return Err(Error::Invalid(format!(
                "the texels have not been shared with device {}",
                self.index()
            )));
        }
        if texels.confined_to.is_some() {
            // Virtual memory can be unmapped under a texture, and that must wait for any work that may use it.
            texels.uses.expose();
        }
        let bytes = SAMPLER_OFFSET + size_of::<SamplerDescriptor>();
        let buffer = Buffer::<u8>::pooled(self, &self.pools().host, bytes, Grain::Fine, Alignment::Usual)?;
        let storage = buffer.storage.into_inner();
        let memory = storage.mapping.host_visible().expect("the CPU maps the host pool");
        memory.write(storage.offset, image.0.as_bytes())?;
        memory.write(storage.offset + SAMPLER_OFFSET, sampler.map_or([0; 8], |words| words.0).as_bytes())?;
        self.agent().foreign_writes.note();
        let mut view = Deferred::new(self, Descriptors { storage, texels: texels.uses.retain() });
        view.uses = Uses::of_view(view.texels.clone());
        Ok(view)
    }
}

fn check_storable(format: TexelFormat) -> Result<()> {
    if format.is_writable() {
        return Ok(());
    }
    let (order, channel_type) = (format.order(), format.channel_type());
    Err(Error::Invalid(format!("kernels cannot store to the format {order:?} {channel_type:?}")))
}

impl Deferred<Descriptors> {
    fn gpu_address(&self) -> GpuAddress {
        self.storage.mapping.address() + self.storage.offset
    }

    fn expose(&self) -> u64 {
        self.uses.expose();
        self.texels.uses.expose();
        self.gpu_address().0
    }

    fn argument(&self, pointee: Pointee, offset: usize) -> Arg<'_> {
        // A launch follows the queued writes of its arguments, and these stand for the texels.
        if self.texels.uses.has_queued_write()
            && let Some(write) = self.texels.uses.queued_write()
        {
            self.uses.set_queued_write(write);
        }
        Arg(ArgValue::Pointer {
            address: self.gpu_address() + offset,
            len: usize::MAX,
            pointee,
            mapped_devices: self.device.agent().only(),
            uses: Some(&self.uses),
        })
    }
}

impl Texture {
    /// Its sampler alone, for an OpenCL `sampler_t`. Any image can be sampled with it.
    pub fn sampler(&self) -> Arg<'_> {
        self.0.argument(Pointee::Sampler, SAMPLER_OFFSET)
    }

    /// Its `hipTextureObject_t`, for structures. See [`Buffer::address`] for what that costs.
    pub fn address(&self) -> u64 {
        self.0.expose()
    }

    /// The device whose kernels can use it.
    pub fn device(&self) -> &Device {
        &self.0.device
    }
}

impl Surface {
    /// Its `hipSurfaceObject_t`, for structures. See [`Buffer::address`] for what that costs.
    pub fn address(&self) -> u64 {
        self.0.expose()
    }

    /// The device whose kernels can use it.
    pub fn device(&self) -> &Device {
        &self.0.device
    }
}

impl AsArg for Texture {
    fn as_arg(&self) -> Arg<'_> {
        self.0.argument(Pointee::Image, 0)
    }
}

impl AsArg for Surface {
    fn as_arg(&self) -> Arg<'_> {
        self.0.argument(Pointee::Image, 0)
    }
}
