//! A bolt's inputs: which streams they take, and by which grouping.

use std::ops::Range;

use isobar_dataflow::{ComponentId, Grouping, Input};
use isobar_types::Field;

use super::node::Node;
use crate::fields;
use crate::flux::{Connection, GroupingDefinition, GroupingKind};
use crate::wiring::{DEFAULT_STREAM, Source};

const PARTIAL_KEY_CLASS: &str = "org.apache.storm.grouping.PartialKeyGrouping";

#[derive(Default)]
pub struct Edges {
    pub inputs: Vec<Input>,
    pub sources: Vec<Source>,
    /// The fields that the first input with a key is grouped by.
    pub key: Vec<Field>,
}

impl Edges {
    /// `tasks` are the bolt's own.
    pub fn add(&mut self, connection: &Connection, nodes: &[Node], tasks: &Range<i64>) -> Result<(), String> {
        let (component, name) =
            (&connection.from, connection.grouping.stream_id.as_deref().unwrap_or(DEFAULT_STREAM));
        let from =
            nodes.iter().position(|it| it.wiring.id == *component).expect("invariant: inputs come first");
        let streams = &nodes[from].wiring.streams;
        let stream = streams.iter().position(|it| it.name == name).ok_or_else(|| {
            let known = fields::list(streams.iter().map(|it| &it.name));
            format!("`{component}` has no stream `{name}`; the streams that it declares are {known}")
        })?;
        if self.sources.iter().any(|it| it.component == *component && it.stream == name) {
            return Err(format!("it takes the stream `{name}` of `{component}` twice; remove one"));
        }
        let (fields, converted) = (streams[stream].fields.clone(), Vec::new());
        let source = Source { component: component.clone(), stream: name.to_owned(), fields, converted };
        let grouping = grouping(&connection.grouping, &source, tasks)?;
        let is_direct = matches!(grouping, Grouping::Direct(_));
        if !streams[stream].readers.is_empty() && streams[stream].direct != is_direct {
            return Err(format!(
                "some bolts take the stream `{name}` of `{component}` by a DIRECT grouping, so all must"
            ));
        }
        if let Grouping::Fields(columns) | Grouping::PartialKey(columns) = &grouping {
            self.agree_on_key(columns.iter().map(|at| source.fields[*at].clone()).collect())?;
        }
        self.inputs.push(Input { from: ComponentId(from), stream, grouping });
        self.sources.push(source);
        Ok(())
    }

    /// Equal values of different types are different keys, and would never meet.
    fn agree_on_key(&mut self, key: Vec<Field>) -> Result<(), String> {
        let alike = |(a, b): (&Field, &Field)| fields::stored_alike(&a.kind, &b.kind);
        if self.key.is_empty() {
            self.key = key;
        } else if self.key.len() != key.len() || !self.key.iter().zip(&key).all(alike) {
            let [first, second] = [&self.key, &key].map(|key| fields::list(key.iter().map(fields::spell)));
            return Err(format!(
                "one input is grouped by {first} and another by {second}; give them the same types"
            ));
        }
        Ok(())
    }

    /// Checks that the fields which a bolt reads are there, and notes which must be converted.
    pub fn read(&mut self, wanted: &[Field]) -> Result<(), String> {
        for Field { name, kind } in wanted {
            let positions: Vec<_> = self.sources.iter().map(|source| source.position(name)).collect();
            if let Some(Err(why)) = positions.first().filter(|_| positions.iter().all(Result::is_err)) {
                return Err(why.clone());
            }
            for (source, at) in
                self.sources.iter_mut().zip(positions).filter_map(|(it, at)| Some((it, at.ok()?)))
            {
                let given = &mut source.fields[at].kind;
                if *given == isobar_types::Type::Json && given != kind {
                    *given = kind.clone();
                    source.converted.push(at);
                } else if !fields::stored_alike(given, kind) {
                    return Err(format!(
                        "it reads `{name}` as a {kind}, and `{}` emits a {given}",
                        source.component
                    ));
                }
            }
        }
        Ok(())
    }

    pub fn has(&self, is: impl Fn(&Grouping) -> bool) -> bool {
        self.inputs.iter().any(|input| is(&input.grouping))
    }

    pub fn is_global(&self) -> bool {
        !self.inputs.is_empty() && !self.has(|it| *it != Grouping::Global)
    }
}

fn grouping(
    definition: &GroupingDefinition,
    source: &Source,
    tasks: &Range<i64>,
) -> Result<Grouping, String> {
    let columns = |names: &[String]| match names {
        [] => Err(format!("its grouping from `{}` names no field; list them in `args`", source.component)),
        names => names.iter().map(|name| source.position(name)).collect::<Result<Vec<_>, _>>(),
    };
    Ok(match definition.kind {
        GroupingKind::Shuffle | GroupingKind::None => Grouping::Shuffle,
        GroupingKind::LocalOrShuffle => Grouping::LocalOrShuffle,
        GroupingKind::Fields => Grouping::Fields(columns(&definition.args)?),
        GroupingKind::PartialKey => Grouping::PartialKey(columns(&definition.args)?),
        GroupingKind::All => Grouping::All,
        GroupingKind::Global => Grouping::Global,
        GroupingKind::Direct => Grouping::Direct(tasks.clone()),
        GroupingKind::Custom => {
            let class =
                definition.custom_class.as_ref().and_then(|it| it["className"].as_str()).unwrap_or("a class");
            let advice =
                if class == PARTIAL_KEY_CLASS { "PARTIAL_KEY, with its fields in `args`" } else { "DIRECT" };
            return Err(format!(
                "its CUSTOM grouping is the Java class {class}, and isobar runs no Java; use {advice}"
            ));
        }
    })
}
