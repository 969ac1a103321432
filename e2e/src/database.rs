//! PostgreSQL and MariaDB. Each has the database `shop`, and takes its user `culvert` only with TLS and a password.

use std::fs;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::{Manifest, Server, env, host, output, try_output, wait_for};

const PASSWORD: &str = "database-password";
const NOBODY: u32 = 65534;

pub struct Database {
    pub is_postgres: bool,
    server: Server,
    folder: PathBuf,
}

/// PostgreSQL does not run as root.
fn unprivileged(program: &str, folder: &Path) -> Command {
    let mut command = Command::new(program);
    if nix::unistd::geteuid().is_root() {
        [folder, &folder.join("server.pem")]
            .into_iter()
            .for_each(|path| chown(path, Some(NOBODY), None).unwrap());
        command.uid(NOBODY).gid(NOBODY);
    }
    command.current_dir(folder);
    command
}

fn postgres(port: u16, folder: &Path) -> Command {
    let program = |name| unprivileged(&format!("{}/{name}", env("CULVERT_POSTGRES")), folder);
    output(program("initdb").args([
        "--no-sync",
        "--encoding=UTF8",
        "--locale=C",
        "--username=admin",
        "data",
    ]));
    fs::write(folder.join("data/pg_hba.conf"), "local all all trust\nhostssl all all all scram-sha-256\n")
        .unwrap();
    let mut command = program("postgres");
    command.args(["-D", "data", "-p", &port.to_string(), "-h", &host().to_string(), "-k"]).arg(folder);
    command.args([
        "--ssl=on",
        "--ssl_cert_file=../server.pem",
        "--ssl_key_file=../server.pem",
        "--fsync=off",
    ]);
    // So that a server which is killed leaves no shared memory behind.
    command.arg("--dynamic_shared_memory_type=mmap");
    command
}

fn mariadb(port: u16, folder: &Path) -> Command {
    let [data, pem, socket] =
        ["data", "server.pem", "socket"].map(|name| folder.join(name).display().to_string());
    let common = [
        "--no-defaults",
        &format!("--datadir={data}"),
        "--innodb-log-file-size=16M",
        "--character-set-server=utf8mb4",
    ];
    output(
        unprivileged("mariadb-install-db", folder)
            .args(common)
            .args(["--auth-root-authentication-method=normal", "--skip-test-db"]),
    );
    let mut command = unprivileged("/usr/sbin/mariadbd", folder);
    command.args(common).args([
        format!("--port={port}"),
        format!("--bind-address={}", host()),
        format!("--socket={socket}"),
    ]);
    command.args([format!("--ssl-cert={pem}"), format!("--ssl-key={pem}"), "--skip-name-resolve".to_owned()]);
    command
}

impl Database {
    pub fn start(is_postgres: bool) -> Database {
        let mut own = PathBuf::new();
        let server = Server::start_on(host(), |port, folder| {
            own = folder.to_owned();
            fs::copy(format!("{}/broker.pem", env("CULVERT_E2E_PKI")), folder.join("server.pem")).unwrap();
            fs::set_permissions(folder.join("server.pem"), fs::Permissions::from_mode(0o600)).unwrap();
            if is_postgres { postgres(port, folder) } else { mariadb(port, folder) }
        });
        let database = Database { is_postgres, server, folder: own };
        wait_for("the database", || {
            database.run(if is_postgres { "postgres" } else { "mysql" }, "CREATE DATABASE shop")
        });
        database.sql(&match is_postgres {
            true => format!("CREATE USER culvert PASSWORD '{PASSWORD}'; GRANT pg_read_all_data, pg_write_all_data TO culvert"),
            false => format!("CREATE USER culvert IDENTIFIED BY '{PASSWORD}' REQUIRE SSL; GRANT ALL ON shop.* TO culvert"),
        });
        database
    }

    fn run(&self, name: &str, statements: &str) -> Result<Vec<u8>, String> {
        let port = self.server.address.port().to_string();
        match self.is_postgres {
            true => try_output(
                Command::new("psql")
                    .args(["-XtA", "-U", "admin", "-p", &port, "-d", name, "-c", statements, "-h"])
                    .arg(&self.folder),
            ),
            false => try_output(
                Command::new("mariadb")
                    .args([
                        "--no-defaults",
                        "-NB",
                        "--default-character-set=utf8mb4",
                        "-u",
                        "root",
                        "-e",
                        statements,
                        name,
                        "-S",
                    ])
                    .arg(self.folder.join("socket")),
            ),
        }
    }

    #[track_caller]
    pub fn sql(&self, statements: &str) -> String {
        String::from_utf8(self.run("shop", statements).unwrap()).unwrap()
    }

    /// Without a shutdown. For PostgreSQL, SIGQUIT is that for all its processes.
    pub fn crash(&mut self) {
        self.server.stop(if self.is_postgres { Signal::SIGQUIT } else { Signal::SIGKILL });
    }

    pub fn start_again(&mut self) {
        self.server.start_again();
        wait_for("the database", || self.run("shop", "SELECT 1"));
    }

    /// A manifest's `database`. It adds the Secret that this names.
    pub fn settings(&self, manifest: &mut Manifest) -> Value {
        manifest.set_secret(
            "shop-db",
            json!({"password": PASSWORD, "ca.crt": fs::read_to_string(env("CULVERT_E2E_CA")).unwrap()}),
        );
        json!({
            "url": format!("{}://{}/shop", if self.is_postgres { "postgresql" } else { "mysql" }, self.server.address),
            "username": "culvert",
            "password": {"name": "shop-db", "key": "password"},
            "tls": {"ca": {"name": "shop-db", "key": "ca.crt"}},
        })
    }

    /// Of a query's first argument.
    pub fn placeholder(&self) -> &'static str {
        if self.is_postgres { "$1" } else { "?" }
    }

    /// A table with the column `seq`, from 0 to `last`.
    pub fn numbers(&self, last: usize) -> String {
        if self.is_postgres {
            format!("generate_series(0, {last}) AS seq")
        } else {
            format!("seq_0_to_{last}")
        }
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        if self.server.is_running() {
            self.crash();
        }
    }
}
