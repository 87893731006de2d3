//! Reads sqlparser's tree: a call's arguments, a name, and where an expression or a query starts.

use sqlparser::ast::{
    self, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArguments, Ident, NullTreatment,
    ObjectName, SetExpr, Spanned,
};

use crate::Position;
use crate::error::{At, Result, unsupported};

/// A call's arguments, unless they have a clause that is not supported.
pub fn arguments(call: &ast::Function) -> Result<&[FunctionArg]> {
    match &call.args {
        FunctionArguments::None => Ok(&[]),
        FunctionArguments::List(list)
            if matches!(list.clauses[..], [] | [FunctionArgumentClause::IgnoreOrRespectNulls(_)]) =>
        {
            Ok(&list.args)
        }
        _ => unsupported(
            call.name.span(),
            &format!("a clause or a subquery in the arguments of {}", call.name),
        ),
    }
}

/// `IGNORE NULLS` or `RESPECT NULLS`, inside the brackets or after them.
pub fn null_treatment(call: &ast::Function) -> Option<NullTreatment> {
    match &call.args {
        FunctionArguments::List(list) => match list.clauses[..] {
            [FunctionArgumentClause::IgnoreOrRespectNulls(inside)] => Some(inside),
            _ => call.null_treatment,
        },
        _ => call.null_treatment,
    }
}

/// Whether it has anything that only an aggregate can.
pub fn has_modifiers(call: &ast::Function) -> bool {
    let is_quantified =
        matches!(&call.args, FunctionArguments::List(list) if list.duplicate_treatment.is_some());
    is_quantified || call.filter.is_some() || null_treatment(call).is_some()
}

/// Arguments that are all expressions, given by position.
pub fn plain_arguments(call: &ast::Function) -> Result<Vec<&ast::Expr>> {
    fn plain(argument: &FunctionArg) -> Option<&ast::Expr> {
        if let FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) = argument { Some(expr) } else { None }
    }
    let plain: Option<_> = arguments(call)?.iter().map(plain).collect();
    plain
        .ok_or_else(|| format!("{} takes expressions, in order, and no `*` or names", call.name))
        .at(call.name.span())
}

/// The arguments, if the expression is a call of `name`.
pub fn as_call<'q>(expr: &'q ast::Expr, name: &str) -> Result<Option<Vec<&'q ast::Expr>>> {
    match expr {
        ast::Expr::Function(call) if call.name.to_string().eq_ignore_ascii_case(name) => {
            plain_arguments(call).map(Some)
        }
        _ => Ok(None),
    }
}

/// A name with no catalog or database before it.
pub fn simple_name(name: &ObjectName) -> Result<&Ident> {
    match name.0.iter().map(|part| part.as_ident()).collect::<Vec<_>>()[..] {
        [Some(name)] => Ok(name),
        _ => unsupported(name.span(), "a name with a catalog or a database"),
    }
}

/// Where the query's first `SELECT` or `VALUES` is.
pub fn start_of_query(mut body: &SetExpr) -> Position {
    loop {
        body = match body {
            SetExpr::Select(select) => return select.select_token.0.span.into(),
            SetExpr::SetOperation { left, .. } => left,
            SetExpr::Query(query) => &query.body,
            other => return other.span().into(),
        }
    }
}

/// Where the expression's first token is.
pub fn start_of(expr: &ast::Expr) -> Position {
    Position::of_expr(expr)
}
