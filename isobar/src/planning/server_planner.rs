//! Plans the scripts that a server is sent.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use isobar_connectors::{Catalog, ResultFormat, ResultStyle};
use isobar_dataflow::{
    Changes, Connectors, LookupPlan, OptionError, Pace, ResultSpec, SinkPlan, SourcePlan, TableSpec,
};
use isobar_nimbus::Plan;
use isobar_optimizer::LoadPrediction;
use isobar_security::Sandbox;
use isobar_server::api::{Draft, Explanation, Fault, Prediction, Script};
use isobar_server::{Planner, ScriptError};
use isobar_sql::SqlError;

use super::{masking, on_deep_stack, prediction};
use crate::failure::Failure;
use crate::output::topology;
use crate::planning::settings::values::MAX_RATE;
use crate::planning::source::Source;

pub struct ServerPlanner {
    pub sandbox: Sandbox,
    /// Where a job's samples go, unless it says otherwise.
    pub samples: String,
}

impl Planner for ServerPlanner {
    fn plan(&self, script: &Script) -> Result<(Plan, Vec<String>), ScriptError> {
        for_server(|| self.plan_with(script, &self.connectors()))
    }

    fn plan_preview(&self, script: &Script) -> Result<Plan, ScriptError> {
        if source(script).is_ok_and(|source| source.is_flux()) {
            return Err(ScriptError(
                "only SQL can be previewed, since a topology's own bolts may write anywhere".into(),
            ));
        }
        let results = ResultStyle { format: ResultFormat::Preview, changelog: false };
        let connectors =
            PreviewConnectors { catalog: Catalog { results, ..self.connectors() }, is_bounded: true.into() };
        let (mut plan, _) = for_server(|| self.plan_with(script, &connectors))?;
        // A final table shows only at the end of its input. An endless generator keeps its own pace.
        plan.pace = connectors.is_bounded.into_inner().then(|| Pace::steady(MAX_RATE));
        for spout in plan.topology.components.iter_mut().filter(|component| component.is_spout()) {
            isobar_connectors::make_read_only(spout);
        }
        Ok(plan)
    }

    fn explain(&self, Draft { script, rate, as_text }: &Draft) -> Explanation {
        let explained = for_server(|| {
            let faults = source(script)?.sql_faults(&script.settings, &self.connectors());
            if !faults.is_empty() {
                let placed = |SqlError { at, message }| Fault { message, at: Some([at.line, at.column]) };
                return Ok(Explanation {
                    faults: faults.into_iter().map(placed).collect(),
                    ..Default::default()
                });
            }
            let (plan, warnings) = self.plan_with(script, &self.connectors())?;
            let prediction =
                rate.or_else(|| prediction::own_rate(&plan)).map(|rate| predict(&plan, rate)).transpose()?;
            let text = as_text.then(|| topology::explain(&plan, *rate)).transpose()?;
            Ok(Explanation { prediction, text, ..Explanation::of(&plan, warnings) })
        });
        explained.unwrap_or_else(|ScriptError(message)| Explanation {
            faults: vec![Fault { message, at: None }],
            ..Default::default()
        })
    }

    fn leftovers(&self, plan: &Plan) -> Vec<String> {
        isobar_connectors::leftovers(&plan.topology)
    }

    fn find_secrets(&self, text: &str) -> Vec<Range<usize>> {
        masking::find_secrets(text)
    }
}

impl ServerPlanner {
    fn connectors(&self) -> Catalog {
        Catalog { sandbox: Some(self.sandbox.clone()), ..Catalog::default() }
    }

    fn plan_with(
        &self,
        script: &Script,
        connectors: &dyn Connectors,
    ) -> Result<(Plan, Vec<String>), Failure> {
        let (mut plan, warnings) = source(script)?.plan(&script.settings, connectors, Some(&self.sandbox))?;
        plan.samples.or_in(Some(self.samples.clone()));
        Ok((plan, warnings))
    }
}

fn source(script: &Script) -> Result<Source, Failure> {
    Source::new(script.file.as_deref().unwrap_or("the script"), &script.text)
}

/// Plans on a deep stack, and gives a failure as the text that the server answers with.
fn for_server<T: Send>(work: impl FnOnce() -> Result<T, Failure> + Send) -> Result<T, ScriptError> {
    on_deep_stack(work).map_err(|failure| ScriptError(failure.to_string()))
}

fn predict(plan: &Plan, rate: f64) -> Result<Prediction, Failure> {
    if !(rate > 0.0 && rate <= MAX_RATE) {
        return Err(Failure::Refused(format!(
            "the rate to predict for must be above 0, and at most {MAX_RATE:e} rows a second"
        )));
    }
    let history = prediction::load_history(plan)?;
    let LoadPrediction { basis, weighed } = prediction::at_rate(plan, &history, rate);
    Ok(Prediction {
        rate,
        basis: prediction::describe_basis(basis, &history),
        candidates: prediction::candidate_reports(plan, &weighed),
    })
}

/// Every sink prints the rows that it would write. It is still held to its table's rules.
struct PreviewConnectors {
    catalog: Catalog,
    /// Whether all the sources so far will end.
    is_bounded: AtomicBool,
}

impl Connectors for PreviewConnectors {
    fn source(&self, table: &TableSpec, wanted: &[usize]) -> Result<SourcePlan, OptionError> {
        let source = self.catalog.source(table, wanted)?;
        self.is_bounded.fetch_and(source.bounded, Ordering::Relaxed);
        Ok(source)
    }

    fn sink(&self, table: &TableSpec) -> Result<SinkPlan, OptionError> {
        let append_only = self.catalog.sink(table)?.append_only;
        let columns = table.columns.clone();
        let order = Vec::new();
        let result = ResultSpec {
            table: Some(table.name.clone()),
            columns,
            hidden: 0,
            order,
            updating: !append_only,
            bounded: false,
        };
        Ok(SinkPlan { append_only, ..self.results(&result) })
    }

    fn changes(&self, table: &TableSpec) -> Changes {
        self.catalog.changes(table)
    }

    fn looks_up(&self, table: &TableSpec) -> bool {
        self.catalog.looks_up(table)
    }

    fn lookup(&self, table: &TableSpec, keys: &[(usize, usize)]) -> Result<LookupPlan, OptionError> {
        self.catalog.lookup(table, keys)
    }

    fn results(&self, result: &ResultSpec) -> SinkPlan {
        self.catalog.results(result)
    }
}
