//! The Rust components that a binary has, by class name.

use std::collections::BTreeMap;

use isobar_dataflow::Registry;
use isobar_security::Sandbox;
use serde_json::Value;

use crate::api::{AsyncBolt, Bolt, Component, Declaration, Spout, WindowedBolt, Windows};
use crate::native::{self, NativeAsync, NativeBolt, NativeSpout};
use crate::{DefinitionError, flux, shell};

/// What the planner and the workers need of one type of component, with that type erased.
#[derive(Clone, Copy)]
pub(crate) struct Class {
    pub is_spout: bool,
    pub keeps_state: bool,
    /// Takes the component's properties, and gives them back as it reads them.
    pub declare: fn(&Value, &mut Declaration) -> Result<Value, DefinitionError>,
    register: fn(&mut Registry),
}

/// The classes that a topology can name. Every process of a cluster needs the same ones.
#[derive(Clone)]
pub struct Library {
    pub(crate) classes: BTreeMap<&'static str, Class>,
}

fn declare<C: Component>(
    properties: &Value,
    declaration: &mut Declaration,
) -> Result<Value, DefinitionError> {
    let properties = native::guarded(|| {
        let component: C = flux::properties(properties)?;
        component.declare(declaration);
        Ok(serde_json::to_value(component)?)
    })?;
    Ok(properties)
}

impl Library {
    /// Adds a class of spouts.
    pub fn spout<S: Spout>(&mut self) -> &mut Self {
        let register = |registry: &mut Registry| registry.add_boxed_spout(S::CLASS, NativeSpout::<S>::open);
        let declare = |properties: &_, declaration: &mut Declaration| {
            let properties = declare::<S>(properties, declaration)?;
            if declaration.splits.is_some() && size_of::<S::Position>() == 0 {
                declaration.refuse("a split moves with its position, so a spout that has splits needs one");
            }
            Ok(properties)
        };
        self.add(S::CLASS, Class { is_spout: true, keeps_state: true, declare, register })
    }

    /// Adds a class of bolts.
    pub fn bolt<B: Bolt>(&mut self) -> &mut Self {
        let register = |registry: &mut Registry| registry.add_bolt(B::CLASS, NativeBolt::<B>::new);
        let keeps_state = size_of::<B::State>() > 0;
        self.add(B::CLASS, Class { is_spout: false, keeps_state, declare: declare::<B>, register })
    }

    /// Adds a class of windowed bolts.
    pub fn windowed_bolt<W: WindowedBolt>(&mut self) -> &mut Self {
        self.bolt::<Windows<W>>()
    }

    /// Adds a class of async bolts.
    pub fn async_bolt<A: AsyncBolt>(&mut self) -> &mut Self {
        let register = |registry: &mut Registry| registry.add_bolt(A::CLASS, NativeAsync::<A>::new);
        let declare =
            |properties: &_, declaration: &mut Declaration| declare::<A>(properties, declaration.waits());
        self.add(A::CLASS, Class { is_spout: false, keeps_state: false, declare, register })
    }

    /// With a sandbox, a shell component starts only the programs that it allows.
    #[doc(hidden)]
    pub fn register(&self, registry: &mut Registry, sandbox: Option<Sandbox>) {
        for class in self.classes.values() {
            (class.register)(registry);
        }
        shell::register(registry, sandbox);
    }

    fn add(&mut self, name: &'static str, class: Class) -> &mut Self {
        self.classes.insert(name, class);
        self
    }
}
