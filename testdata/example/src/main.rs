use std::process::ExitCode;

fn main() -> ExitCode {
    let expression = std::env::args().skip(1).collect::<Vec<_>>().join(" ");
    match calc::evaluate(&expression) {
        Ok(value) => {
            println!("{value}");
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("calc: {error}");
            ExitCode::FAILURE
        }
    }
}
