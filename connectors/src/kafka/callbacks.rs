//! From the errors of librdkafka to ours: which are worth another try, and what the user can do about the
//! rest.

use std::time::{Duration, SystemTime};

use isobar_dataflow::{Error, Result};
use parking_lot::Mutex;
use rdkafka::ClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer as _, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{DeliveryResult, ProducerContext};

const TOKEN_SLACK: Duration = Duration::from_secs(1);

/// A consumer that reports to its [`Callbacks`].
pub type Consumer = BaseConsumer<Callbacks>;

/// Messages come by their partitions' own queues, so the main one has only errors for the callbacks.
pub fn poll_callbacks(consumer: &Consumer) {
    while consumer.poll(Duration::ZERO).is_some() {}
}

/// What a failed request means, with all that the client has reported so far.
pub fn classify_failure(consumer: &Consumer, error: &KafkaError) -> Error {
    poll_callbacks(consumer);
    consumer.context().classify(error)
}

/// Hears what a client's own threads have to say.
pub struct Callbacks {
    /// What messages call the brokers.
    pub cluster: String,
    /// The last reason why a broker could not be reached.
    last_error: Mutex<Option<String>>,
    /// The first thing that no retry will mend.
    failure: Mutex<Option<Error>>,
    /// When the client's token ends, if it has tokens.
    token_end: Mutex<Option<SystemTime>>,
}

impl Callbacks {
    pub fn new(servers: &str) -> Self {
        Self {
            cluster: format!("Kafka at {servers}"),
            last_error: Mutex::default(),
            failure: Mutex::default(),
            token_end: Mutex::default(),
        }
    }

    /// Notes a lasting failure, unless there has been one.
    pub fn fail(&self, error: Error) {
        self.failure.lock().get_or_insert(error);
    }

    /// Notes why the brokers cannot be reached for now.
    pub fn note(&self, reason: String) {
        *self.last_error.lock() = Some(reason);
    }

    /// A login that is refused later than this may only lack a new token.
    pub fn expect_token_until(&self, end: SystemTime) {
        *self.token_end.lock() = Some(end);
    }

    /// Gives that failure, if there is one.
    pub fn check(&self) -> Result<()> {
        self.failure.lock().clone().map_or(Ok(()), Err)
    }

    /// Says that the brokers cannot be reached, and why if that is known.
    pub fn no_answer(&self) -> String {
        let reason = self.last_error.lock().as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
        format!("{} does not answer{reason}", self.cluster)
    }

    /// A client that cannot even be made has a wrong property, such as a key that cannot be read.
    pub fn unusable(error: KafkaError) -> Error {
        Error::Final(format!("the table's properties make no Kafka client: {error}"))
    }

    /// Whatever is not known to be lasting is worth another try.
    pub fn classify(&self, error: &KafkaError) -> Error {
        use RDKafkaErrorCode as Code;
        let cluster = &self.cluster;
        let code = error.rdkafka_error_code();
        let advice = match code {
            Some(
                Code::TopicAuthorizationFailed
                | Code::GroupAuthorizationFailed
                | Code::ClusterAuthorizationFailed
                | Code::TransactionalIdAuthorizationFailed,
            ) => "grant the job's user that right",
            Some(Code::MessageSizeTooLarge | Code::MessageBatchTooLarge) => {
                "raise the topic's max.message.bytes"
            }
            Some(Code::InvalidTransactionTimeout) => "lower 'properties.transaction.timeout.ms'",
            Some(Code::InvalidRecord | Code::InvalidTimestamp | Code::PolicyViolation) => {
                "check the topic's settings"
            }
            Some(
                Code::OperationTimedOut
                | Code::BrokerTransportFailure
                | Code::AllBrokersDown
                | Code::MessageTimedOut
                | Code::UnknownPartition,
            ) => {
                return self.check().err().unwrap_or_else(|| Error::Unavailable(self.no_answer()));
            }
            _ => {
                return self
                    .check()
                    .err()
                    .unwrap_or_else(|| Error::Unavailable(format!("{cluster} is not ready: {error}")));
            }
        };
        Error::Final(format!("{cluster} refuses the job: {error}; {advice}"))
    }
}

impl ClientContext for Callbacks {
    fn error(&self, error: KafkaError, reason: &str) {
        // The broker's clock may be ahead.
        let lacks_token = self.token_end.lock().is_some_and(|end| end <= SystemTime::now() + TOKEN_SLACK);
        let advice = match error.rdkafka_error_code() {
            Some(RDKafkaErrorCode::Authentication) if lacks_token => return,
            Some(RDKafkaErrorCode::Authentication)
                if reason.contains("SASL authentication error") || reason.contains("mechanism") =>
            {
                "check the user and the password, or what the token allows, and 'properties.sasl.mechanism'"
            }
            Some(RDKafkaErrorCode::SSL) if reason.contains("certificate verify failed") => {
                "name the broker's authority in 'properties.ssl.truststore.location'"
            }
            Some(RDKafkaErrorCode::PartitionEOF | RDKafkaErrorCode::AllBrokersDown) => return,
            _ => return self.note(without_timing(reason)),
        };
        self.fail(Error::Final(format!(
            "cannot connect to {}: {}; {advice}",
            self.cluster,
            without_timing(reason)
        )));
    }
}

/// The same cause should make the same words each time.
fn without_timing(reason: &str) -> String {
    reason.split(" (after ").next().unwrap_or(reason).to_owned()
}

impl ConsumerContext for Callbacks {}

impl ProducerContext for Callbacks {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult, (): ()) {
        let Err((error, message)) = result else { return };
        let topic = rdkafka::Message::topic(message);
        self.fail(match error.rdkafka_error_code() {
            Some(RDKafkaErrorCode::UnknownTopicOrPartition | RDKafkaErrorCode::UnknownTopic) => {
                Error::Final(format!("{} has no topic '{topic}'; create it", self.cluster))
            }
            _ => self.classify(error),
        });
    }
}
