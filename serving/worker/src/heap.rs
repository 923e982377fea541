//! An engine frees all that a run allocates. Left alone, glibc hands that back, and the next run faults it in again.
#![expect(unsafe_code)]

/// The most that glibc takes from its heap, and how much of the heap may lie unused.
const LARGEST_KEPT_BYTES: i32 = 32 << 20;
const KEPT_BYTES: i32 = 128 << 20;

/// Call it before any thread starts.
pub fn keep_between_runs() {
    for (option, value) in
        [(libc::M_ARENA_MAX, 1), (libc::M_MMAP_THRESHOLD, LARGEST_KEPT_BYTES), (libc::M_TRIM_THRESHOLD, KEPT_BYTES)]
    {
        // SAFETY: these only set the allocator's parameters, and no other thread is using it.
        unsafe { libc::mallopt(option, value) };
    }
}

/// For after a load or an unload, whose memory no run will want.
pub fn give_back() {
    // SAFETY: it has no preconditions.
    unsafe { libc::malloc_trim(0) };
}
