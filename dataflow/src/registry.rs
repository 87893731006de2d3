//! From the kinds that a topology names to the code that runs them.

use std::collections::HashMap;
use std::sync::Arc;

use isobar_operator_state::{GroupSet, KeyGroups, KeyedState};
use serde::de::DeserializeOwned;

use crate::bolt::instance::{Instance, Stateless};
use crate::{Bolt, BoltInstance, Combiner, Operator, Result, Spout, Transform};

type Builders<T> = HashMap<&'static str, Box<dyn Fn(&Operator) -> Result<T> + Send + Sync>>;
/// A bolt that waits to be told which key groups it owns.
type WithState = Box<dyn FnOnce(KeyGroups, &GroupSet) -> Box<dyn BoltInstance>>;

/// The kinds of spout, bolt and transform that a process can run. Each is built from an operator's JSON parameters.
#[derive(Default)]
pub struct Registry {
    spouts: Builders<Box<dyn Spout>>,
    bolts: Builders<WithState>,
    transforms: Builders<Arc<dyn Transform>>,
    combiners: Builders<Box<dyn Combiner>>,
}

impl Registry {
    /// Has `build` make each spout of this kind from its parameters.
    pub fn add_spout<P: DeserializeOwned, S: Spout + 'static>(
        &mut self,
        kind: &'static str,
        build: impl Fn(P) -> Result<S> + Send + Sync + 'static,
    ) {
        self.add_boxed_spout(kind, move |parameters| Ok(Box::new(build(parameters)?)));
    }

    /// The same for a kind whose parameters decide the type of its spout.
    pub fn add_boxed_spout<P: DeserializeOwned>(
        &mut self,
        kind: &'static str,
        build: impl Fn(P) -> Result<Box<dyn Spout>> + Send + Sync + 'static,
    ) {
        self.spouts.insert(kind, Box::new(move |operator| build(operator.parse()?)));
    }

    /// Has `build` make each task's bolt of this kind from its parameters.
    pub fn add_bolt<P: DeserializeOwned, B: Bolt>(
        &mut self,
        kind: &'static str,
        build: impl Fn(P) -> Result<B> + Send + Sync + 'static,
    ) {
        let with_state = |bolt| -> WithState {
            Box::new(|key_groups, owned| {
                Box::new(Instance { bolt, state: KeyedState::new(key_groups, owned) })
            })
        };
        self.bolts.insert(kind, Box::new(move |operator| Ok(with_state(build(operator.parse()?)?))));
    }

    /// A transform is its own parameters, and can also run as a bolt.
    pub fn add_transform<T: Transform + DeserializeOwned>(&mut self, kind: &'static str) {
        self.add_prepared_transform(kind, |transform: T| transform);
    }

    /// The same for one that `prepare` makes from its parameters.
    pub fn add_prepared_transform<P: DeserializeOwned + 'static, T: Transform>(
        &mut self,
        kind: &'static str,
        prepare: fn(P) -> T,
    ) {
        self.transforms.insert(kind, Box::new(move |operator| Ok(Arc::new(prepare(operator.parse()?)))));
        self.add_bolt(kind, move |parameters| Ok(Stateless(prepare(parameters))));
    }

    /// A combiner is its own parameters.
    pub fn add_combiner<C: Combiner + DeserializeOwned>(&mut self, kind: &'static str) {
        self.combiners.insert(kind, Box::new(|operator| Ok(Box::new(operator.parse::<C>()?))));
    }

    /// Whether a bolt of this kind has been added.
    pub fn has_bolt(&self, kind: &str) -> bool {
        self.bolts.contains_key(kind)
    }

    /// Builds a spout. Fails if its kind is unknown or its parameters are wrong.
    pub fn spout(&self, operator: &Operator) -> Result<Box<dyn Spout>> {
        build(&self.spouts, operator)
    }

    /// A bolt with empty state for the groups that it owns.
    pub fn bolt(
        &self,
        operator: &Operator,
        key_groups: KeyGroups,
        owned: &GroupSet,
    ) -> Result<Box<dyn BoltInstance>> {
        Ok(build(&self.bolts, operator)?(key_groups, owned))
    }

    /// Builds a combiner.
    pub fn combiner(&self, operator: &Operator) -> Result<Box<dyn Combiner>> {
        build(&self.combiners, operator)
    }

    /// Builds each of them, in order.
    pub fn transforms(&self, operators: &[Operator]) -> Result<Vec<Arc<dyn Transform>>> {
        operators.iter().map(|operator| build(&self.transforms, operator)).collect()
    }
}

fn build<T>(builders: &Builders<T>, operator: &Operator) -> Result<T> {
    let unknown = || format!("this build of isobar has no component of kind '{}'", operator.kind);
    builders.get(operator.kind.as_str()).ok_or_else(unknown)?(operator)
}
