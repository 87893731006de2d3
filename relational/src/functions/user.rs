//! Scalar functions that a program registers. One takes the place of a built-in function of its name.

use std::sync::Arc;

use arrow::array::ArrayRef;
use isobar_dataflow::{Batch, Result};
use isobar_types::{Field, Type};
use parking_lot::RwLock;

use crate::{Expr, ExprError, can_assign};

static REGISTERED: RwLock<Vec<Arc<UserFunction>>> = RwLock::new(Vec::new());

/// From a batch of arguments to the column of results.
type Body = Box<dyn Fn(&Batch) -> Result<ArrayRef> + Send + Sync>;

/// A scalar function that works on whole columns.
pub struct UserFunction {
    /// What a script calls it, in any case.
    pub name: String,
    /// Each argument is cast to its parameter's type. A `TIMESTAMP_LTZ` comes as a `TIMESTAMP` in UTC.
    pub parameters: Vec<Field>,
    /// The type of the column that `body` gives.
    pub result: Type,
    /// Gives one value for each row of a batch that has a column for each parameter.
    pub body: Body,
}

pub fn find(name: &str) -> Option<Arc<UserFunction>> {
    REGISTERED.read().iter().rfind(|function| function.name.eq_ignore_ascii_case(name)).cloned()
}

impl UserFunction {
    /// Makes it known to every script that this process plans or runs.
    pub fn register(self) {
        REGISTERED.write().push(self.into());
    }

    /// Whether a function has been registered under this name, in any case.
    pub fn is_registered(name: &str) -> bool {
        find(name).is_some()
    }

    pub(super) fn check(&self, arguments: Vec<Expr>) -> std::result::Result<(Type, Vec<Expr>), ExprError> {
        let Self { name, parameters, .. } = self;
        if arguments.len() != parameters.len() {
            let expected = format!("{} arguments", parameters.len());
            return Err(ExprError::ArgumentCount {
                function: name.clone(),
                expected,
                given: arguments.len(),
            });
        }
        let adapt = |(argument, parameter): (Expr, &Field)| {
            if !can_assign(&argument.kind, &parameter.kind) {
                return Err(ExprError::ArgumentType {
                    parameter: format!("`{}` of {name}", parameter.name),
                    expected: parameter.kind.to_string(),
                    given: argument.kind,
                });
            }
            argument.in_utc()?.cast(&parameter.kind)
        };
        let arguments = arguments.into_iter().zip(parameters).map(adapt);
        Ok((self.result.clone(), arguments.collect::<std::result::Result<_, _>>()?))
    }

    pub(super) fn evaluate(&self, call: &Expr, batch: &Batch) -> Result<ArrayRef> {
        let columns =
            call.arguments.iter().map(|argument| argument.evaluate(batch)).collect::<Result<_>>()?;
        (self.body)(&Batch::new(columns, batch.rows))
    }
}
