//! A server under many clients for a long time, while its profiles are replaced.

use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use arrow_flight::{Action, CancelFlightInfoRequest};
use futures::TryStreamExt;
use itertools::Itertools;
use perfql_tests::block_on;
use perfql_tests::flight::Client;
use prost::Message;

use crate::measure::{anonymous_bytes, median};
use crate::serving::{QUERIES, Setting};

const CLIENTS: usize = 16;
const PROFILES: usize = 4;
const REPLACED_EVERY: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Counts {
    whole: AtomicUsize,
    /// These failed or warned, and named the file that was being overwritten.
    disturbed: AtomicUsize,
    left: AtomicUsize,
}

/// Of each six turns, four are queries whose answers are checked, one is cancelled, and one is left unread until the next.
fn ask_until(end: Instant, url: &str, first_turn: usize, expected: &[Vec<String>], counts: &Counts) -> Result<()> {
    let (mut client, mut abandoned) = (Client::connect(url), None);
    for turn in (first_turn..).take_while(|_| Instant::now() < end).map(|turn| turn % (QUERIES.len() + 2)) {
        if let Some(sql) = QUERIES.get(turn) {
            let complaint = match client.try_lines(sql) {
                Ok(rows) if rows == expected[turn] => None,
                Ok(_) => Some(client.lines("SHOW WARNINGS").concat()),
                Err(error) => Some(error.message().into()),
            };
            ensure!(
                complaint.as_ref().is_none_or(|text| text.contains("/0.data")),
                "a wrong answer to {sql}: {complaint:?}"
            );
            if complaint.is_some() { &counts.disturbed } else { &counts.whole }.fetch_add(1, Relaxed);
            continue;
        }
        let mut own = Client::connect(url);
        let info = own.plan("SELECT * FROM samples")?;
        let mut rows = own.open(&info)?;
        let _unless_disturbed = block_on(rows.try_next());
        if turn == QUERIES.len() {
            block_on(
                own.0.do_action(Action::new("CancelFlightInfo", CancelFlightInfoRequest::new(info).encode_to_vec())),
            )?;
        } else {
            drop(abandoned.replace((own, rows)));
        }
        counts.left.fetch_add(1, Relaxed);
    }
    Ok(())
}

pub fn run(setting: &Setting) -> Result<String> {
    let (original, seconds) =
        (setting.synthetic(setting.size(200_000, 500)), setting.size(60 * setting.bench.options.soak_minutes, 4));
    let folder = setting.folder(&original, PROFILES)?;
    let replace = |number: usize| {
        fs::copy(&original, folder.join(".next"))?;
        fs::rename(folder.join(".next"), folder.join(format!("{number}.data")))
    };
    // The copies are links to one file until then.
    (0..PROFILES).try_for_each(replace)?;
    let (server, counts) = (setting.serve(&folder), Counts::default());
    let expected = QUERIES.map(|sql| Client::connect(&server.url).lines(sql));
    let (end, mut heaps) = (Instant::now() + Duration::from_secs(seconds), Vec::new());
    thread::scope(|scope| {
        let (url, expected, counts) = (&server.url, &expected, &counts);
        let clients =
            (0..CLIENTS).map(|first| scope.spawn(move || ask_until(end, url, first, expected, counts))).collect_vec();
        for number in (0..PROFILES).cycle().take_while(|_| Instant::now() < end) {
            // The first is overwritten in place, as by `cp`.
            if number == 0 { fs::copy(&original, folder.join("0.data")).map(drop) } else { replace(number) }?;
            for _ in 0..10 {
                thread::sleep(REPLACED_EVERY / 10);
                heaps.push(anonymous_bytes(server.pid()).unwrap_or(0) as f64 / 1e6);
            }
        }
        clients.into_iter().try_for_each(|client| client.join().unwrap())
    })?;
    let tenths =
        heaps.chunks(heaps.len().div_ceil(10)).map(|tenth| format!("{:.0}", median(tenth.to_vec()))).join(", ");
    let [whole, disturbed, left] = [counts.whole, counts.disturbed, counts.left].map(AtomicUsize::into_inner);
    Ok(format!(
        "| soak | {CLIENTS} clients for {seconds} s, with {left} streams cancelled or abandoned | {whole} right answers, {disturbed} that named the overwritten file | none wrong |\n\
         | soak | The server's median heap in each tenth | {tenths} MB | level |"
    ))
}
