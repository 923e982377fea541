//! A batch frees its requests' memory all at once, which overflows glibc's small caches. jemalloc takes half the time.

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// Addresses that are freed but retained would count against a worker's limit of memory.
#[expect(unsafe_code)]
// SAFETY: jemalloc declares this name as a pointer to a C string, and only reads it.
#[unsafe(export_name = "_rjem_malloc_conf")]
static OPTIONS: &[u8; 13] = b"retain:false\0";

/// Starts the threads that hand back what idle threads have freed. A worker must have none before it is confined.
pub fn give_back_when_idle() {
    if let Err(error) = tikv_jemalloc_ctl::background_thread::write(true) {
        tracing::warn!("freed memory is kept while the server is idle: {error}");
    }
}
