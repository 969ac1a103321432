//! A TCP proxy that a test can make misbehave.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, RwLock};
use std::thread;
use std::time::Duration;

use crate::env;

#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    Pass,
    /// The bytes wait, and arrive once they may pass, however old they are by then.
    Hold,
    Reset,
}

type Rule = Arc<RwLock<Box<dyn Fn(&[u8]) -> Fate + Send + Sync>>>;

/// What to put in place of a text, wherever a piece has it.
type Rewrite = Option<(&'static str, &'static str)>;

pub struct Proxy {
    /// Before the first server.
    pub address: String,
    rule: Rule,
}

impl Proxy {
    /// Before each broker's listener 1 or 2, each of which only one test of a suite can have.
    pub fn to_broker(listener: u32) -> Proxy {
        let addresses = env(&format!("CULVERT_E2E_PROXIED_{listener}"));
        Proxy::start(addresses.split(',').map(|pair| pair.split_once(' ').unwrap()), None)
    }

    pub fn to_store(rewrite: Rewrite) -> Proxy {
        Proxy::start([("127.0.0.1:0", env("CULVERT_E2E_S3").trim_start_matches("http://"))], rewrite)
    }

    fn start<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>, rewrite: Rewrite) -> Proxy {
        let rule: Rule = Arc::new(RwLock::new(Box::new(|_| Fate::Pass)));
        let mut addresses = Vec::from_iter(pairs.into_iter().map(|(front, back)| {
            let (listener, back, rule) = (TcpListener::bind(front).unwrap(), back.to_owned(), rule.clone());
            let address = listener.local_addr().unwrap().to_string();
            thread::spawn(move || serve(&listener, &back, &rule, rewrite));
            address
        }));
        Proxy { address: addresses.remove(0), rule }
    }

    /// `rule` sees each piece that is read, in either direction.
    pub fn set(&self, rule: impl Fn(&[u8]) -> Fate + Send + Sync + 'static) {
        *self.rule.write().unwrap() = Box::new(rule);
    }
}

fn serve(listener: &TcpListener, back: &str, rule: &Rule, rewrite: Rewrite) {
    for client in listener.incoming().flatten() {
        let Ok(server) = TcpStream::connect(back) else { continue };
        for (from, to) in [(&client, &server), (&server, &client)] {
            let (from, to, rule) = (from.try_clone().unwrap(), to.try_clone().unwrap(), rule.clone());
            thread::spawn(move || pump(from, to, &rule, rewrite));
        }
    }
}

fn pump(mut from: TcpStream, mut to: TcpStream, rule: &Rule, rewrite: Rewrite) {
    let rewrite = rewrite.map(|(old, new)| (aho_corasick::AhoCorasick::new([old]).unwrap(), [new]));
    let mut buffer = vec![0; 64 << 10];
    to.set_nodelay(true).ok();
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        let fate = || rule.read().unwrap()(&buffer[..length]);
        while fate() == Fate::Hold {
            thread::sleep(Duration::from_millis(50));
        }
        let rewritten = rewrite.as_ref().map(|(old, new)| old.replace_all_bytes(&buffer[..length], new));
        if fate() == Fate::Reset || to.write_all(rewritten.as_deref().unwrap_or(&buffer[..length])).is_err() {
            break;
        }
    }
    to.shutdown(Shutdown::Both).ok();
}
