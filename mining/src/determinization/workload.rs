//! The queries that the stored tags must serve.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Error;
use super::object::{Candidate, Object, Tag};
use crate::Map;

/// Probabilities that were rounded may add up to a little over one.
const ROUNDING: f64 = 0.01;

/// A conjunction of tags that users ask for, and what a wrong answer to it costs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Query {
    /// An object matches if it has all of them.
    pub tags: Vec<String>,
    /// How often the query is asked.
    pub weight: f64,
    /// The cost of returning an object that does not match.
    pub false_positive: f64,
    /// The cost of missing one that does.
    pub false_negative: f64,
}

impl Query {
    /// Its weight and both costs are one.
    pub fn new(tags: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let tags = tags.into_iter().map(Into::into).collect();
        Self { tags, weight: 1.0, false_positive: 1.0, false_negative: 1.0 }
    }

    fn check(&self, query: usize) -> Result<(), Error> {
        let amounts = [
            ("weight", self.weight),
            ("false-positive cost", self.false_positive),
            ("false-negative cost", self.false_negative),
        ];
        match amounts.into_iter().find(|(_, value)| !(0.0..=1e100).contains(value)) {
            Some((what, value)) => Err(Error::Amount { query, what, value }),
            None if self.tags.is_empty() => Err(Error::NoTags { query }),
            None => Ok(()),
        }
    }
}

/// Checked queries, and the groups of tags that exclude each other.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Workload {
    /// Under their first tag, so that an object meets only the queries that it could match.
    queries: Map<String, Vec<Query>>,
    /// The number of each tag's exclusive group, if it has one.
    groups: Map<String, usize>,
}

impl Workload {
    /// A query that asks for two tags of one exclusive group can match nothing, and is left out.
    pub fn new(queries: Vec<Query>, exclusive_groups: Vec<Vec<String>>) -> Result<Self, Error> {
        if queries.is_empty() {
            return Err(Error::NoQueries);
        }
        let mut workload = Self { queries: Map::default(), groups: Map::default() };
        for (group, tags) in exclusive_groups.into_iter().enumerate() {
            for tag in tags {
                if workload.groups.insert(tag.clone(), group).is_some_and(|other| other != group) {
                    return Err(Error::GroupsOverlap(tag));
                }
            }
        }
        for (at, mut query) in queries.into_iter().enumerate() {
            query.check(at)?;
            query.tags.sort_unstable();
            query.tags.dedup();
            if workload.can_be_true(&query.tags) {
                workload.queries.entry(query.tags[0].clone()).or_default().push(query);
            }
        }
        Ok(workload)
    }

    /// Takes an object's tags with their probabilities. Any other tag is false.
    pub fn object<'a>(&self, tags: impl IntoIterator<Item = (&'a str, f64)>) -> Result<Object, Error> {
        let mut probabilities = BTreeMap::new();
        for (tag, value) in tags {
            if !(0.0..=1.0).contains(&value) {
                return Err(Error::Probability { tag: tag.into(), value });
            }
            if probabilities.insert(tag, value).is_some() {
                return Err(Error::Repeated(tag.into()));
            }
        }
        let mut first_of_group = BTreeMap::new();
        let tag = |(at, (name, probability)): (usize, (&str, f64))| {
            let group = self.groups.get(name).map_or(at, |group| *first_of_group.entry(group).or_insert(at));
            Tag { name: name.into(), probability, group }
        };
        let tags: Vec<_> = probabilities.into_iter().enumerate().map(tag).collect();
        for group in first_of_group.into_values() {
            check_group(&tags, group)?;
        }

        let queries = tags.iter().filter_map(|tag| self.queries.get(&tag.name)).flatten();
        let candidates = queries.filter_map(|query| candidate(query, &tags)).collect();
        Ok(Object { tags, candidates })
    }

    fn can_be_true(&self, tags: &[String]) -> bool {
        let mut groups: Vec<_> = tags.iter().filter_map(|tag| self.groups.get(tag)).collect();
        groups.sort_unstable();
        groups.windows(2).all(|pair| pair[0] != pair[1])
    }
}

fn check_group(tags: &[Tag], group: usize) -> Result<(), Error> {
    let members = || tags.iter().filter(|tag| tag.group == group);
    match members().map(|tag| tag.probability).sum() {
        sum if sum <= 1.0 + ROUNDING => Ok(()),
        sum => Err(Error::GroupAboveOne { tags: members().map(|tag| tag.name.clone()).collect(), sum }),
    }
}

fn candidate(query: &Query, known: &[Tag]) -> Option<Candidate> {
    let position = |name: &String| known.binary_search_by(|tag| tag.name.cmp(name)).ok();
    let tags: Vec<_> = query.tags.iter().map(position).collect::<Option<_>>()?;
    let probability = tags.iter().map(|at| known[*at].probability).product();
    let &Query { weight, false_positive, false_negative, .. } = query;
    Some(Candidate { tags, probability, weight, false_positive, false_negative })
}
