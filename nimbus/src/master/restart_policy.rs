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
const MEMORY: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct RestartPolicy {
    own: u32,
    last_own: Duration,
    /// Since the last checkpoint.
    outside: u32,
}

impl RestartPolicy {
    /// How long to wait before the next try, or else the message to fail with.
    pub fn note(&mut self, error: &Error, now: Duration) -> Result<Duration, String> {
        let (count, limit) = match error {
            Error::Final(message) => return Err(message.clone()),
            Error::Failed(_) => {
                let recent = now - std::mem::replace(&mut self.last_own, now) < MEMORY;
                self.own = if recent { self.own + 1 } else { 1 };
                (self.own, OWN_TRIES)
            }
            _ => {
                self.outside += 1;
                (self.outside, OUTSIDE_TRIES)
            }
        };
        match count {
            _ if count >= limit => Err(format!("{error} (the job failed {count} times in a row)")),
            1 => Ok(Duration::ZERO),
            _ => Ok(LONGEST_DELAY.min(FIRST_DELAY * (1 << (count - 2)))),
        }
    }

    pub fn on_checkpoint(&mut self) {
        self.outside = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_doubles_up_to_a_limit_and_then_the_job_fails() {
        let (mut restart_policy, lost) =
            (RestartPolicy::default(), Error::Unavailable("a worker is gone".into()));
        let waits: Vec<_> =
            std::iter::from_fn(|| restart_policy.note(&lost, MEMORY).ok()).map(|it| it.as_millis()).collect();
        assert_eq!((&waits[..4], waits.last(), waits.len()), (&[0, 100, 200, 400][..], Some(&30_000), 23));
        restart_policy.on_checkpoint();
        assert_eq!(restart_policy.note(&lost, MEMORY), Ok(Duration::ZERO));
    }

    #[test]
    fn a_checkpoint_does_not_excuse_a_fault_of_the_job() {
        let (mut restart_policy, bad) = (RestartPolicy::default(), Error::Failed("line 7 is bad".into()));
        for _ in 1..OWN_TRIES {
            assert!(restart_policy.note(&bad, MEMORY).is_ok());
            restart_policy.on_checkpoint();
        }
        assert_eq!(
            restart_policy.note(&bad, MEMORY),
            Err("line 7 is bad (the job failed 3 times in a row)".into())
        );
        assert!(restart_policy.note(&bad, 3 * MEMORY).is_ok());
    }
}
