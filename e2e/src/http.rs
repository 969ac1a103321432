//! Servers that a test starts on loopback, and requests to them.

use std::fs::File;
use std::net::{TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use reqwest::{Client, RequestBuilder};
use tempfile::TempDir;

use crate::{block_on, wait_for};

/// It is killed when dropped, with all that it has started.
pub struct Server {
    child: Child,
    folder: TempDir,
    pub url: String,
}

impl Server {
    /// `command` gets a free port, and a folder of its own.
    pub fn start(command: impl FnOnce(u16, &Path) -> Command) -> Server {
        let (port, folder) =
            (TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port(), TempDir::new().unwrap());
        let log = File::create(folder.path().join("log")).unwrap();
        let child = command(port, folder.path())
            .process_group(0)
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .spawn()
            .unwrap();
        let server = Server { child, folder, url: format!("http://127.0.0.1:{port}") };
        wait_for("a server", || TcpStream::connect(("127.0.0.1", port)).map_err(|_| server.log()));
        server
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.folder.path().join("log")).unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        killpg(Pid::from_raw(self.child.id().cast_signed()), Signal::SIGKILL).ok();
        self.child.wait().ok();
    }
}

/// Gives the body, or the status and the body of a failure.
pub(crate) fn request(build: impl FnOnce(Client) -> RequestBuilder) -> Result<String, String> {
    let answer = block_on(async {
        let reply =
            build(Client::builder().no_proxy().timeout(crate::kafka::TIMEOUT).build()?).send().await?;
        Ok((reply.status(), reply.text().await?))
    });
    let (status, body) = answer.map_err(|error: reqwest::Error| format!("{error:?}"))?;
    if status.is_success() { Ok(body) } else { Err(format!("{status}: {body}")) }
}

pub fn get(url: &str, headers: &[(&str, &str)]) -> Result<String, String> {
    request(|client| {
        headers.iter().fold(client.get(url), |request, (name, value)| request.header(*name, *value))
    })
}
