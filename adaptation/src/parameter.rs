//! What a bolt offers to give up.

use serde::{Deserialize, Serialize};

/// What rounding may have taken from a whole number of increments, and from the whole range as a share of it.
const INCREMENT_ROUNDING: f64 = 1e-9;
const RANGE_ROUNDING: f64 = 1e-12;

/// A range that has been checked. Either end may be the larger number.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parameter {
    name: String,
    most_accurate: f64,
    least_accurate: f64,
    initial: f64,
    increment: Option<f64>,
    pub(crate) on_bolt: Effect,
    pub(crate) downstream: Effect,
}

/// What more accuracy does to a stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Effect {
    /// It has more work.
    Loads,
    /// It has less work.
    Relieves,
    /// Its work stays the same.
    Neither,
}

/// Why a parameter is refused.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    /// Its name is blank.
    #[error("an adaptation parameter needs a name")]
    Unnamed,
    /// An end of its range, or the distance between them, is infinite or NaN.
    #[error("the range of `{name}` must be finite, and is {most_accurate} to {least_accurate}")]
    NotFinite {
        /// The parameter's.
        name: String,
        /// The end that was given as the most accurate.
        most_accurate: f64,
        /// The other end.
        least_accurate: f64,
    },
    /// Its range has only one value.
    #[error("the range of `{name}` is empty: both ends are {end}")]
    Empty {
        /// The parameter's.
        name: String,
        /// That value.
        end: f64,
    },
    /// Its minimum and maximum are the wrong way round.
    #[error("the range of `{name}` is inverted: its minimum {min} is above its maximum {max}")]
    Inverted {
        /// The parameter's.
        name: String,
        /// What was given as the minimum.
        min: f64,
        /// What was given as the maximum.
        max: f64,
    },
    /// It would start outside its range.
    #[error("the initial value {initial} of `{name}` is outside its range, {min} to {max}")]
    Initial {
        /// The parameter's.
        name: String,
        /// Where it would start.
        initial: f64,
        /// The lower end of the range.
        min: f64,
        /// The upper end.
        max: f64,
    },
    /// Its increment does not fit in its range.
    #[error(
        "the increment of `{name}` must be above 0 and at most its range's width {width}, and is {increment}"
    )]
    Increment {
        /// The parameter's.
        name: String,
        /// What was given.
        increment: f64,
        /// The distance between the range's ends.
        width: f64,
    },
    /// Neither of its effects is [`Effect::Loads`].
    #[error("more accuracy in `{name}` loads no stage, so there is nothing to trade")]
    Free {
        /// The parameter's.
        name: String,
    },
}

impl Parameter {
    /// More accuracy is taken to load both the bolt and what follows it.
    pub fn new(name: &str, most_accurate: f64, least_accurate: f64, initial: f64) -> Result<Self, Error> {
        let min = most_accurate.min(least_accurate);
        let max = most_accurate.max(least_accurate);
        let name = name.to_owned();
        if name.trim().is_empty() {
            Err(Error::Unnamed)
        } else if !(most_accurate - least_accurate).is_finite() {
            Err(Error::NotFinite { name, most_accurate, least_accurate })
        } else if min == max {
            Err(Error::Empty { name, end: min })
        } else if !(min..=max).contains(&initial) {
            Err(Error::Initial { name, initial, min, max })
        } else {
            Ok(Self {
                name,
                most_accurate,
                least_accurate,
                initial,
                increment: None,
                on_bolt: Effect::Loads,
                downstream: Effect::Loads,
            })
        }
    }

    /// For a user's minimum and maximum, where a higher value is more accurate. It starts at the maximum.
    pub fn higher_is_accurate(name: &str, min: f64, max: f64) -> Result<Self, Error> {
        check_order(name, min, max)?;
        Self::new(name, max, min, max)
    }

    /// The same where a lower value is more accurate. It starts at the minimum.
    pub fn lower_is_accurate(name: &str, min: f64, max: f64) -> Result<Self, Error> {
        check_order(name, min, max)?;
        Self::new(name, min, max, min)
    }

    /// Starts at this value, which must be in the range.
    pub fn with_initial(self, initial: f64) -> Result<Self, Error> {
        Self::new(&self.name, self.most_accurate, self.least_accurate, initial)?;
        Ok(Self { initial, ..self })
    }

    /// Allows only the two ends, and whole increments from the least accurate one.
    pub fn with_increment(self, increment: f64) -> Result<Self, Error> {
        let width = self.span().abs();
        if increment > 0.0 && increment <= width {
            Ok(Self { increment: Some(increment), ..self })
        } else {
            Err(Error::Increment { name: self.name, increment, width })
        }
    }

    /// Says what more accuracy does to the bolt itself, and to the link and the stage after it.
    pub fn with_effects(self, on_bolt: Effect, downstream: Effect) -> Result<Self, Error> {
        if on_bolt != Effect::Loads && downstream != Effect::Loads {
            return Err(Error::Free { name: self.name });
        }
        Ok(Self { on_bolt, downstream, ..self })
    }

    /// What reports and messages call it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The end of its range that holds while the job keeps up.
    pub fn most_accurate(&self) -> f64 {
        self.most_accurate
    }

    /// The end of its range beyond which no more accuracy is given up.
    pub fn least_accurate(&self) -> f64 {
        self.least_accurate
    }

    /// The step between allowed values, or `None` if all in the range are allowed.
    pub fn increment(&self) -> Option<f64> {
        self.increment
    }

    /// What a more accurate value does to its own bolt, and to those downstream.
    pub fn effects(&self) -> (Effect, Effect) {
        (self.on_bolt, self.downstream)
    }

    /// Where it starts: the allowed value that is nearest to the declared one.
    pub fn initial(&self) -> f64 {
        if self.increment.is_some() { self.nearest(self.accuracy(self.initial)) } else { self.initial }
    }

    /// Where a value lies: 0 at the least accurate end, and 1 at the most accurate.
    pub fn accuracy(&self, value: f64) -> f64 {
        ((value - self.least_accurate) / self.span()).abs()
    }

    /// The increment as a share of the range, or zero.
    pub(crate) fn grain(&self) -> f64 {
        self.increment.map_or(0.0, |increment| increment / self.span().abs())
    }

    /// The allowed value that is nearest to an accuracy.
    pub(crate) fn nearest(&self, accuracy: f64) -> f64 {
        self.allowed(accuracy, f64::round)
    }

    /// The most accurate of the allowed values that are no more accurate than this.
    pub(crate) fn at_most(&self, accuracy: f64) -> f64 {
        self.allowed(accuracy, |increments| (increments + INCREMENT_ROUNDING).floor())
    }

    fn allowed(&self, accuracy: f64, round: impl Fn(f64) -> f64) -> f64 {
        let width = self.span().abs();
        let wanted = accuracy.max(0.0) * self.span().abs();
        let distance = self.increment.map_or(wanted, |increment| round(wanted / increment) * increment);
        if wanted.max(distance) >= width * (1.0 - RANGE_ROUNDING) {
            return self.most_accurate;
        }
        self.least_accurate + distance.copysign(self.span())
    }

    fn span(&self) -> f64 {
        self.most_accurate - self.least_accurate
    }
}

fn check_order(name: &str, min: f64, max: f64) -> Result<(), Error> {
    if min > max { Err(Error::Inverted { name: name.into(), min, max }) } else { Ok(()) }
}
