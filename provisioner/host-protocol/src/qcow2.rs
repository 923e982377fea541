//! Checking that an image stands alone. One that names another file would have QEMU read that for a guest.

/// The header of version 3, up to its incompatible features. See `docs/interop/qcow2.rst` in QEMU.
pub const HEADER_BYTES: usize = 80;
const MAGIC: &[u8] = b"QFI\xfb";
const MARKED_CORRUPT: u64 = 1 << 1;
const EXTERNAL_DATA: u64 = 1 << 2;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Flaw {
    #[error("it is not a qcow2 image; `qemu-img convert -O qcow2` makes one")]
    OtherFormat,
    #[error("it has a backing file; `qemu-img convert -O qcow2` makes one that stands alone")]
    BackingFile,
    #[error("its data is in another file; `qemu-img convert -O qcow2` makes one that stands alone")]
    ExternalData,
    #[error("it is encrypted")]
    Encrypted,
    #[error("it is marked as corrupt")]
    Corrupt,
}

/// The size of the disk that a guest sees, from the start of a sound image.
pub fn disk_size(start: &[u8]) -> Result<u64, Flaw> {
    let header = start.get(..HEADER_BYTES).filter(|header| header.starts_with(MAGIC)).ok_or(Flaw::OtherFormat)?;
    let number = |at: std::ops::Range<usize>| header[at].iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte));
    let (backing_offset, size, encryption) = (number(8..16), number(24..32), number(32..36));
    let features = match number(4..8) {
        2 => 0,
        3 => number(72..80),
        _ => return Err(Flaw::OtherFormat),
    };
    match () {
        () if backing_offset != 0 => Err(Flaw::BackingFile),
        () if features & EXTERNAL_DATA != 0 => Err(Flaw::ExternalData),
        () if features & MARKED_CORRUPT != 0 => Err(Flaw::Corrupt),
        () if encryption != 0 => Err(Flaw::Encrypted),
        () => Ok(size),
    }
}
