//! Calls `shared` both through `dump` and by itself.

fn main() {
    println!("{}", reach::debug::dump(1) + reach::shared());
}
