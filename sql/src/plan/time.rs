//! Windows, and the steps that turn processing time and local time into event time for them.

use std::rc::Rc;

use isobar_relational::{Arithmetic, Expr};
use isobar_types::Type;
use isobar_types::time::MILLISECOND;

use super::{Column, Operation, Plan, TimeAttribute, Windows};

impl Plan {
    /// The same rows, with watermarks that follow this column. It must be event time or processing time.
    pub fn timed_by(self: &Rc<Self>, time: usize) -> Rc<Self> {
        if self.columns[time].attribute != TimeAttribute::ProcessingTime {
            return self.clone();
        }
        let mut columns: Vec<_> = self.columns.iter().map(|column| column.delayed(false)).collect();
        columns[time].attribute = TimeAttribute::EventTime;
        Self::new(Operation::Clock(time), vec![self.clone()], columns)
    }

    /// Windows start on the hour of the script's zone. So this may append a column, and tells which to use.
    pub fn locally_timed_by(self: &Rc<Self>, time: usize) -> (Rc<Self>, usize) {
        let timed = self.timed_by(time);
        let Column { name, kind: Type::Zoned(..), .. } = &timed.columns[time] else { return (timed, time) };
        let local =
            Column { name: name.clone(), kind: Type::Timestamp(3), attribute: TimeAttribute::EventTime };
        let columns = timed.columns.iter().map(|column| column.delayed(false)).chain([local]).collect();
        (Self::new(Operation::LocalTime(time), vec![timed], columns), self.columns.len())
    }

    /// Appends the window's three columns, with a copy of each row for each window that it is in.
    pub fn window(self: &Rc<Self>, time: usize, windows: Windows) -> Rc<Self> {
        let (input, time) = self.locally_timed_by(time);
        // A session's rows come out when it closes, by which time the watermark has passed them.
        let keeps = |attribute| attribute == TimeAttribute::EventTime && matches!(windows, Windows::Fixed(_));
        let earlier = input.columns.iter().map(|column| column.delayed(keeps(column.attribute)));
        let columns = earlier.chain(Column::window_columns()).collect();
        let start = input.columns.len();
        let windowed = Self::new(Operation::Window { time, windows }, vec![input], columns);
        windowed.select_columns((0..self.columns.len()).chain(start..start + Column::WINDOW_COLUMNS))
    }

    /// Whether watermarks may come before the end of its rows.
    pub fn has_watermarks(&self) -> bool {
        self.parts().any(|part| match &part.operation {
            Operation::Scan(table) => table.watermark.is_some(),
            Operation::Join(join) => join.as_of.is_some(),
            operation => matches!(operation, Operation::Clock(_)),
        })
    }
}

/// `window_time`, from `window_end`.
pub fn last_millisecond(end: Expr) -> Expr {
    let millisecond = Expr::literal(MILLISECOND, Type::DayInterval);
    Arithmetic::Subtract.of(end, millisecond).expect("invariant: a window's end is a timestamp")
}
