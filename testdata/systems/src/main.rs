use std::io::Read;

fn before_kill() {
    println!("300");
    let _ = std::io::stdin().read(&mut [0]);
}

fn before_exit() {
    println!("400");
    std::process::exit(0);
}

fn main() {
    match std::env::args().nth(1).unwrap().as_str() {
        "read" => println!("{}", std::fs::read_to_string("data/childs.txt").unwrap()),
        "variable" => println!("{:?}", std::env::var("OF_CHILD")),
        "wait" => before_kill(),
        _ => before_exit(),
    }
}
