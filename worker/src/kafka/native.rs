//! The librdkafka calls that the `rdkafka` crate lacks.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString};
use std::ptr;
use std::time::Duration;

use culvert_plan::acls::Operation;
use rdkafka::ClientContext;
use rdkafka::bindings as rd;
use rdkafka::client::Client;

pub(super) const NO_ERROR: rd::rd_kafka_resp_err_t = rd::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR;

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

/// A token that the library refuses shows as a failed login.
pub(super) fn set_token(client: &Client<impl ClientContext>, token: &str, expiry_millis: i64) {
    let (Ok(token), mut error) = (CString::new(token), [0; 256]) else { return };
    // SAFETY: the client and both strings outlive the call, which copies them and writes at most the buffer's length.
    unsafe {
        let (client, principal) = (client.native_ptr(), c"culvert".as_ptr());
        if rd::rd_kafka_oauthbearer_set_token(
            client,
            token.as_ptr(),
            expiry_millis,
            principal,
            ptr::null_mut(),
            0,
            error.as_mut_ptr(),
            error.len(),
        ) != NO_ERROR
        {
            rd::rd_kafka_oauthbearer_set_token_failure(
                client,
                c"the token has expired, or is not a token".as_ptr(),
            );
        }
    }
}

pub(super) struct Description {
    /// What tells a topic from an earlier one of its name.
    pub id: String,
    /// Those that this client lacks, if the broker has said.
    pub denied: Vec<Operation>,
}

/// `None` if the broker did not say in time.
pub(super) fn describe(
    client: &Client<impl ClientContext>,
    topic: &str,
    timeout: Duration,
) -> Option<Description> {
    use rd::rd_kafka_AclOperation_t as Acl;
    let topic = CString::new(topic).ok()?;
    // SAFETY: the client outlives the queue, and the request copies the names and options. Each
    // object made here is destroyed once, and the event only after all has been copied out of it.
    unsafe {
        let queue = rd::rd_kafka_queue_new(client.native_ptr());
        let names = rd::rd_kafka_TopicCollection_of_topic_names([topic.as_ptr()].as_mut_ptr(), 1);
        let options = rd::rd_kafka_AdminOptions_new(
            client.native_ptr(),
            rd::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS,
        );
        rd::rd_kafka_error_destroy(rd::rd_kafka_AdminOptions_set_include_authorized_operations(options, 1));
        rd::rd_kafka_DescribeTopics(client.native_ptr(), names, options, queue);
        rd::rd_kafka_AdminOptions_destroy(options);
        rd::rd_kafka_TopicCollection_destroy(names);
        let event = rd::rd_kafka_queue_poll(queue, timeout.as_millis() as i32);
        let (mut count, mut description) = (0, None);
        if !event.is_null() && rd::rd_kafka_event_error(event) == NO_ERROR {
            let topics = rd::rd_kafka_DescribeTopics_result_topics(
                rd::rd_kafka_event_DescribeTopics_result(event),
                &mut count,
            );
            if count == 1 && rd::rd_kafka_TopicDescription_error(*topics).is_null() {
                let id = rd::rd_kafka_Uuid_base64str(rd::rd_kafka_TopicDescription_topic_id(*topics));
                let granted = rd::rd_kafka_TopicDescription_authorized_operations(*topics, &mut count);
                let lacks = |operation| {
                    !granted.is_null() && !std::slice::from_raw_parts(granted, count).contains(&operation)
                };
                let rights = [
                    (Operation::Read, Acl::RD_KAFKA_ACL_OPERATION_READ),
                    (Operation::Write, Acl::RD_KAFKA_ACL_OPERATION_WRITE),
                    (Operation::Delete, Acl::RD_KAFKA_ACL_OPERATION_DELETE),
                    (Operation::DescribeConfigs, Acl::RD_KAFKA_ACL_OPERATION_DESCRIBE_CONFIGS),
                ];
                description = (!id.is_null()).then(|| Description {
                    id: CStr::from_ptr(id).to_string_lossy().into_owned(),
                    denied: rights
                        .into_iter()
                        .filter(|(_, operation)| lacks(*operation))
                        .map(|(right, _)| right)
                        .collect(),
                });
            }
        }
        rd::rd_kafka_event_destroy(event);
        rd::rd_kafka_queue_destroy(queue);
        description
    }
}
