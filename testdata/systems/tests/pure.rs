//! No test here runs after every edit, so this binary need not be built for each.

#[test]
fn calls_third() {
    std::hint::black_box(systems::third());
}

/// An edit to this type has the binary compiled, and changes none of its code.
pub type Named = systems::Unused;
