//! A file of the optimizer's samples: postcard in an envelope.

use std::time::Duration;

use isobar_operator_state::{StateError, envelope};
use isobar_optimizer::{StoredTrainingData, TrainingData, TrainingDataVersion1};
use isobar_stored::StoredAs;

const VERSION: u8 = 2;

pub struct SampleFile {
    /// Since the Unix epoch.
    pub written: Duration,
    /// A hash of the query's sources. Version 1 has none.
    pub sources: Option<u64>,
    pub training_data: TrainingData,
}

/// `now` counts from the Unix epoch.
pub fn write(training_data: &TrainingData, sources: u64, now: Duration) -> Result<Vec<u8>, StateError> {
    let contents = (now, Some(sources), StoredTrainingData::store(training_data));
    Ok(envelope::seal(VERSION, &postcard::to_stdvec(&contents)?))
}

pub fn read(bytes: &[u8]) -> Result<SampleFile, StateError> {
    let (version, contents) = envelope::open(VERSION, bytes)?;
    let (written, sources, stored): (_, _, StoredTrainingData) = match version {
        1 => {
            let (written, old): (Duration, TrainingDataVersion1) = postcard::from_bytes(contents)?;
            (written, None, old.into())
        }
        _ => postcard::from_bytes(contents)?,
    };
    let training_data = stored.load().map_err(|error| StateError::Damaged(error.to_string()))?;
    Ok(SampleFile { written, sources, training_data })
}
