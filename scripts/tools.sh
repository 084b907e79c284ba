# shellcheck shell=bash
# Functions that install what the other scripts need, if it is missing.

has() { command -v "$1" >/dev/null; }

need_nextest() {
    cargo nextest --version >/dev/null 2>&1 || cargo install --locked cargo-nextest
}

# Installs Debian packages. Fails where that is not possible.
debian_install() {
    has apt-get || return 1
    local as_root=()
    [ "$(id -u)" = 0 ] || as_root=(sudo)
    "${as_root[@]}" apt-get update -qq && "${as_root[@]}" apt-get install -y -qq "$@"
}

# Sets LLVM_COV and LLVM_PROFDATA to tools of the compiler's LLVM version.
need_llvm_tools() {
    [ -z "${LLVM_COV:-}" ] || [ -z "${LLVM_PROFDATA:-}" ] || return 0
    local major bundled
    major=$(rustc -vV | sed -n 's/^LLVM version: \([0-9]*\).*/\1/p')
    bundled=$(rustc --print target-libdir)/../bin
    if ! has "$bundled/llvm-cov" && ! has "llvm-cov-$major"; then
        rustup component add llvm-tools || debian_install "llvm-$major" || {
            echo "error: install llvm-cov $major, and set LLVM_COV and LLVM_PROFDATA" >&2
            return 1
        }
    fi
    if has "$bundled/llvm-cov"; then
        export LLVM_COV=$bundled/llvm-cov LLVM_PROFDATA=$bundled/llvm-profdata
    else
        export LLVM_COV=llvm-cov-$major LLVM_PROFDATA=llvm-profdata-$major
    fi
}

# Prints the directory with the cargo and rustc of a Rust release, from rustup or conda-forge.
rust_release() {
    local prefix=$PWD/target/rust-$1
    if [ -x "$prefix/bin/rustc" ]; then
        echo "$prefix/bin"
    elif RUSTUP_MAX_RETRIES=0 rustup toolchain install --profile minimal --no-self-update "$1" &>/dev/null; then
        dirname "$(rustup which --toolchain "$1" rustc)"
    else
        micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge "rust=$1" >&2 &&
            echo "$prefix/bin"
    fi
}

# The other systems that the code must compile for.
CROSS_TARGETS=(aarch64-apple-darwin x86_64-pc-windows-msvc)

# Prints the directory with a cargo and a rustc that have the standard library of each of those.
# They can compile, but have no SDK to link with. conda-forge has both libraries for few releases.
cross_rust() {
    local prefix=$PWD/target/rust-cross release=1.96.0 packages=() target
    if [ -x "$prefix/bin/rustc" ]; then
        echo "$prefix/bin"
    elif RUSTUP_MAX_RETRIES=0 rustup target add "${CROSS_TARGETS[@]}" &>/dev/null; then
        dirname "$(rustup which rustc)"
    else
        for target in "${CROSS_TARGETS[@]}"; do
            packages+=("rust-std-$target=$release")
        done
        micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge \
            "rust=$release" "${packages[@]}" >&2 && echo "$prefix/bin"
    fi
}
