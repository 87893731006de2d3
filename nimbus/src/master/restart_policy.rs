//! When a job that has failed is tried again, and when it is given up.

use std::time::Duration;

use isobar_dataflow::Error;

/// A fault of the job's own, such as a bad row, will most likely come again.
const OWN_TRIES: u32 = 3;
/// A lost worker or a full disk is waited out for about seven minutes.
const OUTSIDE_TRIES: u32 = 24;
const FIRST_DELAY: Duration = Duration::from_millis(100);
const LONGEST_DELAY: Duration = Duration::from_secs(30);
/// A fault of the job's own is forgotten after this long.
const OWN_FAILURE_WINDOW: Duration = Duration::from_secs(600);

/// The message with which a job fails for good.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct FatalFailure(pub String);

/// Counts the job's own failures apart from those that came from outside.
#[derive(Default)]
pub struct RestartPolicy {
    own_failures: u32,
    last_own_failure: Duration,
    /// Since the last checkpoint.
    outside_failures: u32,
}

impl RestartPolicy {
    /// How long to wait before the next try: not at all after the first failure, and then twice as long each time.
    pub fn on_failure(&mut self, error: &Error, now: Duration) -> Result<Duration, FatalFailure> {
        let (count, limit) = match error {
            Error::Final(message) => return Err(FatalFailure(message.clone())),
            Error::Failed(_) => {
                let recent = now - std::mem::replace(&mut self.last_own_failure, now) < OWN_FAILURE_WINDOW;
                self.own_failures = if recent { self.own_failures + 1 } else { 1 };
                (self.own_failures, OWN_TRIES)
            }
            _ => {
                self.outside_failures += 1;
                (self.outside_failures, OUTSIDE_TRIES)
            }
        };
        match count {
            _ if count >= limit => {
                Err(FatalFailure(format!("{error} (the job failed {count} times in a row)")))
            }
            1 => Ok(Duration::ZERO),
            _ => Ok(LONGEST_DELAY.min(FIRST_DELAY * (1 << (count - 2)))),
        }
    }

    pub fn on_checkpoint(&mut self) {
        self.outside_failures = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_doubles_up_to_a_limit_and_then_the_job_fails() {
        let mut restart_policy = RestartPolicy::default();
        let lost = Error::Unavailable("a worker is gone".into());
        let waits: Vec<_> = std::iter::from_fn(|| restart_policy.on_failure(&lost, OWN_FAILURE_WINDOW).ok())
            .map(|wait| wait.as_millis())
            .collect();
        assert_eq!((&waits[..4], waits.last(), waits.len()), (&[0, 100, 200, 400][..], Some(&30_000), 23));
        restart_policy.on_checkpoint();
        assert_eq!(restart_policy.on_failure(&lost, OWN_FAILURE_WINDOW), Ok(Duration::ZERO));
    }

    #[test]
    fn a_checkpoint_does_not_excuse_a_fault_of_the_job() {
        let mut restart_policy = RestartPolicy::default();
        let bad = Error::Failed("line 7 is bad".into());
        for _ in 1..OWN_TRIES {
            assert!(restart_policy.on_failure(&bad, OWN_FAILURE_WINDOW).is_ok());
            restart_policy.on_checkpoint();
        }
        assert_eq!(
            restart_policy.on_failure(&bad, OWN_FAILURE_WINDOW),
            Err(FatalFailure("line 7 is bad (the job failed 3 times in a row)".into()))
        );
        assert!(restart_policy.on_failure(&bad, 3 * OWN_FAILURE_WINDOW).is_ok());
    }
}
