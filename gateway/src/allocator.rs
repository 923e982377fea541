//! A batch frees its requests' memory all at once, which overflows glibc's small caches.

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// Addresses that are freed but retained would count against a worker's limit of memory. And with the usual ten
/// seconds before freed pages are handed back, an idle server kept 20 MB from its start.
#[expect(unsafe_code)]
// SAFETY: jemalloc declares this name as a pointer to a C string, and only reads it.
#[unsafe(export_name = "_rjem_malloc_conf")]
static OPTIONS: &[u8; 33] = b"retain:false,dirty_decay_ms:1000\0";

/// Starts the threads that hand back what idle threads have freed. A worker must have none before it is confined.
pub fn give_back_when_idle() {
    if let Err(error) = tikv_jemalloc_ctl::background_thread::write(true) {
        tracing::warn!("freed memory is kept while the server is idle: {error}");
    }
}
