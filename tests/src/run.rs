//! Running a command to its end.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{io::Write, thread};

use crate::{Rows, Scratch};

/// Only a hang takes this long, however loaded the machine.
const PATIENCE: Duration = Duration::from_secs(300);

/// A command with an empty home folder, so that it meets no cache or setting of whoever runs the tests.
pub struct Run {
    command: Command,
    input: Vec<u8>,
    home: Scratch,
}

#[derive(Debug)]
pub struct Output {
    pub command: String,
    /// `None` after a signal.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    pub stdout_bytes: Vec<u8>,
}

impl Run {
    pub fn new(program: impl AsRef<OsStr>) -> Run {
        let (mut command, home) = (Command::new(program), Scratch::new());
        command.env("HOME", &*home).env("LC_ALL", "C.UTF-8");
        for name in ["DEBUGINFOD_URLS", "SYSFS_PATH", "PERF_BUILDID_DIR", "XDG_CACHE_HOME", "XDG_STATE_HOME"] {
            command.env_remove(name);
        }
        Run { command, input: Vec::new(), home }
    }

    /// A compiler or other tool that needs the environment as it is.
    pub fn tool(program: impl AsRef<OsStr>) -> Run {
        Run { command: Command::new(program), input: Vec::new(), home: Scratch::new() }.env("LC_ALL", "C")
    }

    pub fn arg(self, arg: impl AsRef<OsStr>) -> Run {
        self.args([arg])
    }

    pub fn args(mut self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Run {
        self.command.args(args);
        self
    }

    /// Arguments with spaces between them, and none inside.
    pub fn words(self, args: &str) -> Run {
        self.args(args.split_whitespace())
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Run {
        self.command.env(name, value);
        self
    }

    pub fn dir(mut self, folder: &Path) -> Run {
        self.command.current_dir(folder);
        self
    }

    /// Sent through a pipe.
    pub fn stdin(self, input: impl Into<Vec<u8>>) -> Run {
        Run { input: input.into(), ..self }
    }

    #[track_caller]
    pub fn output(self) -> Output {
        let Run { mut command, input, home } = self;
        let (stdout, stderr) = (home.join(".stdout"), home.join(".stderr"));
        command.stdin(Stdio::piped()).stdout(File::create(&stdout).unwrap()).stderr(File::create(&stderr).unwrap());
        let mut child = command.spawn().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
        let mut pipe = child.stdin.take().unwrap();
        // A command may end without reading its input.
        thread::spawn(move || pipe.write_all(&input).ok());
        let start = Instant::now();
        while child.try_wait().unwrap().is_none() {
            if start.elapsed() > PATIENCE {
                child.kill().unwrap();
                child.wait().unwrap();
                panic!("{command:?} hangs");
            }
            thread::sleep(Duration::from_millis(3));
        }
        let stdout_bytes = fs::read(stdout).unwrap();
        Output {
            command: format!("{command:?}"),
            code: child.wait().unwrap().code(),
            stdout: String::from_utf8_lossy(&stdout_bytes).into_owned(),
            stderr: String::from_utf8_lossy(&fs::read(stderr).unwrap()).into_owned(),
            stdout_bytes,
        }
    }

    #[track_caller]
    pub fn exits_with(self, code: i32) -> Output {
        let output = self.output();
        assert_eq!(output.code, Some(code), "{}\n{}", output.command, output.stderr);
        output
    }

    #[track_caller]
    pub fn succeeds(self) -> Output {
        self.exits_with(0)
    }

    /// Adds `--format csv` and reads the answer. Each line of stderr counts as a warning.
    #[track_caller]
    pub fn csv(self) -> Rows {
        let output = self.words("--format csv").succeeds();
        Rows { warnings: output.stderr.lines().map(String::from).collect(), ..Rows::from_csv(&output.stdout) }
    }

    /// Adds `-c SQL` and reads the answer.
    #[track_caller]
    pub fn query(self, sql: &str) -> Rows {
        self.args(["-c", sql]).csv()
    }
}
