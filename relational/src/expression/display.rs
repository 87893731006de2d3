//! Expressions as SQL again, for `isobar explain`.

use isobar_types::{Type, Value};

use super::{Expr, Node, to_text};

impl Expr {
    /// The expression as SQL, where `name` gives the name of each column.
    ///
    /// A source's event time is known by a hash of this text, so it must not change.
    pub fn to_sql(&self, name: &impl Fn(usize) -> String) -> String {
        let plain: Vec<_> = self.arguments.iter().map(|argument| argument.to_sql(name)).collect();
        let bracketed = |(argument, text): (&Self, &String)| match (&argument.node, &self.node) {
            (Node::Arithmetic(_), Node::Arithmetic(_)) | (Node::Logic(_), _) => format!("({text})"),
            (Node::Comparison(_), Node::Comparison(_) | Node::IsNull) => format!("({text})"),
            _ => text.clone(),
        };
        let operands: Vec<_> = self.arguments.iter().zip(&plain).map(bracketed).collect();
        match &self.node {
            Node::Column(at) => name(*at),
            Node::Literal(value) => literal(&self.kind, value),
            Node::Arithmetic(operator) => operands.join(&format!(" {} ", operator.symbol())),
            Node::Comparison(operator) => operands.join(&format!(" {} ", operator.symbol())),
            Node::Logic(operator) => operands.join(&format!(" {operator:?} ").to_uppercase()),
            Node::Not => format!("NOT ({})", plain[0]),
            Node::IsNull => format!("{} IS NULL", operands[0]),
            Node::Case => {
                let clause = |pair: &[String]| match pair {
                    [condition, result] => format!("WHEN {condition} THEN {result}"),
                    _ => format!("ELSE {}", pair[0]),
                };
                format!("CASE {} END", plain.chunks(2).map(clause).collect::<Vec<_>>().join(" "))
            }
            Node::Coalesce => format!("COALESCE({})", plain.join(", ")),
            Node::Cast { lenient, .. } => {
                format!("{}CAST({} AS {})", if *lenient { "TRY_" } else { "" }, plain[0], self.kind)
            }
            Node::Field(at) => match &self.arguments[0].kind {
                Type::Row(fields) => format!("{}.{}", operands[0], fields[*at].name),
                _ => operands[0].clone(),
            },
            Node::Prepared(_) => unreachable!("invariant: a plan is not prepared"),
            Node::Call(function) => format!("{}({})", function.trim_start_matches('$'), plain.join(", ")),
        }
    }
}

fn literal(kind: &Type, value: &Value) -> String {
    let shown = to_text(kind, value);
    let quoted = !value.is_null() && (*kind == Type::String || kind.is_temporal() || kind.is_interval());
    if quoted { format!("'{}'", shown.replace('\'', "''")) } else { shown }
}
