//! A load trace: a `timestamp,value` file of how many events came in each interval.

use std::path::Path;
use std::time::Duration;

use isobar_connectors::Sheet;
use isobar_dataflow::Pace;
use isobar_types::date_pattern::Pattern;
use isobar_types::time::SECOND;

use crate::sheet::Dialect;

pub struct Trace {
    /// Seconds from the first timestamp, and the events from then to the next.
    points: Vec<(f64, f64)>,
}

impl Trace {
    /// A timestamp is a date and time, or a number of seconds.
    pub fn read(path: &Path, dialect: &Dialect, pattern: Option<&Pattern>) -> Result<Self, String> {
        let (name, sheet) = (path.display(), dialect.read(path, &["timestamp", "value"])?);
        let header = &sheet.header;
        let column = |wanted: &str| header.iter().position(|field| field.eq_ignore_ascii_case(wanted));
        let columns = column("timestamp").zip(column("value"));
        let (time, value) = columns.ok_or_else(|| {
            format!(
                "{name}, line {}: a trace must start with the line timestamp,value; {}",
                sheet.header_line,
                dialect.header_advice()
            )
        })?;

        let mut points: Vec<(f64, f64)> = Vec::new();
        for (line, record) in sheet.rows() {
            let fault = |why: &str| format!("{name}, line {line}: {why}");
            let record = record.map_err(|error| fault(&error.to_string()))?;
            if record.len() != header.len() {
                return Err(fault("the row and the header have different numbers of fields"));
            }
            let micros = pattern.map_or_else(
                || Sheet::timestamp(&record[time]),
                |it| i64::try_from(it.instant(&record[time])? / 1000).ok(),
            );
            let in_seconds = || sheet.number(&record[time]).filter(|it| it.is_finite() && pattern.is_none());
            let seconds = micros.map(|micros| micros as f64 / SECOND as f64).or_else(in_seconds).ok_or_else(|| {
                let option = dialect.option("timestamp-pattern");
                fault(&format!("write the timestamp as 2013-01-31 05:15:00 or in seconds, or give its form in {option}"))
            })?;
            let events = sheet.number(&record[value]).filter(|events| (0.0..1e15).contains(events));
            let events = events.ok_or_else(|| {
                fault(&format!(
                    "the value must be a number of events, not negative; {}",
                    dialect.number_advice()
                ))
            })?;
            match points.last_mut() {
                Some((last, _)) if seconds < *last => return Err(fault("the timestamps must be in order")),
                Some((last, more)) if seconds == *last => *more += events,
                _ => points.push((seconds, events)),
            }
        }
        match points[..] {
            [(first, _), _, ..] => Ok(Self {
                points: points.iter().map(|(seconds, events)| (seconds - first, *events)).collect(),
            }),
            _ => {
                Err(format!("{name}: a trace needs two timestamps or more, to show how long an interval is"))
            }
        }
    }

    /// The rate at each point, if the highest is `peak`.
    pub fn scaled(&self, peak: f64) -> Result<Vec<f64>, String> {
        let highest = Some(self.highest()).filter(|it| *it > 0.0).ok_or("the trace has no events")?;
        Ok(self.points.iter().map(|(_, events)| events / highest * peak).collect())
    }

    fn highest(&self) -> f64 {
        self.points.iter().map(|(_, events)| *events).fold(0.0, f64::max)
    }

    /// `peak` is the rows a second that the highest value stands for. Without it, each event is a row,
    /// so playing faster raises the rate. After the trace, its last rate above zero goes on.
    pub fn pace(&self, peak: Option<f64>, speed: f64) -> Result<Pace, String> {
        let highest = self.highest();
        let gaps: Vec<_> = self.points.windows(2).map(|pair| (pair[1].0 - pair[0].0) / speed).collect();
        let mut steps = Vec::new();
        let mut end = 0.0;
        for (at, (seconds, events)) in self.points.iter().enumerate() {
            let length = gaps[at.min(gaps.len() - 1)];
            steps.push((seconds / speed, peak.map_or(events / length, |peak| events / highest * peak)));
            end = seconds / speed + length;
        }
        let (_, last_rate) = *steps.iter().rfind(|(_, rate)| *rate > 0.0).ok_or("the trace has no events")?;
        steps.push((end, last_rate));
        let timed =
            steps.into_iter().map(|(start, rate)| Some((Duration::try_from_secs_f64(start).ok()?, rate)));
        Ok(Pace::stepped(
            timed.collect::<Option<Vec<_>>>().ok_or("the trace is too long at this 'source.trace-speed'")?,
        ))
    }
}

#[cfg(test)]
mod tests {
    use isobar_dataflow::Moment;

    use super::*;

    #[test]
    fn a_trace_is_scaled_to_its_peak_and_sped_up() {
        let trace = Trace { points: vec![(0.0, 30.0), (60.0, 120.0), (120.0, 0.0)] };
        let rows_by = |pace: &Pace, seconds| pace.rows_due(Moment(Duration::from_secs(seconds)));
        let scaled = trace.pace(Some(1000.0), 60.0).unwrap();
        assert_eq!([1, 2, 3, 4].map(|seconds| rows_by(&scaled, seconds)), [250, 1250, 1250, 2250]);
        assert_eq!(rows_by(&trace.pace(None, 60.0).unwrap(), 3), 150);
    }
}
