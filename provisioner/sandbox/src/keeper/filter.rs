//! The system calls that no workload needs, and that have led out of containers before.

use std::{collections::BTreeMap, io};

use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

#[rustfmt::skip]
const REFUSED: &[libc::c_long] = &[
    libc::SYS_mount, libc::SYS_umount2, libc::SYS_pivot_root, libc::SYS_fsopen, libc::SYS_fsconfig, libc::SYS_fsmount,
    libc::SYS_fspick, libc::SYS_move_mount, libc::SYS_open_tree, libc::SYS_mount_setattr, libc::SYS_setns, libc::SYS_unshare,
    libc::SYS_bpf, libc::SYS_perf_event_open, libc::SYS_userfaultfd, libc::SYS_io_uring_setup, libc::SYS_io_uring_enter,
    libc::SYS_io_uring_register, libc::SYS_add_key, libc::SYS_request_key, libc::SYS_keyctl, libc::SYS_open_by_handle_at,
    libc::SYS_init_module, libc::SYS_finit_module, libc::SYS_delete_module, libc::SYS_kexec_load, libc::SYS_syslog,
    libc::SYS_quotactl, libc::SYS_acct, libc::SYS_swapon, libc::SYS_swapoff, libc::SYS_reboot, libc::SYS_fanotify_init,
];
/// A vsock, for one, belongs to no network namespace.
const SOCKET_FAMILIES: [i32; 4] = [libc::AF_UNIX, libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];
/// Each call has a second number, for the x32 interface.
const X32: libc::c_long = 0x4000_0000;

/// As bubblewrap reads it. On a disk that is only measured, one call to `fallocate` could take all that the host has.
pub fn program(disks_are_bounded: bool) -> io::Result<Vec<u8>> {
    let compile = || {
        let unlike = |family: i32| SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Ne, family as u64);
        let other_family = SeccompRule::new(SOCKET_FAMILIES.into_iter().map(unlike).collect::<Result<_, _>>()?)?;
        let refused = REFUSED
            .iter()
            .copied()
            .chain((!disks_are_bounded).then_some(libc::SYS_fallocate))
            .map(|call| (call, vec![]));
        let rules = refused.chain([(libc::SYS_socket, vec![other_family])]);
        let rules: BTreeMap<_, _> =
            rules.flat_map(|(call, rules)| [(call | X32, rules.clone()), (call, rules)]).collect();
        // With this answer libc does `fallocate` by writing.
        let refusal = SeccompAction::Errno(libc::EOPNOTSUPP.cast_unsigned());
        BpfProgram::try_from(SeccompFilter::new(
            rules,
            SeccompAction::Allow,
            refusal,
            std::env::consts::ARCH.try_into()?,
        )?)
    };
    let instructions = compile().map_err(io::Error::other)?.into_iter();
    Ok(instructions
        .flat_map(|it| [&it.code.to_ne_bytes()[..], &[it.jt, it.jf], &it.k.to_ne_bytes()].concat())
        .collect())
}
