//! Resetting the bus of a card whose functions cannot be reset singly.
//!
//! libvirt's own reset reports success and does nothing for a device that vfio-pci holds. Asked directly, the
//! kernel checks that the bus has no other user, restores the card's configuration, and says whether it worked.

use std::{
    ffi::CString,
    fs::File,
    io,
    os::fd::{AsRawFd, FromRawFd, RawFd},
};

use libc::{Ioctl, c_int};

// From linux/vfio.h.
const FIRST_REQUEST: Ioctl = (b';' as Ioctl) << 8 | 100;
const SET_IOMMU: Ioctl = FIRST_REQUEST + 2;
const GROUP_SET_CONTAINER: Ioctl = FIRST_REQUEST + 4;
const GROUP_GET_DEVICE_FD: Ioctl = FIRST_REQUEST + 6;
const DEVICE_PCI_HOT_RESET: Ioctl = FIRST_REQUEST + 13;
const TYPE1V2_IOMMU: libc::c_ulong = 3;

/// `struct vfio_pci_hot_reset`, with one group as the proof of ownership.
#[repr(C)]
struct HotReset {
    size: u32,
    flags: u32,
    group_count: u32,
    group: RawFd,
}

/// All of the IOMMU group must be bound to vfio-pci, and open nowhere else.
#[expect(unsafe_code)]
pub fn reset_bus(iommu_group: u32, address: &str) -> io::Result<()> {
    let open = |path: &str| File::options().read(true).write(true).open(path);
    let files = (open("/dev/vfio/vfio")?, open(&format!("/dev/vfio/{iommu_group}"))?);
    let (container, group, address) = (files.0.as_raw_fd(), files.1.as_raw_fd(), CString::new(address)?);
    let request = HotReset { size: size_of::<HotReset>() as u32, flags: 0, group_count: 1, group };
    // SAFETY: each argument has the type that its request reads, and outlives the call.
    // The device's descriptor is new, so the file is its only owner.
    unsafe {
        checked(libc::ioctl(group, GROUP_SET_CONTAINER, &raw const container))?;
        checked(libc::ioctl(container, SET_IOMMU, TYPE1V2_IOMMU))?;
        let device = File::from_raw_fd(checked(libc::ioctl(group, GROUP_GET_DEVICE_FD, address.as_ptr()))?);
        checked(libc::ioctl(device.as_raw_fd(), DEVICE_PCI_HOT_RESET, &raw const request))?;
    }
    Ok(())
}

fn checked(returned: c_int) -> io::Result<c_int> {
    if returned < 0 { Err(io::Error::last_os_error()) } else { Ok(returned) }
}
