//! `perfql serve`, `worker` or `ui`, running in the background on a free port of the loopback.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use crate::Scratch;

/// Polls until `probe` gives something. Only a hang makes it fail, however loaded the machine.
#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(start.elapsed() < Duration::from_secs(120), "waited in vain for {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

/// It is killed when dropped.
pub struct Daemon {
    /// As it printed it, such as `grpc://127.0.0.1:PORT`.
    pub url: String,
    child: Child,
    home: Scratch,
}

impl Daemon {
    /// `--listen 0` is added unless the arguments have a `--listen`.
    #[track_caller]
    pub fn start(program: impl AsRef<OsStr>, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Daemon {
        let (mut command, home) = (Command::new(program), Scratch::new());
        command.args(args);
        if command.get_args().all(|arg| arg != "--listen") {
            command.args(["--listen", "0"]);
        }
        command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path))).env("HOME", &*home);
        command.stdin(Stdio::null()).stderr(File::create(home.join("log")).unwrap());
        let mut daemon = Daemon { url: String::new(), child: command.spawn().unwrap(), home };
        daemon.url = eventually("the address", || {
            assert!(daemon.child.try_wait().unwrap().is_none(), "{command:?} ended\n{}", daemon.log());
            Some(daemon.log().split_once("listening on ")?.1.split_once('\n')?.0.to_owned())
        });
        daemon
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Its stderr so far.
    pub fn log(&self) -> String {
        fs::read_to_string(self.home.join("log")).unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn wait(&mut self) -> ExitStatus {
        eventually("its end", || self.child.try_wait().unwrap())
    }

    /// The most resident memory that it has had, less its mapped files, such as the program itself.
    pub fn peak_bytes(&self) -> usize {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let kib = |key| status.split_once(key).unwrap().1.split_whitespace().next().unwrap().parse::<usize>().unwrap();
        (kib("VmHWM:") - kib("RssFile:")) << 10
    }

    /// The files that it has mapped.
    pub fn mapped_files(&self) -> Vec<String> {
        let maps = fs::read_to_string(format!("/proc/{}/maps", self.pid())).unwrap();
        maps.lines().filter_map(|line| Some(line[line.find('/')?..].to_owned())).collect()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
