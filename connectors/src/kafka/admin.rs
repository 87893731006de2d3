//! What only Kafka's administrative requests tell of a topic. A broker need not answer them.

use std::ffi::CString;
use std::time::Duration;

use rdkafka::admin::{AdminClient, AdminOptions, ResourceSpecifier};
use rdkafka::consumer::Consumer as _;
use rdkafka::{ClientConfig, bindings as native};

use super::callbacks::Consumer;
use super::client::Client;

const TIMEOUT: Duration = Duration::from_secs(3);

/// The largest batch of messages that the topic takes.
pub fn max_message_bytes(client: &Client, config: &ClientConfig, topic: &str) -> Option<usize> {
    let admin = client.create(config, AdminClient::inner).ok()?;
    let options = AdminOptions::new().request_timeout(Some(TIMEOUT));
    let answer =
        futures_executor::block_on(admin.describe_configs([&ResourceSpecifier::Topic(topic)], &options));
    // Closing the client takes a tenth of a second.
    std::thread::spawn(move || drop(admin));
    answer.ok()?.pop()?.ok()?.get("max.message.bytes")?.value.as_ref()?.parse().ok()
}

/// Half of each topic's id, which is another for a topic that is made again. Kafka has had them since 2.8.
/// The outer `None` is no answer.
#[expect(unsafe_code, reason = "rdkafka has no safe call that gives a topic's id")]
pub fn topic_ids(consumer: &Consumer, topics: &[&str]) -> Option<Vec<Option<u64>>> {
    let names = topics.iter().map(|name| CString::new(*name).ok()).collect::<Option<Vec<_>>>()?;
    let mut pointers = Vec::from_iter(names.iter().map(|name| name.as_ptr()));
    let client = consumer.client().native_ptr();
    // SAFETY: `consumer` keeps the client alive. The collection copies the names, and the request copies the
    // collection. The result and its descriptions belong to the event, and are read only before that is
    // destroyed. Each pointer that can be null is checked. A request that outlives the wait has its own hold
    // on the queue.
    unsafe {
        let queue = native::rd_kafka_queue_new(client);
        let collection =
            native::rd_kafka_TopicCollection_of_topic_names(pointers.as_mut_ptr(), pointers.len());
        native::rd_kafka_DescribeTopics(client, collection, std::ptr::null(), queue);
        native::rd_kafka_TopicCollection_destroy(collection);
        let event = native::rd_kafka_queue_poll(queue, TIMEOUT.as_millis() as i32);
        let mut ids = None;
        if !event.is_null() {
            let result = native::rd_kafka_event_DescribeTopics_result(event);
            let mut found = vec![None; topics.len()];
            let mut count = 0;
            let descriptions = if result.is_null() {
                std::ptr::null_mut()
            } else {
                native::rd_kafka_DescribeTopics_result_topics(result, &mut count)
            };
            // They come in the order in which they were asked for.
            for (at, id) in found.iter_mut().enumerate().take(count) {
                let description = *descriptions.add(at);
                if !description.is_null() {
                    let bits = native::rd_kafka_Uuid_least_significant_bits(
                        native::rd_kafka_TopicDescription_topic_id(description),
                    );
                    *id = (bits != 0).then_some(bits as u64);
                }
            }
            ids = Some(found);
            native::rd_kafka_event_destroy(event);
        }
        native::rd_kafka_queue_destroy(queue);
        ids
    }
}
