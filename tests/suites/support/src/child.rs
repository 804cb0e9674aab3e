//! Child processes, for tests that need their own environment, or that may crash or hang.

use std::fs::File;
use std::io::{Read, Seek};
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{env, fmt, thread};

const CHILD_VARIABLE: &str = "SIMT_TEST_CHILD";

/// A child process that has ended. It displays as its command, status and output.
#[derive(Debug)]
pub struct Finished {
    command: String,
    /// How it ended.
    pub status: ExitStatus,
    /// What it printed.
    pub stdout: String,
    /// What it printed as errors.
    pub stderr: String,
}

impl Finished {
    /// Fails the test, with the child's output, unless it exited with 0.
    #[track_caller]
    pub fn success(self) -> Self {
        assert!(self.status.success(), "{self}");
        self
    }
}

impl fmt::Display for Finished {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { command, status, stdout, stderr } = self;
        write!(f, "{command}\nended with {status}\n--- stdout\n{stdout}--- stderr\n{stderr}")
    }
}

/// Runs a command to its end.
///
/// # Panics
///
/// If it cannot start, or is still running after `limit`, when it is killed.
#[track_caller]
pub fn run(command: &mut Command, limit: Duration) -> Finished {
    // Unlike pipes, files neither fill up nor stay open in a grandchild.
    let [stdout, stderr] = [(); 2].map(|()| tempfile::tempfile().expect("a temporary file"));
    let share = |file: &File| file.try_clone().expect("a second handle");
    command.stdin(Stdio::null()).stdout(share(&stdout)).stderr(share(&stderr));
    let mut child = command.spawn().unwrap_or_else(|e| panic!("cannot start {command:?}: {e}"));

    let started = Instant::now();
    let mut timed_out = false;
    while !timed_out && child.try_wait().expect("the child's status").is_none() {
        thread::sleep((started.elapsed() / 20).min(Duration::from_millis(50)));
        timed_out = started.elapsed() > limit && child.kill().is_ok();
    }
    let finished = Finished {
        command: format!("{command:?}"),
        status: child.wait().expect("the child's status"),
        stdout: text(stdout),
        stderr: text(stderr),
    };
    assert!(!timed_out, "still running after {limit:?}: {finished}");
    finished
}

fn text(mut file: File) -> String {
    let mut bytes = Vec::new();
    file.rewind().and_then(|()| file.read_to_end(&mut bytes)).expect("the child's output");
    String::from_utf8_lossy(&bytes).into_owned()
}

/// A command that runs the calling test again, alone, in a process where [`is_child`] is true.
pub fn this_test() -> Command {
    let thread = thread::current();
    let name = thread.name().filter(|name| *name != "main").expect("called on a test's thread");
    // Under an emulator, the system cannot start this program by itself.
    let program = env::current_exe().expect("the test binary's path").into_os_string();
    let mut words = env::var_os("SIMT_TEST_RUNNER").into_iter().chain([program]);
    let mut command = Command::new(words.next().expect("a program"));
    command.args(words);
    command.args([name, "--exact", "--nocapture", "--include-ignored"]).env(CHILD_VARIABLE, "1");
    command
}

/// Whether this process was started by [`this_test`].
pub fn is_child() -> bool {
    env::var_os(CHILD_VARIABLE).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[should_panic(expected = "still running after 50ms")]
    fn a_child_that_hangs_fails_the_test() {
        if is_child() {
            thread::sleep(Duration::from_secs(60));
        } else {
            run(&mut this_test(), Duration::from_millis(50));
        }
    }
}
