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

pub struct Proxy {
    pub address: String,
    rule: Rule,
}

impl Proxy {
    /// Before the broker's listener 1 or 2, each of which only one test of a suite can have.
    pub fn to_broker(listener: u32) -> Proxy {
        let addresses = env(&format!("CULVERT_E2E_PROXIED_{listener}"));
        let (front, back) = addresses.split_once(' ').unwrap();
        Proxy::start(front, back.to_owned())
    }

    pub fn to_store() -> Proxy {
        Proxy::start("127.0.0.1:0", env("CULVERT_E2E_S3").replace("http://", ""))
    }

    fn start(front: &str, back: String) -> Proxy {
        let listener = TcpListener::bind(front).unwrap();
        let proxy = Proxy {
            address: listener.local_addr().unwrap().to_string(),
            rule: Arc::new(RwLock::new(Box::new(|_| Fate::Pass))),
        };
        let rule = proxy.rule.clone();
        thread::spawn(move || {
            for (client, server) in listener
                .incoming()
                .flatten()
                .filter_map(|client| Some((client, TcpStream::connect(&back).ok()?)))
            {
                for (from, to) in [(&client, &server), (&server, &client)] {
                    let (from, to, rule) = (from.try_clone().unwrap(), to.try_clone().unwrap(), rule.clone());
                    thread::spawn(move || pump(from, to, &rule));
                }
            }
        });
        proxy
    }

    /// `rule` sees each piece that is read, in either direction.
    pub fn set(&self, rule: impl Fn(&[u8]) -> Fate + Send + Sync + 'static) {
        *self.rule.write().unwrap() = Box::new(rule);
    }
}

fn pump(mut from: TcpStream, mut to: TcpStream, rule: &Rule) {
    let mut buffer = vec![0; 64 << 10];
    to.set_nodelay(true).ok();
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        let fate = || rule.read().unwrap()(&buffer[..length]);
        while fate() == Fate::Hold {
            thread::sleep(Duration::from_millis(50));
        }
        if fate() == Fate::Reset || to.write_all(&buffer[..length]).is_err() {
            break;
        }
    }
    to.shutdown(Shutdown::Both).ok();
}
