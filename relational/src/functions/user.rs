//! Scalar functions that a program registers. One takes the place of a built-in function of its name.

use std::sync::Arc;

use arrow::array::ArrayRef;
use isobar_dataflow::{Batch, Result};
use isobar_types::{Field, Type};
use parking_lot::RwLock;

use crate::{Expr, can_assign};

static REGISTERED: RwLock<Vec<Arc<UserFunction>>> = RwLock::new(Vec::new());

/// From a batch of arguments to the column of results.
type Body = Box<dyn Fn(&Batch) -> Result<ArrayRef> + Send + Sync>;

pub struct UserFunction {
    pub name: String,
    pub parameters: Vec<Field>,
    pub result: Type,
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

    pub fn is_registered(name: &str) -> bool {
        find(name).is_some()
    }

    pub(super) fn check(&self, arguments: Vec<Expr>) -> std::result::Result<(Type, Vec<Expr>), String> {
        let Self { name, parameters, .. } = self;
        if arguments.len() != parameters.len() {
            return Err(format!(
                "{name} takes {} arguments, and this call has {}",
                parameters.len(),
                arguments.len()
            ));
        }
        let adapt = |(argument, Field { name: parameter, kind }): (Expr, &Field)| match can_assign(
            &argument.kind,
            kind,
        ) {
            true => argument.in_utc()?.cast(kind),
            false => {
                Err(format!("`{parameter}` of {name} must be {kind}, and is {}; CAST it", argument.kind))
            }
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
