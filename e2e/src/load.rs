//! A steady flow of numbered records, from a thread of its own.

use std::ops::Range;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use crate::Broker;

pub struct Load {
    stop: Sender<()>,
    thread: JoinHandle<usize>,
}

impl Load {
    pub fn start(
        mut next: usize,
        batch: usize,
        send: impl Fn(&Broker, Range<usize>) + Send + 'static,
    ) -> Load {
        let (stop, stopped) = mpsc::channel();
        let thread = std::thread::spawn(move || {
            let broker = Broker::connect();
            while stopped.recv_timeout(Duration::from_millis(50)) == Err(RecvTimeoutError::Timeout) {
                send(&broker, next..next + batch);
                next += batch;
            }
            next
        });
        Load { stop, thread }
    }

    /// Gives the number after the last that was sent.
    pub fn stop(self) -> usize {
        drop(self.stop);
        self.thread.join().unwrap()
    }
}
