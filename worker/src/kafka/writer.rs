//! Hands records to librdkafka. The `rdkafka` crate's way copies and looks up the topic's name for
//! each record, and cannot wait for a flush.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString};
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::time::Duration;

use rdkafka::bindings::{self as rd, rd_kafka_vtype_t as Kind, rd_kafka_vu_s__bindgen_ty_1 as Argument};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseProducer, Producer, ProducerContext};

use crate::stage::Header;

#[derive(Clone, Copy, Default)]
pub(super) struct Message<'a> {
    pub topic: &'a str,
    /// Without one, the key decides.
    pub partition: Option<i32>,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub timestamp: Option<i64>,
    pub headers: &'a [Header<'a>],
    /// It comes after the others.
    pub own_header: Option<Header<'a>>,
}

pub(super) struct Writer<C: ProducerContext<DeliveryOpaque = usize>> {
    pub producer: Arc<BaseProducer<C>>,
    topics: Vec<(CString, NonNull<rd::rd_kafka_topic_t>)>,
}

fn refused(code: impl Into<Code>) -> KafkaError {
    KafkaError::MessageProduction(code.into())
}

impl<C: ProducerContext<DeliveryOpaque = usize>> Writer<C> {
    pub fn new(producer: BaseProducer<C>) -> Self {
        Writer { producer: producer.into(), topics: Vec::new() }
    }

    fn client(&self) -> *mut rd::rd_kafka_t {
        self.producer.client().native_ptr()
    }

    fn topic(&mut self, name: &str) -> KafkaResult<NonNull<rd::rd_kafka_topic_t>> {
        if let Some((_, topic)) =
            self.topics.iter().find(|(known, _)| CStr::to_bytes(known) == name.as_bytes())
        {
            return Ok(*topic);
        }
        let name = CString::new(name)?;
        // SAFETY: the client and the name outlive the call, and no settings means the client's own.
        let topic = unsafe { rd::rd_kafka_topic_new(self.client(), name.as_ptr(), ptr::null_mut()) };
        let topic = NonNull::new(topic).ok_or(refused(Code::InvalidArgument))?;
        self.topics.push((name, topic));
        Ok(topic)
    }

    /// The library copies all of it. Its report of a failed delivery has no timestamp, so that is its opaque value.
    pub fn send(&mut self, message: &Message) -> KafkaResult<()> {
        let (topic, timestamp) = (self.topic(message.topic)?, message.timestamp.unwrap_or(0));
        let bytes = |bytes: Option<&[u8]>| {
            let (start, size) = bytes.map_or((ptr::null(), 0), |bytes| (bytes.as_ptr(), bytes.len()));
            rd::rd_kafka_vu_s__bindgen_ty_1__bindgen_ty_1 { ptr: start.cast_mut().cast(), size }
        };
        let count = message.headers.len() + usize::from(message.own_header.is_some());
        // SAFETY: each argument is of its kind, and all that they point to outlives the calls, which
        // only read it. The record owns its list of headers if it is taken, and otherwise we do.
        unsafe {
            let headers = if count == 0 { ptr::null_mut() } else { rd::rd_kafka_headers_new(count) };
            for (name, value) in message.headers.iter().chain(&message.own_header) {
                let (name, value) = (bytes(Some(name.as_bytes())), bytes(*value));
                rd::rd_kafka_header_add(
                    headers,
                    name.ptr.cast(),
                    name.size as isize,
                    value.ptr,
                    value.size as isize,
                );
            }
            let of = |vtype, u| rd::rd_kafka_vu_t { vtype, u };
            let arguments = [
                of(Kind::RD_KAFKA_VTYPE_RKT, Argument { rkt: topic.as_ptr() }),
                of(Kind::RD_KAFKA_VTYPE_PARTITION, Argument { i32_: message.partition.unwrap_or(-1) }),
                of(Kind::RD_KAFKA_VTYPE_MSGFLAGS, Argument { i: rd::RD_KAFKA_MSG_F_COPY }),
                of(Kind::RD_KAFKA_VTYPE_KEY, Argument { mem: bytes(message.key) }),
                of(Kind::RD_KAFKA_VTYPE_VALUE, Argument { mem: bytes(message.value) }),
                of(Kind::RD_KAFKA_VTYPE_TIMESTAMP, Argument { i64_: timestamp }),
                of(
                    Kind::RD_KAFKA_VTYPE_OPAQUE,
                    Argument { ptr: ptr::without_provenance_mut(timestamp as usize) },
                ),
                of(Kind::RD_KAFKA_VTYPE_HEADERS, Argument { headers }),
            ];
            let error = rd::rd_kafka_produceva(self.client(), arguments.as_ptr(), arguments.len());
            if error.is_null() {
                return Ok(());
            } else if !headers.is_null() {
                rd::rd_kafka_headers_destroy(headers);
            }
            let code = rd::rd_kafka_error_code(error);
            rd::rd_kafka_error_destroy(error);
            Err(refused(code))
        }
    }

    /// Sends what lingers, and returns whether the broker has taken all within `wait`. A record that
    /// has failed counts until the producer is polled.
    pub fn flush(&self, wait: Duration) -> bool {
        // SAFETY: the client outlives the call.
        let outcome = unsafe { rd::rd_kafka_flush(self.client(), wait.as_millis() as i32) };
        outcome == rd::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR
    }
}

impl<C: ProducerContext<DeliveryOpaque = usize>> Drop for Writer<C> {
    fn drop(&mut self) {
        // SAFETY: each was made once, and their client is dropped only after this.
        self.topics.iter().for_each(|(_, topic)| unsafe { rd::rd_kafka_topic_destroy(topic.as_ptr()) });
    }
}
