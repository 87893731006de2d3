//! Each transform against the same work on one row at a time. A row keeps its kind and its place.

use isobar_dataflow::{Batch, Transform};
use isobar_types::{Type, Value, column};
use rand::Rng;

use crate::testing::{KEY, Record, TIME, Task, VALUE, changelog, for_each_seed};
use crate::{Arithmetic, Comparison, Expr, Filter, FilterElements, NotNull, Project, Unnest};

fn number(column: usize) -> Expr {
    Expr::column(column, Type::BigInt)
}

fn is_positive(column: usize) -> Expr {
    Comparison::Greater.of(number(column), Expr::literal(0, Type::BigInt)).unwrap()
}

/// Gives the time and [`list`].
fn with_list() -> impl isobar_dataflow::Transform {
    let both = Expr::call("$ARRAY", vec![number(TIME), number(VALUE)]).unwrap();
    let start = Arithmetic::Add.of(number(KEY), Expr::literal(1, Type::BigInt)).unwrap();
    Project { columns: vec![number(TIME), Expr::call("ARRAY_SLICE", vec![both, start]).unwrap()] }.prepared()
}

/// NULL, or an array of no, one or two elements, as the key decides.
fn list(row: &Record) -> Option<Vec<Value<'static>>> {
    Some([row.time.into(), row.value.into()][row.key? as usize..].to_vec())
}

#[test]
fn project_computes_each_column() {
    for_each_seed(|random| {
        let records = changelog(random, 1);
        let expected = records.iter().map(|row| {
            let sum = row.key.zip(row.value).map(|(key, value)| key + value);
            (row.kind, vec![sum.into(), row.time.into()])
        });
        let columns = vec![Arithmetic::Add.of(number(KEY), number(VALUE)).unwrap(), number(TIME)];
        Task::new(Project::KIND, &Project { columns }).run(&records, random).assert_changes(expected);
    });
}

#[test]
fn filter_keeps_the_rows_for_which_its_condition_is_true() {
    for_each_seed(|random| {
        let records = changelog(random, 1);
        let passing = records.iter().filter(|row| row.value > Some(0));
        let expected = passing.map(|row| (row.kind, vec![row.time.into(), row.key.into()]));
        let filter = Filter { condition: is_positive(VALUE), keep: vec![TIME, KEY] };
        Task::new(Filter::KIND, &filter).run(&records, random).assert_changes(expected);
    });
}

#[test]
fn unnest_gives_a_row_for_each_element() {
    for_each_seed(|random| {
        let outer = random.random();
        let records = changelog(random, 1);
        let mut expected = Vec::new();
        for row in &records {
            let elements = list(row).unwrap_or_default();
            if outer && elements.is_empty() {
                expected.push((row.kind, vec![row.time.into(), Value::Null, Value::Null]));
            }
            for (element, place) in elements.into_iter().zip(1_i64..) {
                expected.push((row.kind, vec![row.time.into(), place.into(), element]));
            }
        }
        let task = Task::new(Unnest::KIND, &Unnest { list: 1, keep: vec![0], outer }).after(with_list());
        task.run(&records, random).assert_changes(expected);
    });
}

#[test]
fn narrow_keeps_the_elements_for_which_its_condition_is_true() {
    // After the time, the list and the element's position.
    const ELEMENT: usize = 3;
    for_each_seed(|random| {
        let records = changelog(random, 1);
        let expected = records.iter().map(|row| {
            let positive = list(row).map(|mut elements| {
                elements.retain(|element| element.integer() > Some(0));
                Value::List(elements)
            });
            (row.kind, vec![row.time.into(), positive.into()])
        });
        let task = Task::new(FilterElements::KIND, &FilterElements { condition: is_positive(ELEMENT) })
            .after(with_list());
        task.run(&records, random).assert_changes(expected);
    });
}

#[test]
fn not_null_may_drop_the_rows_with_a_null() {
    for_each_seed(|random| {
        let records = changelog(random, 1);
        let complete = records.iter().filter(|row| row.key.is_some() && row.value.is_some());
        let columns = vec![(KEY, "k".into()), (VALUE, "v".into())];
        let task = Task::new(NotNull::KIND, &NotNull { columns, table: "t".into(), drops: true });
        task.run(&records, random).assert_changes(complete.map(|row| (row.kind, row.cells())));
    });
}

#[test]
fn not_null_otherwise_fails_and_names_the_column() {
    let check = NotNull { columns: vec![(0, "k".into())], table: "t".into(), drops: false };
    let batch = Batch::new(vec![column::repeat(&Type::BigInt, &Value::Null, 1)], 1);
    let message = check.apply(batch).unwrap_err().to_string();
    assert!(message.starts_with("`k` of `t` is NOT NULL"), "{message}");
}
