//! A load trace: a `timestamp,value` file of how many events came in each interval.

use std::path::Path;
use std::time::Duration;

use isobar_connectors::Sheet;
use isobar_dataflow::Pace;
use isobar_types::date_pattern::Pattern;
use isobar_types::time::SECOND;

use super::InputError;
use super::dialect::Dialect;

/// More in one interval is taken for a mistake.
const MAX_EVENTS: f64 = 1e15;
const NANOS_PER_MICRO: i128 = 1000;

/// At least two points, in order of time, of which the first is at 0.
pub struct Trace {
    points: Vec<Point>,
}

struct Point {
    seconds: f64,
    /// From then until the next point.
    events: f64,
}

impl Trace {
    /// A timestamp is a date and time, or a number of seconds.
    pub fn read(path: &Path, dialect: &Dialect, pattern: Option<&Pattern>) -> Result<Self, InputError> {
        let name = path.display();
        let sheet = dialect.read(path, &["timestamp", "value"])?;
        let header = &sheet.header;
        let column = |wanted: &str| header.iter().position(|field| field.eq_ignore_ascii_case(wanted));
        let columns = column("timestamp").zip(column("value"));
        let (time, value) = columns.ok_or_else(|| {
            InputError(format!(
                "{name}, line {}: a trace must start with the line timestamp,value; {}",
                sheet.header_line,
                dialect.header_advice()
            ))
        })?;

        let mut points: Vec<Point> = Vec::new();
        for (line, record) in sheet.rows() {
            let fault = |why: &str| InputError(format!("{name}, line {line}: {why}"));
            let record = record.map_err(|error| fault(&error.to_string()))?;
            if record.len() != header.len() {
                return Err(fault("the row and the header have different numbers of fields"));
            }
            let seconds = read_seconds(&sheet, &record[time], pattern).ok_or_else(|| {
                let option = dialect.option("timestamp-pattern");
                fault(&format!(
                    "write the timestamp as 2013-01-31 05:15:00 or in seconds, or give its form in {option}"
                ))
            })?;
            let events = sheet.number(&record[value]).filter(|events| (0.0..MAX_EVENTS).contains(events));
            let events = events.ok_or_else(|| {
                fault(&format!(
                    "the value must be a number of events, not negative; {}",
                    dialect.number_advice()
                ))
            })?;
            match points.last_mut() {
                Some(last) if seconds < last.seconds => return Err(fault("the timestamps must be in order")),
                Some(last) if seconds == last.seconds => last.events += events,
                _ => points.push(Point { seconds, events }),
            }
        }
        let [Point { seconds: first, .. }, _, ..] = points[..] else {
            return Err(InputError(format!(
                "{name}: a trace needs two timestamps or more, to show how long an interval is"
            )));
        };
        for point in &mut points {
            point.seconds -= first;
        }
        Ok(Self { points })
    }

    /// The rate at each point, if the highest is `peak`.
    pub fn scaled(&self, peak: f64) -> Result<Vec<f64>, InputError> {
        let highest = Some(self.highest()).filter(|highest| *highest > 0.0).ok_or_else(no_events)?;
        Ok(self.points.iter().map(|point| point.events / highest * peak).collect())
    }

    fn highest(&self) -> f64 {
        self.points.iter().map(|point| point.events).fold(0.0, f64::max)
    }

    /// `peak` is the rows a second that the highest value stands for. Without it, each event is a row,
    /// so playing faster raises the rate. After the trace, its last rate above zero goes on.
    pub fn pace(&self, peak: Option<f64>, speed: f64) -> Result<Pace, InputError> {
        let highest = self.highest();
        let gaps: Vec<_> =
            self.points.windows(2).map(|pair| (pair[1].seconds - pair[0].seconds) / speed).collect();
        let mut steps = Vec::new();
        let mut end = 0.0;
        for (at, Point { seconds, events }) in self.points.iter().enumerate() {
            let length = gaps[at.min(gaps.len() - 1)];
            steps.push((seconds / speed, peak.map_or(events / length, |peak| events / highest * peak)));
            end = seconds / speed + length;
        }
        let (_, last_rate) = *steps.iter().rfind(|(_, rate)| *rate > 0.0).ok_or_else(no_events)?;
        steps.push((end, last_rate));
        let timed =
            steps.into_iter().map(|(start, rate)| Some((Duration::try_from_secs_f64(start).ok()?, rate)));
        let too_long = || InputError("the trace is too long at this 'source.trace-speed'".into());
        Ok(Pace::stepped(timed.collect::<Option<Vec<_>>>().ok_or_else(too_long)?))
    }
}

/// A timestamp in the given pattern. Without one, it is in the usual form or is a number of seconds.
fn read_seconds(sheet: &Sheet, text: &str, pattern: Option<&Pattern>) -> Option<f64> {
    let to_seconds = |micros: i64| micros as f64 / SECOND as f64;
    match pattern {
        Some(pattern) => i64::try_from(pattern.instant(text)? / NANOS_PER_MICRO).ok().map(to_seconds),
        None => Sheet::timestamp(text)
            .map(to_seconds)
            .or_else(|| sheet.number(text).filter(|seconds| seconds.is_finite())),
    }
}

fn no_events() -> InputError {
    InputError("the trace has no events".into())
}

#[cfg(test)]
mod tests {
    use isobar_dataflow::Moment;

    use super::*;

    #[test]
    fn a_trace_is_scaled_to_its_peak_and_sped_up() {
        let trace = Trace {
            points: [(0.0, 30.0), (60.0, 120.0), (120.0, 0.0)]
                .map(|(seconds, events)| Point { seconds, events })
                .into(),
        };
        let rows_by = |pace: &Pace, seconds| pace.rows_due(Moment(Duration::from_secs(seconds)));
        let scaled = trace.pace(Some(1000.0), 60.0).unwrap();
        assert_eq!([1, 2, 3, 4].map(|seconds| rows_by(&scaled, seconds)), [250, 1250, 1250, 2250]);
        assert_eq!(rows_by(&trace.pace(None, 60.0).unwrap(), 3), 150);
    }
}
