//! A command on a pseudo-terminal, as a user meets it.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize};

use crate::Scratch;

/// Only a hang is silent this long, however loaded the machine.
const PATIENCE: Duration = Duration::from_secs(120);

/// The line editor turns bracketed paste on when it takes the keys, and off when it has a whole input.
const EDITOR_STARTS: &str = "\x1b[?2004h";
const EDITOR_ENDS: &str = "\x1b[?2004l";
const HIDE_CURSOR: &str = "\x1b[?25l";

pub struct Terminal {
    child: Child,
    keys: File,
    screen: Receiver<Vec<u8>>,
    unread: Vec<u8>,
    /// The screen that a full-screen program has drawn, as far as [`Terminal::showing`] has read.
    emulator: vt100::Parser,
    _home: Scratch,
}

impl Terminal {
    /// Starts the command with an empty home, unless it has been given one.
    pub fn start(mut command: Command, columns: u16) -> Terminal {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let outside = openpt(flags).unwrap();
        unlockpt(&outside).unwrap();
        tcsetwinsize(&outside, Winsize { ws_row: 50, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
        let inside = ioctl_tiocgptpeer(&outside, flags).unwrap();
        command.stdin(inside.try_clone().unwrap()).stdout(inside.try_clone().unwrap()).stderr(inside);

        let home = Scratch::new();
        let home_path = home.to_str().unwrap();
        let defaults =
            [("HOME", home_path), ("TERM", "xterm"), ("NO_COLOR", ""), ("XDG_STATE_HOME", ""), ("XDG_CONFIG_HOME", "")];
        for (name, value) in defaults {
            if command.get_envs().all(|(set, _)| set != name) {
                command.env(name, value);
            }
        }
        let take_terminal = || {
            rustix::process::setsid()?;
            Ok(rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?)
        };
        // SAFETY: between fork and exec it makes two system calls and allocates nothing.
        let child = unsafe { command.pre_exec(take_terminal) }.spawn().unwrap();

        let keys = File::from(outside);
        let (mut reader, (sender, screen)) = (keys.try_clone().unwrap(), channel());
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(count @ 1..) = reader.read(&mut buffer) {
                let _ = sender.send(buffer[..count].to_vec());
            }
        });
        Terminal { child, keys, screen, unread: Vec::new(), emulator: vt100::Parser::new(50, columns, 0), _home: home }
    }

    pub fn press(&mut self, keys: &str) {
        self.keys.write_all(keys.as_bytes()).unwrap();
    }

    /// Waits for `text`, and gives what came before it.
    #[track_caller]
    pub fn until(&mut self, text: &str) -> String {
        loop {
            if let Some(at) = self.unread.windows(text.len()).position(|window| window == text.as_bytes()) {
                let read: Vec<u8> = self.unread.drain(..at + text.len()).take(at).collect();
                return String::from_utf8_lossy(&read).replace("\r\n", "\n");
            }
            let Ok(more) = self.screen.recv_timeout(PATIENCE) else {
                panic!(
                    "{text:?} never came after:\n{}{}",
                    self.emulator.screen().contents(),
                    String::from_utf8_lossy(&self.unread)
                );
            };
            self.unread.extend(more);
        }
    }

    /// Waits for a screen whose rows, with one space between words and a line end after each, hold `text`. It gives them.
    #[track_caller]
    pub fn showing(&mut self, text: &str) -> String {
        // The browser ends each screen by hiding the cursor.
        loop {
            let drawn = self.until(HIDE_CURSOR);
            self.emulator.process(drawn.as_bytes());
            let rows = self
                .emulator
                .screen()
                .rows(0, u16::MAX)
                .map(|row| row.split_whitespace().collect::<Vec<_>>().join(" ") + "\n");
            let screen: String = rows.collect();
            if screen.contains(text) {
                return screen;
            }
        }
    }

    /// Presses keys, and waits as [`Terminal::showing`] does.
    #[track_caller]
    pub fn press_for(&mut self, keys: &str, text: &str) -> String {
        self.press(keys);
        self.showing(text)
    }

    /// The screen that [`Terminal::showing`] last gave, with its spaces.
    pub fn rows(&self) -> Vec<String> {
        self.emulator.screen().rows(0, u16::MAX).map(|row| row.trim_end().to_owned()).collect()
    }

    pub fn has_colors(&self) -> bool {
        let (screen, (rows, columns)) = (self.emulator.screen(), self.emulator.screen().size());
        let mut cells = (0..rows).flat_map(|row| (0..columns).filter_map(move |column| screen.cell(row, column)));
        cells.any(|cell| (cell.fgcolor(), cell.bgcolor()) != Default::default())
    }

    pub fn resize(&mut self, columns: u16, rows: u16) {
        self.emulator.screen_mut().set_size(rows, columns);
        tcsetwinsize(&self.keys, Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn echoes(&self) -> bool {
        tcgetattr(&self.keys).unwrap().local_modes.contains(LocalModes::ECHO)
    }

    /// Waits for the next prompt, and gives what came before it.
    #[track_caller]
    pub fn prompt(&mut self) -> String {
        let before = self.until(EDITOR_STARTS);
        self.until("perfql> ");
        before
    }

    /// Types the rest of an input and Enter, and waits until it starts to run.
    #[track_caller]
    pub fn submit(&mut self, keys: &str) {
        self.press(&format!("{keys}\r"));
        self.until(EDITOR_ENDS);
    }

    /// Types the rest of an input and Enter, and gives all that it prints.
    #[track_caller]
    pub fn enter(&mut self, keys: &str) -> String {
        self.submit(keys);
        self.prompt().trim_start_matches('\n').into()
    }

    /// Waits for the command to end, and gives its status and the rest of what it printed.
    #[track_caller]
    pub fn end(mut self) -> (Option<i32>, String) {
        loop {
            match self.screen.recv_timeout(PATIENCE) {
                Ok(more) => self.unread.extend(more),
                Err(std::sync::mpsc::RecvTimeoutError::Disconnected) => break,
                Err(_) => panic!("it does not end after:\n{}", String::from_utf8_lossy(&self.unread)),
            }
        }
        (self.child.wait().unwrap().code(), String::from_utf8_lossy(&self.unread).replace("\r\n", "\n"))
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
