//! The librdkafka calls that the `rdkafka` crate lacks.

#![allow(unsafe_code)]

use std::collections::BTreeSet;
use std::ffi::{CStr, CString};
use std::ptr;
use std::time::Duration;

use rdkafka::ClientContext;
use rdkafka::bindings as rd;
use rdkafka::client::Client;
use rdkafka::message::BorrowedMessage;

use crate::stage::Header;

const NO_ERROR: rd::rd_kafka_resp_err_t = rd::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR;

/// Has the client make its record of a partition. Without one, a pause does nothing and succeeds.
pub(super) fn introduce(client: &Client<impl ClientContext>, topic: &str, partition: i32) {
    let Ok(topic) = CString::new(topic) else { return };
    let (mut low, mut high) = (0, 0);
    // SAFETY: the client and the name outlive the call, which writes only to the two integers.
    unsafe {
        rd::rd_kafka_get_watermark_offsets(
            client.native_ptr(),
            topic.as_ptr(),
            partition,
            &mut low,
            &mut high,
        )
    };
}

/// What tells a topic from an earlier one of its name. `None` if the broker did not say in time.
pub(super) fn topic_id(
    client: &Client<impl ClientContext>,
    topic: &str,
    timeout: Duration,
) -> Option<String> {
    let topic = CString::new(topic).ok()?;
    // SAFETY: the client outlives the queue, and the request copies the names. Each object made
    // here is destroyed once, and the event only after the id has been copied out of it.
    unsafe {
        let queue = rd::rd_kafka_queue_new(client.native_ptr());
        let names = rd::rd_kafka_TopicCollection_of_topic_names([topic.as_ptr()].as_mut_ptr(), 1);
        rd::rd_kafka_DescribeTopics(client.native_ptr(), names, ptr::null(), queue);
        rd::rd_kafka_TopicCollection_destroy(names);
        let event = rd::rd_kafka_queue_poll(queue, timeout.as_millis() as i32);
        let (mut count, mut id) = (0, None);
        if !event.is_null() && rd::rd_kafka_event_error(event) == NO_ERROR {
            let topics = rd::rd_kafka_DescribeTopics_result_topics(
                rd::rd_kafka_event_DescribeTopics_result(event),
                &mut count,
            );
            if count == 1 && rd::rd_kafka_TopicDescription_error(*topics).is_null() {
                let text = rd::rd_kafka_Uuid_base64str(rd::rd_kafka_TopicDescription_topic_id(*topics));
                id = (!text.is_null()).then(|| CStr::from_ptr(text).to_string_lossy().into_owned());
            }
        }
        rd::rd_kafka_event_destroy(event);
        rd::rd_kafka_queue_destroy(queue);
        id
    }
}

/// The headers whose names are `kept`, or all. The crate's own way panics at a name that is not
/// UTF-8, which Kafka's protocol forbids and this passes over.
pub(super) fn headers<'a>(message: &'a BorrowedMessage, kept: Option<&BTreeSet<String>>) -> Vec<Header<'a>> {
    let (mut found, mut all) = (Vec::new(), ptr::null_mut());
    // SAFETY: the message owns the list, its names and its values, and is borrowed for as long as they are.
    unsafe {
        if kept.is_some_and(BTreeSet::is_empty)
            || rd::rd_kafka_message_headers(message.ptr(), &mut all) != NO_ERROR
        {
            return found;
        }
        let (mut index, mut name, mut value, mut length) = (0, ptr::null(), ptr::null(), 0);
        while rd::rd_kafka_header_get_all(all, index, &mut name, &mut value, &mut length) == NO_ERROR {
            let name = CStr::from_ptr(name)
                .to_str()
                .ok()
                .filter(|name| kept.is_none_or(|kept| kept.contains(*name)));
            found.extend(name.map(|name| {
                (name, (!value.is_null()).then(|| std::slice::from_raw_parts(value.cast(), length)))
            }));
            index += 1;
        }
    }
    found
}
