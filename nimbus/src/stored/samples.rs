//! A file of the optimizer's samples: postcard in an envelope.

use std::time::Duration;

use isobar_operator_state::{StateError, envelope};
use isobar_optimizer::{StoredTrainingData, TrainingData};

const VERSION: u8 = 1;

/// `now` counts from the Unix epoch.
pub fn write(training_data: &TrainingData, now: Duration) -> Result<Vec<u8>, StateError> {
    Ok(envelope::seal(VERSION, &postcard::to_stdvec(&(now, StoredTrainingData::from(training_data)))?))
}

/// Also gives when it was written.
pub fn read(bytes: &[u8]) -> Result<(Duration, TrainingData), StateError> {
    let (_, contents) = envelope::open(VERSION, bytes)?;
    let (written, training_data): (Duration, StoredTrainingData) = postcard::from_bytes(contents)?;
    Ok((written, training_data.into()))
}
