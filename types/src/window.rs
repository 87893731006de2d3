//! Which tumbling or sliding windows hold a point. SQL's windows and those of the Rust API both follow from this.

/// Windows of `size` that start at `offset`, and at every multiple of `slide` before and after it.
///
/// The three are in any one unit, such as microseconds or rows, and `size` and `slide` are above 0. A window holds its
/// start but not its end, and is known by that end. The windows tumble if `slide` equals `size`, and leave gaps if it
/// is larger.
#[derive(Clone, Copy, Debug)]
pub struct SlidingWindows {
    /// From a window's start to its end.
    pub size: i64,
    /// From a window's start to the next one's.
    pub slide: i64,
    /// The start of any one window.
    pub offset: i64,
}

impl SlidingWindows {
    /// The windows that end at the multiples of `slide`.
    #[inline]
    pub fn ending_at_slides(size: i64, slide: i64) -> Self {
        Self { size, slide, offset: -size }
    }

    /// The earliest end after `point`. That window holds the point, unless the point is in a gap.
    #[inline]
    pub fn first_end(self, point: i64) -> i64 {
        point - (point - self.offset - self.size).rem_euclid(self.slide) + self.slide
    }

    /// The end of the last window that starts at or before `point`. In a gap, it is before [`Self::first_end`].
    #[inline]
    pub fn last_end(self, point: i64) -> i64 {
        point - (point - self.offset).rem_euclid(self.slide) + self.size
    }

    /// The end of each window that holds `point`, in rising order.
    #[inline]
    pub fn ends(self, point: i64) -> impl Iterator<Item = i64> {
        (self.first_end(point)..=point + self.size).step_by(self.slide as usize)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ends_are_those_of_the_windows_that_hold_the_point() {
        for (size, slide, offset) in [(3, 3, 0), (4, 2, 1), (5, 3, -5), (2, 5, 7), (1, 1, 0)] {
            let windows = SlidingWindows { size, slide, offset };
            for point in -12..12 {
                let starts = (-30..30).map(|number| offset + number * slide);
                let holding = starts.filter(|start| (*start..start + size).contains(&point));
                let expected: Vec<_> = holding.map(|start| start + size).collect();

                assert_eq!(Vec::from_iter(windows.ends(point)), expected, "{point} in {windows:?}");
                let between = (windows.first_end(point)..=windows.last_end(point)).step_by(slide as usize);
                assert_eq!(Vec::from_iter(between), expected, "{point} in {windows:?}");
            }
        }
    }
}
