//! A class for a JPEG or PNG file.

use std::{borrow::Cow, io::Cursor};

use anser_tensor::{Datatype, Dim, Signature, Tensor, sample::PICTURE};
use base64::{Engine, prelude::BASE64_STANDARD};
use image::{DynamicImage, ImageDecoder, ImageReader, ImageResult, Limits, imageops};

use super::Head;
use crate::model::Model;

const MAX_SIDE: u32 = 16_384;
/// Decoded, which is 85 million pixels of a JPEG.
const MAX_BYTES: u64 = 256 << 20;
const LARGEST_INPUT_SIDE: usize = 2048;
/// A small file can make a large tensor, so a request's pictures are not all held at once.
const PICTURES_PER_RUN: usize = 32;

pub struct PictureClassifier {
    head: Head,
    height: usize,
    width: usize,
    signature: Signature,
}

impl PictureClassifier {
    pub(super) fn new(head: Head) -> Result<Self, String> {
        if let [only] = &head.network.signature().inputs[..]
            && let Some(&[Dim::Variable(_), Dim::Fixed(height), Dim::Fixed(width), Dim::Fixed(3)]) =
                only.dims.as_deref()
            && only.datatype == Datatype::Uint8
            && [height, width].iter().all(|side| (1..=LARGEST_INPUT_SIDE).contains(side))
        {
            return Ok(Self { signature: head.signature(&[PICTURE]), head, height, width });
        }
        Err(format!(
            "an image classifier's one input is UINT8 [-1, height, width, 3], with sides of up to {LARGEST_INPUT_SIDE}"
        ))
    }

    fn pixels(&self, file: &[u8]) -> ImageResult<Vec<u8>> {
        // JSON cannot carry bytes. No picture's own bytes are valid Base64.
        let file = BASE64_STANDARD.decode(file).map_or(Cow::Borrowed(file), Cow::Owned);
        let (mut reader, mut limits) = (ImageReader::new(Cursor::new(file)).with_guessed_format()?, Limits::default());
        (limits.max_image_width, limits.max_image_height, limits.max_alloc) =
            (Some(MAX_SIDE), Some(MAX_SIDE), Some(MAX_BYTES));
        reader.limits(limits.clone());
        let mut decoder = reader.into_decoder()?;
        // A grey picture grows when it is made RGB.
        let (width, height) = decoder.dimensions();
        limits.reserve(decoder.total_bytes().max(3 * u64::from(width) * u64::from(height)))?;
        let (orientation, mut picture) = (decoder.orientation()?, DynamicImage::from_decoder(decoder)?);
        picture.apply_orientation(orientation);
        // This filter is Pillow's bicubic one.
        Ok(imageops::resize(&picture.into_rgb8(), self.width as u32, self.height as u32, imageops::CatmullRom)
            .into_raw())
    }
}

impl Model for PictureClassifier {
    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn run(&mut self, inputs: &[Tensor]) -> Result<Vec<Tensor>, String> {
        let (files, mut probabilities) = (Vec::from_iter(inputs.iter().flat_map(Tensor::strings)), Vec::new());
        for files in files.chunks(PICTURES_PER_RUN) {
            let pixels = files.iter().map(|file| self.pixels(file)).collect::<Result<Vec<_>, _>>();
            let pixels =
                pixels.map_err(|error| format!("input '{PICTURE}' cannot be read as a JPEG or PNG file: {error}"))?;
            let batch =
                Tensor::new(Datatype::Uint8, [files.len(), self.height, self.width, 3].into(), pixels.concat().into());
            let outputs = self.head.network.run(&[batch.map_err(|error| format!("the picture {error}"))?])?;
            probabilities.extend(self.head.probabilities(&outputs, &[files.len()])?);
        }
        self.head.classes(&probabilities)
    }
}
