//! Servers that a test starts, and requests to them.

use std::fs::File;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, TcpStream};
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
    command: Command,
    child: Child,
    folder: TempDir,
    pub address: SocketAddr,
    pub url: String,
}

/// The address of the test services, which pods can reach too.
pub fn host() -> IpAddr {
    crate::Broker::addresses()[0].parse::<SocketAddr>().unwrap().ip()
}

impl Server {
    /// On loopback. `command` gets a free port, and a folder of its own.
    pub fn start(command: impl FnOnce(u16, &Path) -> Command) -> Server {
        Server::start_on(Ipv4Addr::LOCALHOST.into(), command)
    }

    pub fn start_on(host: IpAddr, command: impl FnOnce(u16, &Path) -> Command) -> Server {
        let (address, folder) =
            (TcpListener::bind((host, 0)).unwrap().local_addr().unwrap(), TempDir::new().unwrap());
        let (log, mut command) =
            (File::create(folder.path().join("log")).unwrap(), command(address.port(), folder.path()));
        let child = command.process_group(0).stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
        let server = Server { command, child, folder, address, url: format!("http://{address}") };
        server.wait_for_port();
        server
    }

    fn wait_for_port(&self) {
        wait_for("a server", || TcpStream::connect(self.address).map_err(|_| self.log()));
    }

    pub fn stop(&mut self, signal: Signal) {
        killpg(Pid::from_raw(self.child.id().cast_signed()), signal).ok();
        self.child.wait().ok();
    }

    /// After [`Server::stop`].
    pub fn start_again(&mut self) {
        self.child = self.command.spawn().unwrap();
        self.wait_for_port();
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.folder.path().join("log")).unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if self.is_running() {
            self.stop(Signal::SIGKILL);
        }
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
