//! An open-loop HTTP load generator. Requests fall due at seeded Poisson times, whatever the server does, and a
//! latency counts from that time. So a stall shows in every request that it delayed, not only in those under way.
//!
//! It polls, and needs a core to itself. That is also why one process sends all the streams of a run.

mod connection;
mod report;
mod schedule;
mod stream;

use std::error::Error;
use std::net::SocketAddr;
use std::process::ExitCode;
use std::time::{Duration, Instant};
use std::{env, fs};

use crate::stream::Stream;

const USAGE: &str = "\
usage: arrivals ADDRESS WARM_UP_SECONDS SECONDS SEED (RATE CONNECTIONS REQUEST_FILE)...
Each group is a stream. Its file holds one whole HTTP/1.1 request. Prints a line of JSON for each stream.";

/// How long after the last arrival a server may take to clear its backlog.
const PATIENCE: Duration = Duration::from_secs(60);

fn run(arguments: &[String]) -> Result<(), Box<dyn Error>> {
    let [address, warm_up, seconds, seed, groups @ ..] = arguments else { return Err(USAGE.into()) };
    let (groups @ [_, ..], []) = groups.as_chunks::<3>() else { return Err(USAGE.into()) };
    let address: SocketAddr = address.parse()?;
    let warm_up = Duration::try_from_secs_f64(warm_up.parse()?)?;
    let end = warm_up + Duration::try_from_secs_f64(seconds.parse()?)?;
    let mut random = schedule::Random(seed.parse()?);

    let mut streams = Vec::new();
    for [rate, connections, file] in groups {
        let (rate, connections): (f64, usize) = (rate.parse()?, connections.parse()?);
        if !rate.is_finite() || rate <= 0.0 || connections == 0 {
            return Err("a stream needs a rate and connections above zero".into());
        }
        let request = fs::read(file).map_err(|error| format!("{file}: {error}"))?;
        streams.push(Stream::open(address, connections, request, schedule::poisson(&mut random, rate, end))?);
    }

    let start = Instant::now();
    while !streams.iter().all(Stream::is_done) {
        if start.elapsed() > end + PATIENCE {
            return Err(format!("requests were unanswered {PATIENCE:?} after the last arrival").into());
        }
        for stream in &mut streams {
            stream.step(start)?;
        }
    }
    for stream in &streams {
        println!("{}", report::json(stream.samples(), warm_up).ok_or("no request fell due after the warm-up")?);
    }
    Ok(())
}

fn main() -> ExitCode {
    match run(&env::args().skip(1).collect::<Vec<_>>()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}
