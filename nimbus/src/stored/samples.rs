//! A file of the optimizer's samples: postcard in an envelope.

use std::time::Duration;

use isobar_operator_state::{StateError, envelope};
use isobar_optimizer::{Experience, StoredExperience};

const VERSION: u8 = 1;

/// `now` counts from the Unix epoch.
pub fn write(experience: &Experience, now: Duration) -> Result<Vec<u8>, StateError> {
    Ok(envelope::seal(VERSION, &postcard::to_stdvec(&(now, StoredExperience::from(experience)))?))
}

/// Also gives when it was written.
pub fn read(bytes: &[u8]) -> Result<(Duration, Experience), StateError> {
    let (_, contents) = envelope::open(VERSION, bytes)?;
    let (written, experience): (Duration, StoredExperience) = postcard::from_bytes(contents)?;
    Ok((written, experience.into()))
}
