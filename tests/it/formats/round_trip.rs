//! What perfql exports, it reads back to the same totals. So it does with a compressed perf.data.

use std::fs;

use perfql_tests::{Scratch, fixtures};

use super::in_folder;

const BY_STACK: &str = "SELECT array_to_string(stack, '<'), sum(period) FROM samples GROUP BY 1 ORDER BY 1";
const BY_LINE: &str =
    "SELECT comm, dso, symbol, srcline, sum(sample_count), sum(period) FROM samples GROUP BY ALL ORDER BY ALL";

#[test]
fn each_export_reads_back() {
    let scratch = Scratch::new();
    fs::rename(fixtures::write("calls", &scratch), scratch.join("a.data")).unwrap();
    let rows = |profile: &str, sql: &str| in_folder(&scratch, profile).query(sql).lines();
    assert!(rows("a.data", BY_STACK).len() > 2);
    for export in ["flamegraph a.data -o a.pb.gz", "export a.data -o a.json", "flamegraph a.data -o a.folded"] {
        in_folder(&scratch, export).succeeds();
    }
    for export in ["a.pb.gz", "a.json"] {
        assert_eq!(rows(export, BY_STACK), rows("a.data", BY_STACK), "{export}");
        assert_eq!(rows(export, BY_LINE), rows("a.data", BY_LINE), "{export}");
    }
    let again = in_folder(&scratch, "flamegraph a.folded --format folded").succeeds().stdout;
    assert_eq!(again, fs::read_to_string(scratch.join("a.folded")).unwrap());
}

#[test]
fn pprof_keeps_its_tags_and_counts() {
    let scratch = Scratch::new();
    super::pprof::cpu(3).write(fs::File::create(scratch.join("first")).unwrap()).unwrap();
    in_folder(&scratch, "flamegraph first -o second.pb.gz").succeeds();
    let sql = "SELECT event, stack, srcline, sample_count, period, tags FROM samples ORDER BY period";
    assert_eq!(in_folder(&scratch, "second.pb.gz").query(sql).lines(), in_folder(&scratch, "first").query(sql).lines());
}

#[test]
fn perf_data_may_be_gzip_or_zstd() {
    let scratch = Scratch::new();
    let plain = fs::read(fixtures::write("calls", &scratch)).unwrap();
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut gzip, &plain).unwrap();
    let rows = |bytes: &[u8]| {
        scratch.write("input", bytes);
        in_folder(&scratch, "input").query(BY_LINE).lines()
    };
    assert_eq!(rows(&gzip.finish().unwrap()), rows(&plain));
    assert_eq!(rows(&zstd::encode_all(&plain[..], 1).unwrap()), rows(&plain));
}
