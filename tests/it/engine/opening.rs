//! Opening a profile by its path, closing it, and errors that a program can act on.

use std::ffi::OsStr;
use std::io::ErrorKind::NotFound;
use std::os::unix::ffi::OsStrExt;

use perfql_engine::{Error, FileErrorKind, Session, SessionOptions};
use perfql_tests::{Db, Event, Layout, Profile, Scratch, block_on};

const COUNT: &str = "SELECT count(*) FROM samples";

fn one_sample() -> Vec<u8> {
    let mut profile = Profile::new([Event::cpu_clock()]);
    profile.sample(1, 1);
    profile.to_bytes(Layout::FILE)
}

/// Its header states an impossible size for an attr, at byte 16.
fn damaged() -> Vec<u8> {
    let mut bytes = one_sample();
    bytes[16..24].fill(0);
    bytes
}

fn empty_db(strict: bool) -> Db {
    Db { session: Session::new(SessionOptions { strict, ..SessionOptions::default() }).unwrap() }
}

#[test]
fn no_character_of_a_path_is_special() {
    let (scratch, db) = (Scratch::new(), empty_db(false));
    for (name, shown) in [(&b"a=b.data"[..], "a=b.data"), (b"*.data", "*.data"), (b"\xff.data", r"\xff.data")] {
        let path = scratch.join(OsStr::from_bytes(name));
        std::fs::write(&path, one_sample()).unwrap();
        assert_eq!(db.session.open_path(&path).unwrap(), [scratch.join(shown).display().to_string()]);
    }
    assert!(db.session.open_path(&scratch.join("?.data")).is_err());
    assert_eq!(db.count(COUNT), 3);
    assert_eq!((db.session.open_path(&scratch).unwrap().len(), db.count(COUNT)), (3, 3));
}

#[test]
fn an_error_carries_its_kind_path_and_offset() {
    let (scratch, db) = (Scratch::new(), empty_db(false));
    std::fs::create_dir(scratch.join("folder")).unwrap();
    for (path, kind, offset) in [
        (scratch.join("absent.data"), FileErrorKind::Io(NotFound), None),
        (scratch.join("folder"), FileErrorKind::Empty, None),
        (scratch.write("empty.data", ""), FileErrorKind::Empty, None),
        (scratch.write("text.data", "comm,dso\nls,libc.so\n"), FileErrorKind::NotPerfData, Some(0)),
        (scratch.write("damaged.data", damaged()), FileErrorKind::Damaged, Some(16)),
    ] {
        let Err(Error::File(error)) = db.session.open_path(&path) else { panic!("{path:?}") };
        assert_eq!((error.kind, &error.path, error.offset), (kind, &path, offset));
        let Err(Error::File(same)) = db.session.open(path.to_str().unwrap()) else { panic!("{path:?}") };
        assert_eq!(same, error);
    }
}

#[test]
fn so_does_the_error_of_a_file_that_a_query_is_the_first_to_read() {
    let (scratch, db) = (Scratch::new(), empty_db(true));
    let path = scratch.write("damaged.data", damaged());
    db.session.open_path(&scratch).unwrap();
    let Err(Error::File(error)) = block_on(db.try_query(COUNT)) else { panic!("no Error::File") };
    assert_eq!((error.kind, error.path, error.offset), (FileErrorKind::Damaged, path, Some(16)));
    db.session.open(scratch.to_str().unwrap()).unwrap();
    assert!(matches!(block_on(db.try_query(COUNT)), Err(Error::File(_))));
}

#[test]
fn a_closed_profile_is_unmapped_once_no_answer_reads_it() {
    let scratch = Scratch::new();
    let [kept, closed] = ["kept.data", "closed.data"].map(|name| scratch.write(name, one_sample()));
    let is_mapped =
        || String::from_utf8_lossy(&std::fs::read("/proc/self/maps").unwrap()).contains(closed.to_str().unwrap());
    let db = Db::open([&kept, &closed]);
    assert!(db.count("SELECT sum(samples) FROM by_dso") == 2 && is_mapped());

    let mut running = block_on(db.session.sql("SELECT time FROM samples")).unwrap();
    assert_eq!(["closed", "closed", "unknown"].map(|name| db.session.close(name)), [true, false, false]);
    assert_eq!(block_on(running.collect()).unwrap().iter().map(|batch| batch.num_rows()).sum::<usize>(), 2);
    drop(running);

    assert_eq!(db.session.profile_names(), ["kept"]);
    assert_eq!(db.count("SELECT sum(samples) FROM by_dso"), 1);
    perfql_tests::eventually("the file is unmapped", || (!is_mapped()).then_some(()));
}
