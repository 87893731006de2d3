//! Follows rows from a source or a bolt with state, through the operators that have none.

use isobar_dataflow::{Component, Operator, TableUse};
use isobar_relational::{
    AssignWindows, Filter, FilterElements, NotNull, Precombine, Project, Retime, Sample, Unnest,
    Values as Literals,
};
use isobar_types::{Field, Type};

use crate::values::{Column, Values};

/// Rows that came by one way. A union has several.
#[derive(Clone)]
pub struct Branch {
    /// Stands for which rows they are, but for filters.
    pub rows: Column,
    pub columns: Vec<Column>,
    /// The last component on their way that is a source, or has state.
    pub sender: usize,
    /// The conditions that they have met since.
    pub filters: Vec<Column>,
    /// The transforms that they have been through since, unless a bolt did more to them.
    pub transforms: Option<Vec<Operator>>,
    /// Whether the sender does all that itself.
    pub is_direct: bool,
}

impl Branch {
    pub fn new(sender: usize, rows: Column, columns: Vec<Column>) -> Self {
        Self { rows, columns, sender, filters: Vec::new(), transforms: Some(Vec::new()), is_direct: true }
    }

    /// The rows of a source, for which `table` stands. `None` if its columns are not known.
    pub fn of_source(values: &mut Values, at: usize, source: &Component, table: Column) -> Option<Self> {
        let fields = match &source.table {
            Some(TableUse::Source { columns, .. }) => columns.clone(),
            _ if source.operator.kind == Literals::KIND => {
                let types = source.operator.parse::<Literals>().ok()?.types.into_iter().enumerate();
                types.map(|(at, kind)| Field::new(format!("EXPR${at}"), kind)).collect()
            }
            _ => return None,
        };
        Some(Self::new(at, table, named_columns(values, table, &fields)))
    }

    /// What a bolt gathers from a side stream of all components.
    pub fn of_rejects(values: &mut Values, at: usize, gatherer: &Component) -> Option<Self> {
        let rows = values.token(format!("rejects {}", gatherer.inputs[0].stream), &[]);
        let exprs = gatherer.operator.parse::<Project>().ok()?.columns.into_iter().enumerate();
        let fields =
            Vec::from_iter(exprs.map(|(at, expr)| Field::new(format!("field {}", at + 1), expr.kind)));
        Some(Self::new(at, rows, named_columns(values, rows, &fields)))
    }

    pub fn has_filters_of(&self, other: &Self, values: &Values) -> bool {
        let meanings =
            |branch: &Self| Vec::from_iter(branch.filters.iter().map(|filter| values[*filter].meaning));
        meanings(self) == meanings(other)
    }

    /// After a bolt without state. `None` if that is of no known kind.
    pub fn through_bolt(mut self, values: &mut Values, bolt: &Component) -> Option<Self> {
        self.is_direct = false;
        let operator = &bolt.operator;
        let appended = match (&bolt.table, operator.kind.as_str()) {
            (Some(TableUse::Lookup { subject, columns, probes }), _) => {
                let probes = Vec::from_iter(probes.iter().map(|at| self.columns[*at]));
                let kind = Type::Array(Type::Row(columns.clone()).into());
                Some(values.read(format!("lookup {subject}"), &probes, &kind, subject))
            }
            (_, Sample::KIND) => {
                Some(values.read("weight".into(), &[], &Type::Double, "the sample's weight"))
            }
            (_, Retime::KIND) => match operator.parse().ok()? {
                Retime::Clock => {
                    Some(values.read("clock".into(), &[], &Type::Timestamp(3), "processing time"))
                }
                Retime::Local(at, zone) => {
                    let time = self.columns[at];
                    let name = values[time].name.clone();
                    Some(values.read(format!("local {zone}"), &[time], &Type::Timestamp(3), &name))
                }
                Retime::Untimed => None,
            },
            _ => return self.through(values, operator),
        };
        self.columns.extend(appended);
        Some(Self { transforms: None, ..self })
    }

    /// After a transform. `None` if that is of no known kind.
    pub fn through(mut self, values: &mut Values, transform: &Operator) -> Option<Self> {
        match transform.kind.as_str() {
            Project::KIND => {
                let Project { columns } = transform.parse().ok()?;
                self.columns = columns.iter().map(|expr| values.expr(expr, &self.columns)).collect();
            }
            Filter::KIND => {
                let Filter { condition, keep } = transform.parse().ok()?;
                self.filters.push(values.expr(&condition, &self.columns));
                self.columns = keep.iter().map(|at| self.columns[*at]).collect();
            }
            Unnest::KIND => self.unnest(values, &transform.parse().ok()?)?,
            AssignWindows::KIND => {
                let AssignWindows { time, windows } = transform.parse().ok()?;
                self.rows = values.token(format!("{windows:?}"), &[self.rows, self.columns[time]]);
                let bounds = ["window_start", "window_end"].map(|name| Field::new(name, Type::Timestamp(3)));
                self.columns.extend(named_columns(values, self.rows, &bounds));
            }
            Precombine::KIND => self.columns.push(values.read("groups".into(), &[], &Type::Bytes, "")),
            FilterElements::KIND | NotNull::KIND => {}
            _ => return None,
        }
        if let Some(transforms) = &mut self.transforms {
            transforms.push(transform.clone());
        }
        Some(self)
    }

    fn unnest(&mut self, values: &mut Values, Unnest { list, keep, outer }: &Unnest) -> Option<()> {
        let list = self.columns[*list];
        let element = values[list].kind.element()?;
        values.note_whole_read(&element);
        let mut fields = match element {
            Type::Row(fields) => fields,
            kind => vec![Field::new("element", kind)],
        };
        fields.insert(0, Field::new("$ordinality", Type::Int));
        self.rows = values.token(format!("unnest {outer}"), &[self.rows, list]);
        self.columns = keep.iter().map(|at| self.columns[*at]).collect();
        self.columns.extend(named_columns(values, self.rows, &fields));
        Some(())
    }
}

fn named_columns(values: &mut Values, rows: Column, fields: &[Field]) -> Vec<Column> {
    let column = |Field { name, kind }: &Field| values.read(format!("column {name}"), &[rows], kind, name);
    fields.iter().map(column).collect()
}
