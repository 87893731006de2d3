//! What a connector must do.

use isobar_dataflow::{
    Changes, InferredColumns, LookupPlan, Operator, Registry, SinkPlan, SourcePlan, TableSpec,
};
use isobar_security::Sandbox;
use isobar_types::option_type::TEXT;

use crate::options::declaration::{OptionSpec, TableOption, option};
use crate::options::{Options, Planned};

/// Every table has it.
pub(crate) const CONNECTOR: TableOption<String> =
    option("connector", TEXT).required().formerly("connector.type");

/// Plans a spout that gives the table's columns at these positions, in that order.
pub type PlanSource = fn(&TableSpec, &[usize], &mut Options) -> Planned<SourcePlan>;
/// Plans a bolt that writes the table.
pub type PlanSink = fn(&TableSpec, &mut Options) -> Planned<SinkPlan>;
/// Plans a bolt as [`Connectors::lookup`](isobar_dataflow::Connectors::lookup) describes it.
pub type PlanLookup = fn(&TableSpec, &[(usize, usize)], &mut Options) -> Planned<LookupPlan>;
/// Finds the columns of a table that declares none.
pub type InferColumns = fn(&TableSpec, &mut Options) -> Planned<InferredColumns>;

/// A kind of table, such as `kafka`.
///
/// Planning reads a table's options, touches nothing outside, and gives an [`Operator`]: a kind with
/// parameters, which is stored with the job. Each worker then builds the spout or bolt that was registered
/// for that kind.
pub trait Connector: Send + Sync + 'static {
    /// The value of `'connector'` that chooses it.
    fn name(&self) -> &'static str;

    /// All that it takes besides `'connector'` and a format's, as [`options!`](crate::options!) lists them.
    fn options(&self) -> Vec<OptionSpec>;

    /// Adds the code for each kind of operator that it plans. With a sandbox, that must touch no file outside
    /// it.
    fn register(&self, registry: &mut Registry, sandbox: Option<&Sandbox>);

    /// `None` if its tables cannot be read.
    fn source(&self) -> Option<PlanSource> {
        None
    }

    /// `None` if its tables cannot be written.
    fn sink(&self) -> Option<PlanSink> {
        None
    }

    /// `None` if its rows cannot be asked for by key.
    fn lookup(&self) -> Option<PlanLookup> {
        None
    }

    /// `None` if its tables must declare their columns. It alone of the planning may look at the table's data.
    fn inference(&self) -> Option<InferColumns> {
        None
    }

    /// What the table's rows are when it is read, if its format does not decide that.
    fn changes(&self, _table: &TableSpec) -> Option<Changes> {
        None
    }

    /// For a preview. If `source` is its own and would leave a mark outside, gives one that does not.
    fn read_only(&self, _source: &Operator) -> Option<Operator> {
        None
    }

    /// If `source` is its own and leaves something outside that costs while it stays, says what, and how to remove it.
    fn leftover(&self, _source: &Operator) -> Option<String> {
        None
    }

    /// The rows a second at which a source makes its rows, if it is one of this connector's and its options say.
    fn own_rate(&self, _source: &Operator) -> Option<f64> {
        None
    }
}
