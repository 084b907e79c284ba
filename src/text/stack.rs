//! Room for reading Rust source.

/// Reading recurses as deep as the source nests, and each term of a sum is a level. Only the pages
/// that are used take memory.
const STACK_SIZE: usize = 256 << 20;

/// Runs `read`, which parses one file, on a thread of its own. The thread has enough stack for
/// generated code, and its end frees proc-macro2's copy of the file, which is thread-local.
pub fn isolated<T: Send>(read: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| {
        // The name is in the message if even this stack overflows.
        let builder = std::thread::Builder::new().name("reading nested Rust source".to_owned());
        let thread = builder.stack_size(STACK_SIZE).spawn_scoped(scope, read);
        let result = thread.expect("the system has a thread to spare").join();
        result.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
