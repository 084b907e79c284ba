fn main() {
    match std::env::args().nth(1).as_deref() {
        Some("fail") => panic!("the sample is missing"),
        Some(file) => {
            let number = std::fs::read_to_string(file).unwrap();
            println!("{}", reach::run(number.trim().parse().unwrap()));
        }
        None => println!("{}", reach::never_run(&[1])),
    }
}
