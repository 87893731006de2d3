//! What each column of the two jobs means. Two that are computed alike from the same table get the same number.
//!
//! The old job is numbered first. A value of the new one also has an old one's meaning if its type is only wider.

use std::collections::HashMap;

use isobar_relational::{Arithmetic, Expr, Node};
use isobar_types::{Layout, Type, Value, decimal, widening};

/// Names are cut to this many characters, since views can nest an expression in itself many times over.
const MAX_NAME_CHARACTERS: usize = 60;
/// For the same reason, a column is derived from others by no more than this many operations.
const MAX_DERIVED_NODES: usize = 500;

/// Equal for two columns that have the same value in every row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Meaning(usize);

/// A column at one place in one job, as a position in [`Values`].
#[derive(Clone, Copy)]
pub struct Column(usize);

/// How a wider type may have changed a value.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Drift {
    #[default]
    None,
    /// Only where it overflowed before.
    Overflow,
    /// It has other fraction digits.
    Digits,
}

/// What is known of a [`Column`].
pub struct ColumnInfo {
    pub meaning: Meaning,
    pub kind: Type,
    /// For messages.
    pub name: String,
    pub drift: Drift,
    /// How it is computed from other columns of its row, if it is.
    formula: Option<(Node, Vec<Column>)>,
}

/// A label, and the operands.
type Operation = (String, Vec<Meaning>);

/// The columns of both jobs.
#[derive(Default)]
pub struct Values {
    columns: Vec<ColumnInfo>,
    /// Each type that an operation's result has had.
    meanings: HashMap<Operation, Vec<(Type, Meaning)>>,
    /// The meanings below this are the old job's. It is 0 while that is being numbered.
    first_new: usize,
    /// The types with a `ROW` that the new job reads, and the field, unless it reads them whole.
    reads: Vec<(Type, Option<String>)>,
}

impl std::ops::Index<Column> for Values {
    type Output = ColumnInfo;

    fn index(&self, column: Column) -> &ColumnInfo {
        &self.columns[column.0]
    }
}

impl Values {
    /// All that follows is of the new job.
    pub fn finish_old_job(&mut self) {
        self.first_new = self.columns.len();
        self.reads.clear();
    }

    pub fn is_same(&self, one: Column, other: Column) -> bool {
        self[one].meaning == self[other].meaning
    }

    /// The result of the operation that `label` stands for. A wider type may change its digits, but not its overflow.
    pub fn read(&mut self, label: String, operands: &[Column], kind: &Type, name: &str) -> Column {
        self.define(label, operands, kind, name, Drift::None)
    }

    /// The same for one that may have overflowed in a narrower type.
    pub fn compute(&mut self, label: &str, operands: &[Column], kind: &Type, name: &str) -> Column {
        // A quotient or a mean of whole numbers is truncated.
        self.define(format!("{label} {}", kind.is_integer()), operands, kind, name, Drift::Overflow)
    }

    /// Stands for something that has no type, such as a set of rows.
    pub fn token(&mut self, label: String, operands: &[Column]) -> Column {
        self.read(label, operands, &Type::Null, "")
    }

    /// A column that has the token's meaning, whatever its type is.
    pub fn typed(&mut self, token: Column, kind: &Type, name: &str) -> Column {
        self.push(self[token].meaning, kind, name, Drift::None)
    }

    /// The value of an expression over these columns.
    pub fn expr(&mut self, expr: &Expr, columns: &[Column]) -> Column {
        if let Node::Column(at) = expr.node {
            return columns[at];
        }
        let operands = Vec::from_iter(expr.arguments.iter().map(|argument| self.expr(argument, columns)));
        let placeholder = |(at, argument): (usize, &Expr)| Expr::column(at, argument.kind.clone());
        let arguments = expr.arguments.iter().enumerate().map(placeholder).collect();
        let top = Expr { kind: expr.kind.clone(), node: expr.node.clone(), arguments };
        let name = top.to_sql(&|at| self[operands[at]].name.clone());
        self.note_reads(&top);
        let column = match &expr.node {
            Node::Cast { .. } if widening::holds_every_number(&top.arguments[0].kind, &expr.kind) => {
                let operand = &self[operands[0]];
                self.push(operand.meaning, &expr.kind, &operand.name.clone(), operand.drift)
            }
            Node::Literal(value) => {
                let token = self.token(literal_label(value, &expr.kind), &[]);
                self.typed(token, &expr.kind, &name)
            }
            Node::Field(_) => self.read(top.to_sql(&|_| String::new()), &operands, &expr.kind, &name),
            node => {
                let column = self.compute(&operation_label(&top), &operands, &expr.kind, &name);
                if is_exact(node) {
                    let inherited =
                        operands.iter().map(|operand| self[*operand].drift).max().unwrap_or_default();
                    self.columns[column.0].drift = self[column].drift.min(Drift::Overflow).max(inherited);
                }
                column
            }
        };
        self.columns[column.0].formula = Some((top.node, operands));
        column
    }

    /// An expression for the column over the `available` ones, if they are enough. Its type may be a narrower one.
    pub fn derive(&self, column: Column, available: &[Column]) -> Option<Expr> {
        let mut nodes_left = MAX_DERIVED_NODES;
        self.derive_within(column, available, &mut nodes_left).filter(|expr| !expr.is_volatile())
    }

    /// The new job does something with all of a value of this type.
    pub fn note_whole_read(&mut self, kind: &Type) {
        self.note_read(kind, None);
    }

    /// A field of a `ROW` that only the `new` type has, and that the new job may read.
    pub fn added_field_in_use<'a>(&self, old: &Type, new: &'a Type) -> Option<&'a str> {
        let is_read = |row: &Type, name: &str| {
            self.reads.iter().any(|(kind, field)| match field {
                Some(field) => kind == row && field == name,
                None => kind.contains(&|part| part == row),
            })
        };
        widening::added_fields(old, new)
            .into_iter()
            .find(|(row, name)| is_read(row, name))
            .map(|(_, name)| name)
    }

    fn derive_within(&self, column: Column, available: &[Column], nodes_left: &mut usize) -> Option<Expr> {
        *nodes_left = nodes_left.checked_sub(1)?;
        if let Some(at) = available.iter().position(|other| self.is_same(*other, column)) {
            return Some(Expr::column(at, self[available[at]].kind.clone()));
        }
        let (node, operands) = self[column].formula.as_ref()?;
        let derive_operand = |operand: &Column| {
            let derived = self.derive_within(*operand, available, nodes_left)?;
            let kind = self[*operand].kind.clone();
            match widening::has_same_encoding(&derived.kind, &kind) {
                true => Some(Expr { kind, ..derived }),
                false => kind.is_numeric().then(|| derived.cast(&kind).ok())?,
            }
        };
        let arguments = operands.iter().map(derive_operand).collect::<Option<_>>()?;
        Some(Expr { kind: self[column].kind.clone(), node: node.clone(), arguments })
    }

    /// `if_widened` is the least drift of a value whose type is wider than in the old job.
    fn define(
        &mut self,
        label: String,
        operands: &[Column],
        kind: &Type,
        name: &str,
        if_widened: Drift,
    ) -> Column {
        let inherited = operands.iter().map(|operand| self[*operand].drift).max().unwrap_or_default();
        let key = (label, operands.iter().map(|operand| self[*operand].meaning).collect());
        let known = self.meanings.entry(key).or_default();
        let same = known.iter().find(|(other, _)| other == kind).map(|(_, meaning)| (*meaning, Drift::None));
        let narrower =
            known.iter().find(|(other, meaning)| meaning.0 < self.first_new && widening::widens(other, kind));
        let narrower = narrower.map(|(other, meaning)| {
            (*meaning, if other.scale() == kind.scale() { if_widened } else { Drift::Digits })
        });
        let (meaning, drift) = same.or(narrower).unwrap_or_else(|| {
            let meaning = Meaning(self.columns.len());
            known.push((kind.clone(), meaning));
            (meaning, Drift::None)
        });
        self.push(meaning, kind, name, drift.max(inherited))
    }

    fn push(&mut self, meaning: Meaning, kind: &Type, name: &str, drift: Drift) -> Column {
        let name = match name.char_indices().nth(MAX_NAME_CHARACTERS) {
            Some((end, _)) => format!("{}…", &name[..end]),
            None => name.to_owned(),
        };
        self.columns.push(ColumnInfo { meaning, kind: kind.clone(), name, drift, formula: None });
        Column(self.columns.len() - 1)
    }

    /// An operation that gives a nested value only passes its operands on, unless it is a cast.
    fn note_reads(&mut self, expr: &Expr) {
        for argument in &expr.arguments {
            match (&expr.node, &argument.kind) {
                (Node::Field(at), Type::Row(fields)) => {
                    self.note_read(&argument.kind, Some(&fields[*at].name))
                }
                (Node::IsNull, _) => {}
                (Node::Cast { .. }, kind) => self.note_whole_read(kind),
                _ if expr.kind.layout() == Layout::Nested => {}
                (_, kind) => self.note_whole_read(kind),
            }
        }
    }

    fn note_read(&mut self, kind: &Type, field: Option<&String>) {
        if kind.layout() != Layout::Nested {
            return;
        }
        let read = (kind.clone(), field.cloned());
        if !self.reads.contains(&read) {
            self.reads.push(read);
        }
    }
}

/// Whether more fraction digits in its operands add only zeros to its result.
fn is_exact(node: &Node) -> bool {
    use Arithmetic::{Add, Multiply, Subtract};
    matches!(node, Node::Arithmetic(Add | Subtract | Multiply) | Node::Case | Node::Coalesce)
}

/// An exact number is the same in any type.
fn literal_label(value: &Value, kind: &Type) -> String {
    match value.digits().filter(|_| kind.digits().is_some()) {
        Some(digits) => {
            let mut text = String::new();
            decimal::write(digits, kind.scale(), &mut text);
            if kind.scale() == 0 { text } else { text.trim_end_matches('0').trim_end_matches('.').to_owned() }
        }
        None if value.is_null() => "NULL".to_owned(),
        None => format!("{value:?} {kind:?}"),
    }
}

/// With those of its operands' types that show in its result: time zones, and the digits and fields that become text.
fn operation_label(expr: &Expr) -> String {
    let gives_text = matches!(expr.kind.layout(), Layout::Text | Layout::Bytes);
    let shown = |argument: &Expr| match &argument.kind {
        kind if kind.contains(&|part| matches!(part, Type::Zoned(..))) => format!("{kind:?}"),
        kind if gives_text && kind.layout() == Layout::Nested => format!("{kind:?}"),
        kind if gives_text => kind.scale().to_string(),
        _ => String::new(),
    };
    let operation = match &expr.node {
        Node::Cast { lenient, .. } => format!("cast {lenient}"),
        node => format!("{node:?}"),
    };
    format!("{operation} {:?}", Vec::from_iter(expr.arguments.iter().map(shown)))
}
