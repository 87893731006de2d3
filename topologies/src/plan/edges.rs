//! A bolt's inputs: which streams they take, and by which grouping.

use std::ops::Range;

use isobar_dataflow::{ComponentId, Grouping, Input};
use isobar_types::Field;

use crate::flux::{Connection, GroupingDefinition, GroupingKind};
use crate::wiring::{DEFAULT_STREAM, Source, Stream};
use crate::{DefinitionError, fields};

const PARTIAL_KEY_CLASS: &str = "org.apache.storm.grouping.PartialKeyGrouping";

/// A bolt's inputs, in one order: as the runtime routes them, and as the bolt reads them.
#[derive(Default)]
pub struct Edges {
    pub inputs: Vec<Input>,
    pub sources: Vec<Source>,
    /// The fields that the first input with a key is grouped by.
    pub key: Vec<Field>,
}

impl Edges {
    /// `streams` are all that the sender emits, and `tasks` are the bolt's own.
    pub fn add(
        &mut self,
        connection: &Connection,
        from: ComponentId,
        streams: &[Stream],
        tasks: &Range<i64>,
    ) -> Result<(), DefinitionError> {
        let component = &connection.from;
        let name = connection.grouping.stream_id.as_deref().unwrap_or(DEFAULT_STREAM);
        let stream = streams.iter().position(|stream| stream.name == name).ok_or_else(|| {
            let known = fields::list(streams.iter().map(|stream| &stream.name));
            format!("`{component}` has no stream `{name}`; the streams that it declares are {known}")
        })?;
        if self.sources.iter().any(|source| source.component == *component && source.stream == name) {
            return Err(format!("it takes the stream `{name}` of `{component}` twice; remove one").into());
        }
        let source = Source {
            component: component.clone(),
            stream: name.to_owned(),
            fields: streams[stream].fields.clone(),
            converted: Vec::new(),
        };
        let grouping = grouping(&connection.grouping, &source, tasks)?;
        let is_direct = matches!(grouping, Grouping::Direct(_));
        if !streams[stream].readers.is_empty() && streams[stream].direct != is_direct {
            return Err(format!(
                "some bolts take the stream `{name}` of `{component}` by a DIRECT grouping, so all must"
            )
            .into());
        }
        if let Grouping::Fields(columns) | Grouping::PartialKey(columns) = &grouping {
            self.agree_on_key(columns.iter().map(|at| source.fields[*at].clone()).collect())?;
        }
        self.inputs.push(Input { stream, ..Input::new(from, grouping) });
        self.sources.push(source);
        Ok(())
    }

    /// Equal values of different types are different keys, and would never meet.
    fn agree_on_key(&mut self, key: Vec<Field>) -> Result<(), DefinitionError> {
        let alike = |(a, b): (&Field, &Field)| fields::stored_alike(&a.kind, &b.kind);
        if self.key.is_empty() {
            self.key = key;
        } else if self.key.len() != key.len() || !self.key.iter().zip(&key).all(alike) {
            let [first, second] = [&self.key, &key].map(|key| fields::list(key.iter().map(fields::spell)));
            return Err(format!(
                "one input is grouped by {first} and another by {second}; give them the same types"
            )
            .into());
        }
        Ok(())
    }

    /// Checks that the fields which a bolt reads are there, and notes which must be converted.
    pub fn read(&mut self, wanted: &[Field]) -> Result<(), DefinitionError> {
        for Field { name, kind } in wanted {
            let positions: Vec<_> = self.sources.iter().map(|source| source.position(name)).collect();
            if let Some(Err(why)) = positions.first().filter(|_| positions.iter().all(Result::is_err)) {
                return Err(why.clone().into());
            }
            for (source, position) in self.sources.iter_mut().zip(positions) {
                let Ok(at) = position else { continue };
                let given = &mut source.fields[at].kind;
                if *given == isobar_types::Type::Json && given != kind {
                    *given = kind.clone();
                    source.converted.push(at);
                } else if !fields::stored_alike(given, kind) {
                    return Err(format!(
                        "it reads `{name}` as a {kind}, and `{}` emits a {given}",
                        source.component
                    )
                    .into());
                }
            }
        }
        Ok(())
    }

    /// Whether any input's grouping is such.
    pub fn has(&self, is: impl Fn(&Grouping) -> bool) -> bool {
        self.inputs.iter().any(|input| is(&input.grouping))
    }

    /// Whether it has inputs, and all are by global groupings.
    pub fn is_global(&self) -> bool {
        !self.inputs.is_empty() && !self.has(|grouping| *grouping != Grouping::Global)
    }
}

fn grouping(
    definition: &GroupingDefinition,
    source: &Source,
    tasks: &Range<i64>,
) -> Result<Grouping, DefinitionError> {
    let columns = |names: &[String]| match names {
        [] => {
            Err(format!("its grouping from `{}` names no field; list them in `args`", source.component)
                .into())
        }
        names => {
            names.iter().map(|name| Ok(source.position(name)?)).collect::<Result<Vec<_>, DefinitionError>>()
        }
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
            let class = definition
                .custom_class
                .as_ref()
                .and_then(|class| class["className"].as_str())
                .unwrap_or("a class");
            let advice =
                if class == PARTIAL_KEY_CLASS { "PARTIAL_KEY, with its fields in `args`" } else { "DIRECT" };
            return Err(format!(
                "its CUSTOM grouping is the Java class {class}, and isobar runs no Java; use {advice}"
            )
            .into());
        }
    })
}
