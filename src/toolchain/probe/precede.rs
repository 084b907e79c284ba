//! What the probes for Linux share. `--wrap=NAME` has the linker send calls to `__wrap_NAME`, and give
//! the function itself the name `__real_NAME`: <https://sourceware.org/binutils/docs/ld/Options.html>

/// Defines `$wrapper`, which does `$first` and then calls `$real`.
macro_rules! precede {
    ($wrapper:ident, $real:ident($($name:ident: $type:ty),*) -> $result:ty, $first:expr) => {
        extern "C" {
            fn $real($($name: $type),*) -> $result;
        }

        #[no_mangle]
        pub unsafe extern "C" fn $wrapper($($name: $type),*) -> $result {
            $first;
            $real($($name),*)
        }
    };
}
