//! Takes records from librdkafka many at a time, which the `rdkafka` crate cannot.
//!
//! They come through a queue of their own. On the consumer's, the library would answer rebalances itself.

#![allow(unsafe_code)]

use std::collections::BTreeSet;
use std::ffi::{CStr, CString};
use std::ptr;
use std::time::Duration;

use rdkafka::ClientContext;
use rdkafka::bindings as rd;
use rdkafka::client::Client;
use rdkafka::error::KafkaError;

use super::native::NO_ERROR;
use super::packed::BatchTime;
use crate::stage::Header;

/// It must be dropped before its client.
pub(super) struct Batches {
    queue: *mut rd::rd_kafka_queue_t,
    client: *mut rd::rd_kafka_t,
    /// Taken from the queue, and not yet done with.
    held: Vec<Fetched>,
}

impl Batches {
    pub fn new(client: &Client<impl ClientContext>) -> Batches {
        // SAFETY: the client outlives the queue.
        let queue = unsafe { rd::rd_kafka_queue_new(client.native_ptr()) };
        Batches { queue, client: client.native_ptr(), held: Vec::new() }
    }

    /// Has a partition's records come here, until it is revoked.
    pub fn add(&self, topic: &str, partition: i32) {
        let Ok(topic) = CString::new(topic) else { return };
        // SAFETY: a consumer has a queue for any partition. Our handle on it is given up, and it lives on.
        unsafe {
            let own = rd::rd_kafka_queue_get_partition(self.client, topic.as_ptr(), partition);
            rd::rd_kafka_queue_forward(own, self.queue);
            rd::rd_kafka_queue_destroy(own);
        }
    }

    /// How many wait on the consumer's own queue.
    pub fn other_events(&self) -> usize {
        // SAFETY: a consumer with a group has that queue. Our handle on it is given up, and it lives on.
        unsafe {
            let queue = rd::rd_kafka_queue_get_consumer(self.client);
            let count = rd::rd_kafka_queue_length(queue);
            rd::rd_kafka_queue_destroy(queue);
            count
        }
    }

    /// Unless it holds some, takes up to `most`, waiting for them all. The consumer's position moves past them at once.
    pub fn fill(&mut self, most: usize, wait: Duration) {
        if !self.held.is_empty() {
            return;
        }
        self.held.reserve(most);
        // SAFETY: there is room for `most` pointers, and the library says how many it has written.
        unsafe {
            let count = rd::rd_kafka_consume_batch_queue(
                self.queue,
                wait.as_millis() as i32,
                self.held.as_mut_ptr().cast(),
                most,
            );
            self.held.set_len(count.max(0).cast_unsigned());
        }
    }

    pub fn held(&self) -> &[Fetched] {
        &self.held
    }

    pub fn release_first(&mut self, count: usize) {
        self.held.drain(..count);
    }

    pub fn release_partition(&mut self, topic: &str, partition: i32) {
        self.held.retain(|message| (message.topic(), message.source().1) != (topic, partition));
    }
}

impl Drop for Batches {
    fn drop(&mut self) {
        self.held.clear();
        // SAFETY: it was made once, and its client is still there.
        unsafe { rd::rd_kafka_queue_destroy(self.queue) }
    }
}

/// A record, or an error of its partition.
#[repr(transparent)]
pub(super) struct Fetched(*mut rd::rd_kafka_message_t);

impl Fetched {
    fn fields(&self) -> &rd::rd_kafka_message_t {
        // SAFETY: it owns the message until it is dropped.
        unsafe { &*self.0 }
    }

    /// `start` and `length` are of this message.
    fn bytes(&self, start: *const std::ffi::c_void, length: usize) -> Option<&[u8]> {
        // SAFETY: the message keeps them for as long as it lives.
        (!start.is_null()).then(|| unsafe { std::slice::from_raw_parts(start.cast(), length) })
    }

    /// With the library's words for it.
    pub fn error(&self) -> Option<(KafkaError, String)> {
        let code = Some(self.fields().err).filter(|code| *code != NO_ERROR)?;
        Some((
            KafkaError::MessageConsumption(code.into()),
            String::from_utf8_lossy(self.value().unwrap_or_default()).into(),
        ))
    }

    /// The same for all records of a partition in one batch.
    pub fn source(&self) -> (usize, i32) {
        (self.fields().rkt.addr(), self.fields().partition)
    }

    /// Empty for an error that is of no partition.
    pub fn topic(&self) -> &str {
        if self.fields().rkt.is_null() {
            return "";
        }
        // SAFETY: a record holds on to its topic, and that to its name.
        unsafe { CStr::from_ptr(rd::rd_kafka_topic_name(self.fields().rkt)) }.to_str().unwrap_or_default()
    }

    pub fn offset(&self) -> i64 {
        self.fields().offset
    }

    pub fn key(&self) -> Option<&[u8]> {
        self.bytes(self.fields().key, self.fields().key_len)
    }

    pub fn value(&self) -> Option<&[u8]> {
        self.bytes(self.fields().payload, self.fields().len)
    }

    pub fn time(&self) -> BatchTime {
        use rd::rd_kafka_timestamp_type_t::*;
        let mut kind = RD_KAFKA_TIMESTAMP_NOT_AVAILABLE;
        // SAFETY: the message is alive, and the call writes only its kind of timestamp.
        let millis = unsafe { rd::rd_kafka_message_timestamp(self.0, &mut kind) };
        if kind == RD_KAFKA_TIMESTAMP_LOG_APPEND_TIME {
            BatchTime::Appended(millis)
        } else {
            BatchTime::Created(millis)
        }
    }

    /// Those whose names are `kept`, or all. A name that is not UTF-8, which Kafka's protocol forbids, is passed over.
    #[inline]
    pub fn headers(&self, kept: Option<&BTreeSet<String>>) -> Vec<Header<'_>> {
        let (mut found, mut all) = (Vec::new(), ptr::null_mut());
        // SAFETY: the message owns the list, its names and its values, and is borrowed for as long as they are.
        unsafe {
            if kept.is_some_and(BTreeSet::is_empty)
                || rd::rd_kafka_message_headers(self.0, &mut all) != NO_ERROR
            {
                return found;
            }
            let (mut index, mut name, mut value, mut length) = (0, ptr::null(), ptr::null(), 0);
            while rd::rd_kafka_header_get_all(all, index, &mut name, &mut value, &mut length) == NO_ERROR {
                let name = CStr::from_ptr(name)
                    .to_str()
                    .ok()
                    .filter(|name| kept.is_none_or(|kept| kept.contains(*name)));
                found.extend(name.map(|name| (name, self.bytes(value, length))));
                index += 1;
            }
        }
        found
    }
}

impl Drop for Fetched {
    fn drop(&mut self) {
        // SAFETY: it owns the message.
        unsafe { rd::rd_kafka_message_destroy(self.0) }
    }
}
