//! What each kind of `className` makes of its definition.

use isobar_dataflow::{ComponentTraits, Readers};
use isobar_types::nearest;
use serde_json::{Map, Value, json};

use super::edges::Edges;
use super::resolved::{Code, Resolved, Scaling};
use super::{PlanContext, tables};
use crate::api::Declaration;
use crate::flux::{
    self, Definition, Flux, Method, RESULTS, SHELL_BOLT, SHELL_SPOUT, TABLE, TableProperties, text_of,
};
use crate::library::Class;
use crate::shell::{self, ShellSpec};
use crate::{DefinitionError, fields};

/// A sink may change the groupings in `edges` to the one that it needs.
pub fn resolve(
    definition: &Definition,
    is_spout: bool,
    flux: &Flux,
    edges: &mut Edges,
    context: &PlanContext,
) -> Result<Resolved, DefinitionError> {
    // Storm had another package name before its 1.0.
    let name = definition.class_name.replace("backtype.storm.", "org.apache.storm.");
    let library = &context.library.classes;
    let class = library.get_key_value(name.as_str());
    let class_is_spout = match (name.as_str(), class) {
        (SHELL_SPOUT | SHELL_BOLT | RESULTS, _) => name == SHELL_SPOUT,
        (TABLE, _) => is_spout,
        (_, Some((_, class))) => class.is_spout,
        _ => return Err(unknown_class(&name, is_spout, library.keys().copied()).into()),
    };
    if class_is_spout != is_spout {
        return Err(
            format!("{name} belongs under `{}`", if class_is_spout { "spouts" } else { "bolts" }).into()
        );
    }
    if definition.adapts.is_some() && name != SHELL_BOLT {
        return Err("only a shell bolt takes `adapts`; a bolt in Rust declares its own parameter".into());
    }
    if matches!(name.as_str(), SHELL_SPOUT | SHELL_BOLT) {
        return shell(definition, flux, context);
    } else if !definition.constructor_args.is_empty() || !definition.config_methods.is_empty() {
        return Err(format!("{name} takes `properties`, and no `constructorArgs` or `configMethods`").into());
    }
    let Some((name, class)) = class else {
        let table = || flux::properties::<TableProperties>(&flux::merge_properties(&definition.properties)?);
        return match name.as_str() {
            RESULTS => tables::results(edges, context),
            _ if is_spout => tables::source(table()?, context),
            _ => tables::sink(&table()?, edges, context),
        };
    };
    native(name, class, definition, edges)
}

/// A component in Rust.
fn native(
    name: &'static str,
    class: &Class,
    definition: &Definition,
    edges: &Edges,
) -> Result<Resolved, DefinitionError> {
    let key: Vec<_> = edges.key.iter().map(fields::spell).collect();
    let kinds = fields::list(edges.key.iter().map(|field| field.kind.to_string()));
    let mut declaration = Declaration { key, ..Declaration::default() };
    let properties = (class.declare)(&flux::merge_properties(&definition.properties)?, &mut declaration)?;
    if let Some(fault) = declaration.fault {
        return Err(fault.into());
    }
    let splits = declaration.splits.filter(|_| class.is_spout);
    let in_splits = splits.map(|count| format!(" in {count} splits")).unwrap_or_default();
    let traits = ComponentTraits { readers: Readers::BySplit, ..ComponentTraits::default() };
    Ok(Resolved {
        committer: None,
        code: Code::Wired(name, json!([properties, declaration])),
        declaration,
        description: format!("{name}{in_splits}"),
        identity: class
            .keeps_state
            .then(|| format!("{name} as {} by {kinds}{in_splits}", definition.id).into()),
        table: None,
        backlogged: false,
        scaling: splits.map(|max_executors| Scaling { max_executors, traits }),
    })
}

fn unknown_class<'a>(name: &str, is_spout: bool, known: impl Iterator<Item = &'a str>) -> String {
    let known: Vec<_> = known.chain([TABLE, RESULTS]).collect();
    let shell = if is_spout { SHELL_SPOUT } else { SHELL_BOLT };
    match nearest(name, known.iter().copied().chain([shell])) {
        Some((near, true)) if is_typo(name, near) => {
            format!("there is no class {name}; did you mean {near}?")
        }
        _ if name.starts_with("isobar.") => {
            format!("there is no class {name:.200}, only {}", known.join(", "))
        }
        _ => format!(
            "{name:.200} is not in this binary, and isobar cannot run a Java class, since it has no JVM; \
             run the logic as a subprocess with {shell}, write it in Rust, or use one of {}",
            known.join(", ")
        ),
    }
}

/// Java's names share long beginnings, so only the last part is compared.
fn is_typo(typed: &str, known: &str) -> bool {
    let [typed, known] = [typed, known].map(|name| name.rsplit('.').next().unwrap_or(name));
    nearest(typed, [known]).is_some_and(|(_, is_close)| is_close)
}

/// The items of a list, each as text.
fn texts(list: &Value) -> Option<Vec<String>> {
    list.as_array().map(|items| items.iter().map(text_of).collect())
}

/// Does what one of a shell component's `configMethods` does in Storm.
fn call_method(
    Method { name, args }: &Method,
    declaration: &mut Declaration,
    conf: &mut Map<String, Value>,
) -> Result<(), DefinitionError> {
    match (name.as_str(), &args[..], args.last().and_then(texts)) {
        ("setDefaultStream", [_], Some(fields)) => {
            declaration.emits(fields);
        }
        ("setNamedStream", [stream, _], Some(fields)) => {
            declaration.emits_on(&text_of(stream), fields);
        }
        ("changeChildCWD" | "shouldChangeChildCWD", [Value::Bool(false)], _) => {}
        ("addComponentConfig", [key, value], _) => {
            conf.insert(text_of(key), value.clone());
        }
        _ => {
            return Err(format!(
                "it cannot call `{name}` with these `args`; it has setDefaultStream [[fields]], \
                 setNamedStream [name, [fields]] and addComponentConfig [key, value]"
            )
            .into());
        }
    }
    Ok(())
}

/// A component that is a subprocess.
fn shell(definition: &Definition, flux: &Flux, context: &PlanContext) -> Result<Resolved, DefinitionError> {
    let mut declaration = Declaration::default();
    let mut conf = flux.config.clone();
    let lists: Option<Vec<_>> = definition.constructor_args.iter().map(texts).collect();
    let Some([command, fields @ ..]) = lists.as_deref().filter(|lists| lists.len() <= 2) else {
        return Err(
            "its `constructorArgs` must be a command and its fields, such as [[python3, split.py], [word]]"
                .into(),
        );
    };
    if let [fields] = fields {
        declaration.emits(fields);
    }
    for method in &definition.config_methods {
        call_method(method, &mut declaration, &mut conf)?;
    }
    if !definition.properties.is_null() {
        return Err(
            "a shell component has no `properties`; use addComponentConfig under `configMethods`".into()
        );
    }
    if let Some(name) = &flux.name {
        conf.insert("topology.name".to_owned(), name.clone());
    }
    let mut spec = ShellSpec::new(command.clone(), conf)?;
    if let Some(adaptation) = &definition.adapts {
        declaration.adaptation = Some(adaptation.parameter().map_err(|why| why.to_string())?);
    }
    spec.adapts = declaration.adaptation.is_some();
    spec.check(context.sandbox)?;
    declaration.waits();
    let description = format!("run {}", command.join(" "));
    Ok(Resolved::new(Code::Wired(shell::KIND, json!(spec)), declaration, description))
}
