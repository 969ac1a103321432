//! Certificates and key stores, from `openssl` and `keytool`, beside the broker's own.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{env, output};

pub struct Pki;

impl Pki {
    pub fn path(name: &str) -> PathBuf {
        Path::new(&env("CULVERT_E2E_PKI")).join(name)
    }

    pub fn read(name: &str) -> Vec<u8> {
        std::fs::read(Pki::path(name)).unwrap()
    }

    pub fn run(line: &str) {
        let mut words = line.split_whitespace();
        output(Command::new(words.next().unwrap()).args(words).current_dir(Pki::path("")));
    }

    /// Makes `<user>.crt` and `<user>.key`, and gives them. The authority is `ca` or `next-ca`.
    pub fn issue(user: &str, authority: &str) -> [Vec<u8>; 2] {
        Pki::run(&format!(
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 7 -subj /CN={user} \
             -CA {authority}.crt -CAkey {authority}.key -addext basicConstraints=CA:FALSE -keyout {user}.key -out {user}.crt"
        ));
        ["crt", "key"].map(|suffix| Pki::read(&format!("{user}.{suffix}")))
    }
}
