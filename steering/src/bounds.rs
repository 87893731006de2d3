//! The sizes that the user allows.

use crate::{JobReading, Limit, Vertex};

/// The user's limits on a job's size. By default there are none.
#[derive(Clone, Copy)]
pub struct Bounds {
    /// The lowest parallelism of each vertex.
    pub least: usize,
    /// The highest parallelism of each vertex.
    pub most: usize,
    /// The most slots that the whole job may reserve.
    pub slots: usize,
}

impl Default for Bounds {
    fn default() -> Self {
        Self { least: 1, most: usize::MAX, slots: usize::MAX }
    }
}

impl Bounds {
    /// The tightest of the user's and the engine's.
    pub(crate) fn limit(&self, reading: &JobReading, at: usize) -> Limit {
        let own = |most, key| Limit { most, because: format!("'{key}' allows no more") };
        let mut alone = reading.parallelism();
        let Vertex { limit, .. } = &reading.vertices[at];
        let mut fits = |count: &usize| {
            alone[at] = *count;
            reading.slots(&alone) <= self.slots
        };
        let by_slots = (1..=limit.most.min(self.slots)).rfind(&mut fits).unwrap_or(1);
        let limits =
            [limit.clone(), own(self.most, "steer.max-parallelism"), own(by_slots, "resources.max-cores")];
        limits.into_iter().min_by_key(|limit| limit.most).unwrap_or_default()
    }

    /// The nearest to `wanted` that is allowed. If the slots are too few, the vertex that would gain most gives way first.
    pub(crate) fn clamp(&self, reading: &JobReading, wanted: &[usize]) -> Vec<usize> {
        let least = |vertex: &Vertex| self.least.min(vertex.limit.most).max(1);
        let within = |(vertex, count): (&Vertex, &usize)| {
            (*count).min(self.most.min(vertex.limit.most)).max(least(vertex))
        };
        let mut clamped = Vec::from_iter(reading.vertices.iter().zip(wanted).map(within));
        while reading.slots(&clamped) > self.slots {
            let can_give =
                reading.vertices.iter().enumerate().filter(|(at, vertex)| clamped[*at] > least(vertex));
            let gain = |(at, vertex): &(usize, &Vertex)| match vertex.sharing_group {
                Some(_) => (0, clamped[*at]),
                None => (clamped[*at].saturating_sub(vertex.parallelism), clamped[*at]),
            };
            let Some((at, _)) = can_give.max_by_key(gain) else { return reading.parallelism() };
            clamped[at] -= 1;
        }
        clamped
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reading(group: Option<&str>) -> JobReading {
        let vertex = |parallelism| Vertex {
            parallelism,
            limit: Limit { most: 8, because: String::new() },
            sharing_group: group.map(str::to_owned),
            ..Vertex::default()
        };
        JobReading { vertices: [1, 3, 2].map(vertex).into(), ..JobReading::default() }
    }

    #[test]
    fn no_size_is_outside_the_bounds() {
        let apart = reading(None);
        let shared = reading(Some("all"));
        assert_eq!(Bounds::default().clamp(&apart, &[1, 3, 20]), [1, 3, 8]);
        assert_eq!(Bounds { least: 2, most: 5, ..Bounds::default() }.clamp(&apart, &[1, 3, 20]), [2, 3, 5]);
        let seven = Bounds { slots: 7, ..Bounds::default() };
        assert_eq!((seven.clamp(&apart, &[1, 3, 20]), seven.limit(&apart, 2).most), (vec![1, 3, 3], 3));
        assert_eq!((seven.clamp(&shared, &[1, 3, 20]), seven.limit(&shared, 2).most), (vec![1, 3, 7], 7));
        assert_eq!(Bounds { slots: 2, ..Bounds::default() }.clamp(&apart, &[1, 3, 20]), [1, 3, 2]);
    }
}
