fn main() {
    for argument in std::env::args().skip(1) {
        println!("{}", constructs::double(argument.len() as u32));
    }
}
