fn main() {
    match std::env::args().nth(1).as_deref() {
        Some("abort") => panics::aborts(),
        _ => panics::exits(),
    }
}
