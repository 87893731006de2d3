//! `DESCRIBE`: a table as the statement that would declare it. A view is shown as a table that could take its rows.

use std::time::Duration;

use isobar_dataflow::Nullability;
use isobar_types::{Field, Type};

use crate::plan::{Operation, Plan, Table, TableColumn};

const UNITS: [(u64, &str); 4] = [(86_400, "DAY"), (3600, "HOUR"), (60, "MINUTE"), (1, "SECOND")];

pub fn declaration(name: &str, plan: &Plan) -> String {
    let nullable = &Nullability::default();
    let (elements, clauses) = match &plan.operation {
        Operation::Scan(table) => (elements(table), clauses(table)),
        _ => (plan.fields().iter().map(|field| typed(field, nullable)).collect(), String::new()),
    };
    format!("CREATE TABLE {} (\n  {}\n){clauses};\n", quoted(name), elements.join(",\n  "))
}

/// What is in the brackets.
fn elements(table: &Table) -> Vec<String> {
    let column = |TableColumn { column, .. }: &TableColumn| {
        let name = &column.name;
        let Some(declared) = table.declarations.get(name) else {
            return format!(
                "{} AS {}",
                quoted(name),
                table.formulas.get(name).map_or("NULL", String::as_str)
            );
        };
        let metadata = table.metadata.get(name).map(|metadata| {
            format!(
                " METADATA FROM {}{}",
                text(&metadata.key),
                if metadata.is_virtual { " VIRTUAL" } else { "" }
            )
        });
        typed(&Field::new(name, declared.kind.clone()), &declared.nullability) + &metadata.unwrap_or_default()
    };
    let watermark = table.watermark.map(|watermark| {
        let time = quoted(&table.columns[watermark.column].column.name);
        format!("WATERMARK FOR {time} AS {time}{}", less(watermark.delay))
    });
    let key = (!table.primary_key.is_empty())
        .then(|| format!("PRIMARY KEY ({}) NOT ENFORCED", list(&table.primary_key)));
    table.columns.iter().map(column).chain(watermark).chain(key).collect()
}

/// What follows the brackets.
fn clauses(table: &Table) -> String {
    let mut clauses = String::new();
    if !table.partition.is_empty() {
        clauses +=
            &format!(" PARTITIONED BY ({})", list(table.partition.iter().map(|at| &table.stored[*at].name)));
    }
    if !table.options.is_empty() {
        let options =
            table.options.iter().map(|option| format!("{} = {}", text(&option.key), text(&option.value)));
        clauses += &format!(" WITH (\n  {}\n)", Vec::from_iter(options).join(",\n  "));
    }
    clauses
}

fn typed(field: &Field, nullability: &Nullability) -> String {
    format!("{} {}", quoted(&field.name), type_name(&field.kind, nullability))
}

fn type_name(kind: &Type, nullability: &Nullability) -> String {
    let part = |kind: &Type, at: usize| type_name(kind, nullability.part(at));
    let name = match kind {
        Type::Row(fields) => {
            let fields = fields.iter().enumerate().map(|(at, field)| typed(field, nullability.part(at)));
            format!("ROW<{}>", Vec::from_iter(fields).join(", "))
        }
        Type::Array(element) => format!("ARRAY<{}>", part(element, 0)),
        Type::Map(key, value) => format!("MAP<{}, {}>", part(key, 0), part(value, 1)),
        scalar => scalar.to_string(),
    };
    if nullability.is_required { format!("{name} NOT NULL") } else { name }
}

/// What subtracts the delay, in the largest unit that it is a whole number of.
fn less(delay: Duration) -> String {
    match UNITS
        .iter()
        .find(|(seconds, _)| delay.subsec_nanos() == 0 && delay.as_secs().is_multiple_of(*seconds))
    {
        _ if delay.is_zero() => String::new(),
        Some((seconds, unit)) => format!(" - INTERVAL '{}' {unit}", delay.as_secs() / seconds),
        None => format!(" - INTERVAL '{}' SECOND", delay.as_secs_f64()),
    }
}

fn list<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    Vec::from_iter(names.into_iter().map(|name| quoted(name))).join(", ")
}

fn quoted(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

fn text(value: &str) -> String {
    format!("'{}'", value.replace('\'', "''"))
}

#[cfg(test)]
mod tests {
    use crate::PlanOptions;
    use crate::testing::{FakeConnectors, script};

    fn described(statements: &str) -> String {
        script(statements).descriptions(&PlanOptions::default(), &FakeConnectors).unwrap().0.concat()
    }

    #[test]
    fn a_declaration_declares_the_same_table() {
        let declaration = "CREATE TABLE `a``b` (
  `id` INT NOT NULL,
  `place` ROW<`zip code` STRING NOT NULL, `tags` MAP<STRING, ARRAY<DECIMAL(6, 2)>>>,
  `sent` TIMESTAMP_LTZ(3) METADATA FROM 'timestamp' VIRTUAL,
  `label` AS CONCAT('it''s ', id),
  WATERMARK FOR `sent` AS `sent` - INTERVAL '90' SECOND,
  PRIMARY KEY (`id`) NOT ENFORCED
) PARTITIONED BY (`id`) WITH (
  'is' = 'it''s'
);
";
        assert_eq!(described(&format!("{declaration} DESCRIBE `a``b`")), declaration);
    }

    #[test]
    fn a_view_is_a_table_for_its_rows() {
        let printed = described("CREATE VIEW v AS SELECT COUNT(*) AS n FROM t; SHOW CREATE TABLE v");
        assert_eq!(printed, "CREATE TABLE `v` (\n  `n` BIGINT\n);\n");
    }
}
