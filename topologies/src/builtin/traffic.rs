//! Traffic monitoring: match vehicles' GPS reports to roads, and follow the speed on each road.

use std::time::Duration;

use isobar_datasets::city::{self, Probe};
use serde::{Deserialize, Serialize};

use crate::api::{
    Bolt, Component, Context, Declaration, Next, Output, Result, Row, Spout, Time, Window, WindowedBolt,
    Windowing,
};

/// Made-up reports from the vehicles of a made-up city.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Probes {
    vehicles: u32,
    reports: u64,
}

impl Component for Probes {
    const CLASS: &'static str = "isobar.traffic.Probes";

    fn declare(&self, declaration: &mut Declaration) {
        declaration.emits([
            "vehicle BIGINT",
            "time TIMESTAMP(3)",
            "x DOUBLE",
            "y DOUBLE",
            "speed DOUBLE",
            "bearing DOUBLE",
        ]);
        declaration.watermark("time", Duration::from_secs(1));
        if self.vehicles == 0 {
            declaration.refuse("it needs at least one of `vehicles`");
        }
    }
}

impl Spout for Probes {
    type Position = u64;

    fn next(&mut self, number: &mut u64, out: &mut Output) -> Result<Next> {
        if *number >= self.reports {
            return Ok(Next::Ended);
        }
        let Probe { vehicle, micros, x, y, speed, bearing } = city::probe(self.vehicles.into(), *number);
        out.emit((vehicle, Time(micros), x, y, speed, bearing));
        *number += 1;
        Ok(Next::More)
    }
}

/// Finds the road of the city's grid that a report is from. One that is near none goes to the stream `lost`.
#[derive(Serialize, Deserialize)]
pub struct MatchRoad {}

/// How far from its road a report may be, in metres.
const TOLERANCE_METRES: f64 = 25.0;

impl Component for MatchRoad {
    const CLASS: &'static str = "isobar.traffic.MatchRoad";

    fn declare(&self, declaration: &mut Declaration) {
        declaration.reads(["time TIMESTAMP(3)", "x DOUBLE", "y DOUBLE", "speed DOUBLE", "bearing DOUBLE"]);
        declaration.emits(["road STRING", "time TIMESTAMP(3)", "speed DOUBLE"]);
        declaration.emits_on("lost", ["time TIMESTAMP(3)", "x DOUBLE", "y DOUBLE"]);
    }
}

impl Bolt for MatchRoad {
    type State = ();

    fn process(&mut self, row: Row, context: &mut Context<()>) -> Result {
        let time: Time = row.get("time")?;
        let x: f64 = row.get("x")?;
        let y: f64 = row.get("y")?;
        // Near a crossing, only the bearing tells the two roads apart.
        let heads_east_or_west =
            row.get::<f64>("bearing")?.to_radians().sin().abs() > std::f64::consts::FRAC_1_SQRT_2;
        let (kind, across) = if heads_east_or_west { ("Street", y) } else { ("Avenue", x) };
        let number = (across / city::BLOCK).round();
        if (across - number * city::BLOCK).abs() <= TOLERANCE_METRES
            && (1.0..=city::ROADS as f64).contains(&number)
        {
            context.emit((format!("{kind} {number}"), time, row.get::<f64>("speed")?));
        } else {
            context.emit_on("lost", (time, x, y));
        }
        Ok(())
    }
}

/// Each minute, the mean speed on each road over the last five, if that is below a limit.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RoadSpeed {
    below: f64,
}

impl Component for RoadSpeed {
    const CLASS: &'static str = "isobar.traffic.RoadSpeed";

    fn declare(&self, declaration: &mut Declaration) {
        let fields = ["until TIMESTAMP(3)", "speed DOUBLE", "reports BIGINT"].map(String::from);
        let fields = declaration.key().into_iter().chain(fields);
        declaration.reads(["speed DOUBLE"]).emits(fields);
    }
}

impl WindowedBolt for RoadSpeed {
    /// The sum in tenths, which does not depend on the order of adding, and the count.
    type Accumulator = (i64, i64);

    fn windowing(&self) -> Windowing {
        Windowing::EventTime {
            field: "time".into(),
            length: Duration::from_mins(5),
            slide: Duration::from_mins(1),
        }
    }

    fn add(&mut self, (tenths, reports): &mut (i64, i64), row: Row) -> Result {
        *tenths += (row.get::<f64>("speed")? * 10.0).round() as i64;
        *reports += 1;
        Ok(())
    }

    fn close(
        &mut self,
        Window { mut key, span }: Window,
        (tenths, reports): (i64, i64),
        out: &mut Output,
    ) -> Result {
        let speed = (tenths as f64 / reports as f64).round() / 10.0;
        if speed < self.below {
            key.extend([Time(span.end).into(), speed.into(), reports.into()]);
            out.emit(key);
        }
        Ok(())
    }
}
