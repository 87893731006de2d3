//! From the errors of librdkafka to ours: which are worth another try, and what the user can do about the rest.

use isobar_dataflow::{Error, Result};
use parking_lot::Mutex;
use rdkafka::ClientContext;
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{DeliveryResult, ProducerContext};

/// Hears what a client's own threads have to say.
pub struct Listener {
    pub cluster: String,
    /// The last reason why a broker could not be reached.
    trouble: Mutex<Option<String>>,
    /// The first thing that no retry will mend.
    failure: Mutex<Option<Error>>,
}

impl Listener {
    pub fn new(servers: &str) -> Self {
        Self { cluster: format!("Kafka at {servers}"), trouble: Mutex::default(), failure: Mutex::default() }
    }

    pub fn fail(&self, error: Error) {
        self.failure.lock().get_or_insert(error);
    }

    pub fn check(&self) -> Result<()> {
        self.failure.lock().clone().map_or(Ok(()), Err)
    }

    pub fn no_answer(&self) -> String {
        let reason = self.trouble.lock().as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
        format!("{} does not answer{reason}", self.cluster)
    }

    /// A client that cannot even be made has a wrong property, such as a key that cannot be read.
    pub fn unusable(error: KafkaError) -> Error {
        Error::Final(format!("the table's properties make no Kafka client: {error}"))
    }

    /// Whatever is not known to be lasting is worth another try.
    pub fn judge(&self, error: &KafkaError) -> Error {
        use RDKafkaErrorCode as Code;
        let (cluster, code) = (&self.cluster, error.rdkafka_error_code());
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

impl ClientContext for Listener {
    fn error(&self, error: KafkaError, reason: &str) {
        let advice = match error.rdkafka_error_code() {
            Some(RDKafkaErrorCode::Authentication)
                if reason.contains("SASL authentication error") || reason.contains("mechanism") =>
            {
                "check the user, the password and 'properties.sasl.mechanism'"
            }
            Some(RDKafkaErrorCode::SSL) if reason.contains("certificate verify failed") => {
                "name the broker's authority in 'properties.ssl.truststore.location'"
            }
            Some(RDKafkaErrorCode::PartitionEOF | RDKafkaErrorCode::AllBrokersDown) => return,
            _ => return *self.trouble.lock() = Some(without_timing(reason)),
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

impl ConsumerContext for Listener {}

impl ProducerContext for Listener {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult, (): ()) {
        let Err((error, message)) = result else { return };
        let topic = rdkafka::Message::topic(message);
        self.fail(match error.rdkafka_error_code() {
            Some(RDKafkaErrorCode::UnknownTopicOrPartition | RDKafkaErrorCode::UnknownTopic) => {
                Error::Final(format!("{} has no topic '{topic}'; create it", self.cluster))
            }
            _ => self.judge(error),
        });
    }
}
