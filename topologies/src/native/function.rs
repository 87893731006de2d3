//! A user's scalar function for SQL, as a function from a batch of arguments to a column.

use arrow::array::ArrayRef;
use isobar_dataflow::{Batch, Error, Result};
use isobar_types::{Field, Layout, Type, Value, column};

use super::guarded;
use crate::api::{self, Row};
use crate::wiring::Source;
use crate::{DefinitionError, fields};

type Body = dyn Fn(Row) -> api::Result<Value<'static>> + Send + Sync;

/// A scalar function that a program adds to SQL.
pub struct Function {
    arguments: Source,
    /// The type that it is declared to give.
    pub result: Type,
    body: Box<Body>,
}

impl Function {
    /// Each parameter is written as `name TYPE`, and the result as a type alone.
    pub fn new(
        name: &str,
        parameters: &[String],
        result: &str,
        body: Box<Body>,
    ) -> std::result::Result<Self, DefinitionError> {
        let parse = |fields: &[String]| {
            fields::parse(fields, false).map_err(|why| format!("the function {name}: {why}"))
        };
        let arguments = Source {
            component: name.to_owned(),
            stream: String::new(),
            fields: parse(parameters)?,
            converted: Vec::new(),
        };
        Ok(Self { arguments, result: parse(&[format!("result {result}")])?.remove(0).kind, body })
    }

    /// The names and types of its arguments, in order.
    pub fn parameters(&self) -> &[Field] {
        &self.arguments.fields
    }

    /// Calls it for each row of a batch that has a column for each parameter. An error or a panic fails the job for
    /// good.
    pub fn evaluate(&self, batch: &Batch) -> Result<ArrayRef> {
        let call = |at| match ((self.body)(Row { source: &self.arguments, batch, at })?, self.result.layout())
        {
            (Value::Integer(number), Layout::Integer) => Ok(self.result.wrap(number).into()),
            (value @ Value::Null, _)
            | (value @ Value::Boolean(_), Layout::Boolean)
            | (value @ Value::Float(_), Layout::Float)
            | (value @ Value::Decimal(_), Layout::Decimal)
            | (value @ Value::Bytes(_), Layout::Bytes)
            | (value @ Value::Text(_), Layout::Text) => Ok(value),
            (other, _) => {
                Err(format!("it gave {other:.80?}, and is declared to give {}", self.result).into())
            }
        };
        let results = guarded(|| (0..batch.rows).map(call).collect::<api::Result<Vec<_>>>());
        let results = results
            .map_err(|why| Error::Final(format!("the function {}: {why}", self.arguments.component)))?;
        Ok(column::build(&self.result, results.into_iter()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_may_give_bytes() {
        let bytes = || Value::Bytes(vec![1, 2].into());
        let function = Function::new("f", &[], "BYTES", Box::new(move |_| Ok(bytes()))).unwrap();
        assert_eq!(Value::at(&function.evaluate(&Batch::new(Vec::new(), 1)).unwrap(), 0), bytes());
    }
}
