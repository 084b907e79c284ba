//! Takes some steps, says so, and waits for the end of its input.

fn main() {
    processes::steps(std::env::args().nth(1).unwrap().parse().unwrap());
    println!();
    std::io::read_to_string(std::io::stdin()).unwrap();
}
