//! tokio's side of the jobs in ../../../common/job.h, and of rota-micro's cases.

mod micro;
mod serve;
mod work;

use std::error::Error;

type Outcome<T> = Result<T, Box<dyn Error>>;

fn run(args: &[&str]) -> Outcome<()> {
    match *args {
        ["describe"] => println!("tokio {}\nawait work", env!("TOKIO_VERSION")),
        ["micro", workload, arg, variant] => {
            println!("{}", micro::measure(workload, arg.parse()?, variant)?)
        }
        ["await", endpoint, size, _, _, _, _, work, _] => {
            serve::serve(endpoint, size.parse()?, work::Work::parse(work)?)?
        }
        _ => return Err("no such job".into()),
    }
    Ok(())
}

fn main() {
    let args: Vec<String> = std::env::args().skip(1).collect();
    if let Err(error) = run(&args.iter().map(String::as_str).collect::<Vec<_>>()) {
        eprintln!("{error}");
        std::process::exit(1);
    }
}
