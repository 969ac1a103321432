//! A real memory limit, as a container has. It needs root, or `sudo`.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{output, try_output, wait_for};

pub struct Cgroup(PathBuf);

fn as_root(script: &str) -> Command {
    let mut command = Command::new(if nix::unistd::geteuid().is_root() { "env" } else { "sudo" });
    command.args(["sh", "-c", script]);
    command
}

impl Cgroup {
    pub fn new(name: &str, mebibytes: u64) -> Cgroup {
        let own = std::fs::read_to_string("/proc/self/cgroup").unwrap();
        let (parent, limit) = match own.lines().find_map(|line| line.split_once(":memory:")) {
            Some((_, path)) => (format!("/sys/fs/cgroup/memory{path}"), "memory.limit_in_bytes"),
            // In cgroup v2, one that has processes cannot have limited children.
            None => ("/sys/fs/cgroup".to_owned(), "memory.max"),
        };
        let folder = Path::new(&parent).join(format!("culvert-test-{}-{name}", std::process::id()));
        output(
            as_root(r#"mkdir "$0" && echo "$2" >"$0/$1""#)
                .arg(&folder)
                .args([limit, &format!("{mebibytes}M")]),
        );
        Cgroup(folder)
    }

    /// Runs `program` inside it.
    pub fn command(&self, program: &Path) -> Command {
        let mut command = Command::new("sh");
        let join =
            r#"echo $$ | $([ "$(id -u)" = 0 ] || echo sudo) tee "$0/cgroup.procs" >/dev/null && exec "$@""#;
        command.args(["-c", join]).arg(&self.0).arg(program);
        command
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        wait_for("the cgroup to be empty", || try_output(as_root(r#"rmdir "$0""#).arg(&self.0)));
    }
}
