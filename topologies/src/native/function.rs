//! A user's scalar function for SQL, as a function from a batch of arguments to a column.

use arrow::array::ArrayRef;
use isobar_dataflow::{Batch, Error, Result};
use isobar_types::{Field, Layout, Type, Value, column};

use super::guarded;
use crate::api::{self, Row};
use crate::fields;
use crate::wiring::Source;

type Body = dyn Fn(Row) -> api::Result<Value<'static>> + Send + Sync;

pub struct Function {
    arguments: Source,
    pub result: Type,
    body: Box<Body>,
}

impl Function {
    pub fn new(
        name: &str,
        parameters: &[String],
        result: &str,
        body: Box<Body>,
    ) -> std::result::Result<Self, String> {
        let parse = |fields: &[String]| {
            fields::parse(fields, false).map_err(|why| format!("the function {name}: {why}"))
        };
        let (component, stream, converted) = (name.to_owned(), String::new(), Vec::new());
        let arguments = Source { component, stream, fields: parse(parameters)?, converted };
        Ok(Self { arguments, result: parse(&[format!("result {result}")])?.remove(0).kind, body })
    }

    pub fn parameters(&self) -> &[Field] {
        &self.arguments.fields
    }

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
