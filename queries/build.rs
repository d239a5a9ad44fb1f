//! Lists the SQL files, so that adding one takes no Rust.

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("set by cargo"));
    for folder in ["views", "functions", "reports"] {
        println!("cargo::rerun-if-changed={folder}");
        let mut names = Vec::new();
        for entry in fs::read_dir(folder)? {
            names.extend(entry?.file_name().to_string_lossy().strip_suffix(".sql").map(String::from));
        }
        names.sort();
        let entries: String = names.iter().map(|name| format!("sql_file!({folder:?}, {name:?}),")).collect();
        fs::write(out.join(format!("{folder}.rs")), format!("&[{entries}]"))?;
    }
    Ok(())
}
