//! Each strategy on a simulated pipeline, and on single observations.
//!
use std::num::NonZeroU32;
use std::time::Duration;

use isobar_adaptation::{Controller, Effect, Observation, Parameter, StageObservation, Status, Strategy};

use crate::pipeline::{Costs, Pipeline};

const CLUSTERING: Costs =
    Costs { bolt: |size| (10.0 + size) * 4e-7, link: |size| size * 1e-8, successor: |size| size * 2e-8 };
const ITEMSETS: Costs = Costs {
    bolt: |error| 1e-5 * (0.0045 / error).powf(0.4) + 2e-9 / error,
    link: |error| 1e-10 / error,
    successor: |error| 5e-10 / error,
};
/// The rows a second that clustering carries at full accuracy.
const CAPACITY: f64 = 1.0 / (120.0 * 4e-7);

fn size() -> Parameter {
    Parameter::higher_is_accurate("size", 10.0, 110.0).unwrap().with_increment(1.0).unwrap()
}

fn linear(moves: u32) -> Strategy {
    Strategy::Linear(NonZeroU32::new(moves).unwrap())
}

fn strategies() -> [Strategy; 4] {
    [Strategy::Utilisation, Strategy::Paper, Strategy::Corrected, linear(10)]
}

fn clustering(strategy: Strategy, rate: f64) -> Pipeline {
    Pipeline::new(Controller::new(size(), strategy), CLUSTERING, rate, 1)
}

fn after(pipeline: &mut Pipeline, seconds: u32) -> Status {
    *pipeline.run(seconds).last().unwrap()
}

/// The paper's first experiment: four rates, and four starting values for each.
struct Experiment {
    parameter: Parameter,
    costs: Costs,
    rates: [f64; 4],
    starts: [f64; 4],
}

/// Means over the runs, and the worst shares of the range.
#[derive(Debug, Default)]
struct Outcome {
    steps: f64,
    seconds: f64,
    spread: f64,
    miss: f64,
    unconverged: usize,
}

impl Experiment {
    fn clustering() -> Self {
        let rates = [15e3, 28e3, 45e3, 62.5e3];
        let starts = [20.0, 40.0, 80.0, 110.0];
        Self { parameter: size(), costs: CLUSTERING, rates, starts }
    }

    fn itemsets() -> Self {
        let parameter = Parameter::lower_is_accurate("error", 0.0001, 0.0045).unwrap();
        let rates = [20e3, 35e3, 50e3, 75e3];
        let starts = [0.0001, 0.001, 0.003, 0.0045];
        Self { parameter, costs: ITEMSETS, rates, starts }
    }

    fn run(&self, strategy: Strategy, seconds: u32) -> Outcome {
        let mut outcome = Outcome::default();
        for rate in self.rates {
            let mut lowest = 1.0_f64;
            let mut highest = 0.0_f64;
            for (start, seed) in self.starts.into_iter().zip(rate as u64..) {
                let controller =
                    Controller::new(self.parameter.clone().with_initial(start).unwrap(), strategy);
                let mut pipeline = Pipeline::new(controller, self.costs, rate, seed);
                let history = pipeline.run(seconds);
                let last = history.last().unwrap();
                outcome.steps += f64::from(last.steps) / 16.0;
                outcome.seconds +=
                    history.iter().filter(|status| status.steps < last.steps).count() as f64 / 4.0 / 16.0;
                outcome.miss = outcome.miss.max(pipeline.miss());
                outcome.unconverged += usize::from(!last.converged);
                let accuracy = self.parameter.accuracy(last.value);
                lowest = lowest.min(accuracy);
                highest = highest.max(accuracy);
            }
            outcome.spread = outcome.spread.max(highest - lowest);
        }
        outcome
    }
}

#[test]
fn every_start_converges_to_the_same_value_in_a_few_steps() {
    for experiment in [Experiment::clustering(), Experiment::itemsets()] {
        let outcome = experiment.run(Strategy::default(), 60);
        assert!(outcome.steps <= 5.0 && outcome.seconds < 10.0 && outcome.unconverged == 0, "{outcome:?}");
        assert!(outcome.spread <= 0.1 && outcome.miss <= 0.15, "{outcome:?}");
    }
}

#[test]
fn the_corrected_search_beats_the_paper_and_linear_steps() {
    for experiment in [Experiment::clustering(), Experiment::itemsets()] {
        let corrected = experiment.run(Strategy::Corrected, 120);
        assert!(corrected.miss <= 0.15, "{corrected:?}");
        for other in [Strategy::Paper, linear(10), linear(100)] {
            assert!(corrected.steps < experiment.run(other, 120).steps, "{other:?}");
        }
    }
}

#[test]
fn three_times_the_capacity_is_carried_near_the_best_value() {
    let mut pipeline = clustering(Strategy::default(), 3.0 * CAPACITY);
    let status = after(&mut pipeline, 10);
    assert!(status.converged && !status.exhausted);
    assert!((status.value / pipeline.best() - 1.0).abs() <= 0.15, "{status:?}");
    assert!(pipeline.seconds_behind() < 0.25);
}

#[test]
fn a_value_that_is_close_is_left_and_one_that_has_become_far_is_not() {
    let mut pipeline = clustering(Strategy::default(), 1.2 * CAPACITY);
    pipeline.controller = Controller::new(size().with_initial(83.0).unwrap(), Strategy::default());
    pipeline.noise = 0.0;
    pipeline.run(10);
    assert_eq!(pipeline.controller.status().steps, 0);
    // That leaves the bolt 85% busy.
    pipeline.rate = 1.1 * CAPACITY;
    assert!(after(&mut pipeline, 20).value >= 90.0);
}

#[test]
fn a_small_value_is_raised_though_the_gain_is_little_of_the_range() {
    let share = Parameter::higher_is_accurate("share", 0.01, 1.0).unwrap().with_initial(0.084).unwrap();
    let costs = Costs { bolt: |share| share * 1e-4, link: |_| 1e-7, successor: |_| 1e-7 };
    let mut pipeline = Pipeline::new(Controller::new(share, Strategy::default()), costs, 100e3, 1);
    pipeline.noise = 0.0;
    let status = after(&mut pipeline, 10);
    assert!((0.09..0.1).contains(&status.value), "{status:?}");
}

#[test]
fn a_value_that_is_nearly_right_is_corrected_once() {
    let mut pipeline = clustering(Strategy::default(), 1.2 * CAPACITY);
    pipeline.controller = Controller::new(size().with_initial(82.0).unwrap(), Strategy::default());
    pipeline.noise = 0.0;
    assert_eq!(after(&mut pipeline, 2).steps, 0);
    let status = after(&mut pipeline, 20);
    assert!(status.steps == 1 && status.value >= 84.0, "{status:?}");
}

#[test]
fn a_cost_that_is_mostly_fixed_at_low_accuracy_leads_to_little_overshoot() {
    let costs = Costs { bolt: |size| (40.0 + size) * 1e-7, link: |_| 1e-9, successor: |_| 1e-9 };
    let controller = Controller::new(size().with_initial(10.0).unwrap(), Strategy::default());
    let mut pipeline = Pipeline::new(controller, costs, 1.0 / 120e-7, 1);
    let values = Vec::from_iter(pipeline.run(12).iter().map(|status| status.value));
    assert!(values.iter().all(|value| *value < 100.0) && values.last() >= Some(&68.0), "{values:?}");
}

#[test]
fn a_first_value_that_only_seemed_close_while_warming_up_is_not_kept() {
    let costs = Costs { bolt: |size| size.powf(0.6) * 1e-6, ..CLUSTERING };
    let controller = Controller::new(size().with_initial(43.0).unwrap(), Strategy::default());
    // That leaves the bolt 92% busy, and then 86%.
    let mut pipeline = Pipeline::new(controller, costs, 96e3, 1);
    pipeline.noise = 0.0;
    assert_eq!(after(&mut pipeline, 1).steps, 0);
    pipeline.rate = 90e3;
    assert!(after(&mut pipeline, 10).value >= 46.0);
}

#[test]
fn noise_in_each_second_is_averaged_across_small_moves() {
    let steps = (0..50).map(|seed| {
        let controller = Controller::new(size().with_initial(50.0).unwrap(), Strategy::default());
        let mut pipeline = Pipeline::new(controller, CLUSTERING, 1.6 * CAPACITY, seed);
        pipeline.noise = 0.15;
        after(&mut pipeline, 20).steps
    });
    let mean = f64::from(steps.sum::<u32>()) / 50.0;
    assert!(mean <= 2.5, "{mean}");
}

#[test]
fn a_machine_whose_speed_wanders_is_not_chased() {
    let mut pipeline = clustering(Strategy::default(), 2.0 * CAPACITY);
    pipeline.drift = 0.1;
    let mut behind = 0;
    let mut miss = 0.0;
    for _ in 0..1_000 {
        pipeline.run(1);
        behind += u32::from(pipeline.seconds_behind() > 0.5);
        miss += pipeline.miss() / 1e3;
    }
    let steps = pipeline.controller.status().steps;
    assert!(steps < 100 && behind < 10 && miss < 0.1, "{steps} steps, {behind} s behind, {miss} off");
}

#[test]
fn a_changing_rate_is_followed() {
    for (strategy, seconds) in [(Strategy::Utilisation, 10), (Strategy::Corrected, 60)] {
        let mut pipeline = clustering(strategy, CAPACITY);
        for load in [0.5, 2.0, 4.0, 1.3, 3.0, 0.2, 1.6] {
            pipeline.rate = load * CAPACITY;
            pipeline.run(seconds);
            assert!(pipeline.miss() <= 0.15 && pipeline.seconds_behind() < 0.5, "{strategy:?} at {load}");
        }
    }
}

#[test]
fn a_throttled_link_is_followed_down_and_back_up() {
    let mut pipeline = clustering(Strategy::default(), 0.7 * CAPACITY);
    assert_eq!(after(&mut pipeline, 10).value, 110.0);
    pipeline.costs.link = |size| size * 2e-6;
    pipeline.run(10);
    for _ in 0..120 {
        pipeline.run(1);
        assert!(pipeline.miss() <= 0.15 && pipeline.seconds_behind() < 0.5);
    }
    pipeline.costs = CLUSTERING;
    assert_eq!(after(&mut pipeline, 90).value, 110.0);
}

#[test]
fn waiting_that_the_successor_may_have_caused_is_soon_forgotten() {
    let values = [0.1, 0.7].map(|busy| {
        let bolt = StageObservation { busy: 0.6, backpressured: 0.4, ..StageObservation::default() };
        let successor = Some(StageObservation { busy, ..StageObservation::default() });
        let held_back = Observation { bolt, successor, ..overloaded_last_stage() };
        let mut controller = Controller::new(size(), Strategy::default());
        controller.observe(&held_back);
        let light = StageObservation { busy: 0.2, ..StageObservation::default() };
        let free = Observation { taken: 200.0, bolt: light, successor: Some(light), ..held_back };
        (0..10).map(|_| controller.observe(&free).value).last().unwrap()
    });
    assert!(values[0] < 60.0 && values[1] == 110.0, "{values:?}");
}

#[test]
fn a_slow_successor_is_relieved_except_by_the_paper() {
    for (strategy, relieved) in
        [(Strategy::Utilisation, true), (Strategy::Corrected, true), (Strategy::Paper, false)]
    {
        let mut pipeline = clustering(strategy, 0.7 * CAPACITY);
        pipeline.costs.successor = |size| size * 2e-6;
        pipeline.run(60);
        assert_eq!(pipeline.miss() <= 0.15 && pipeline.seconds_behind() < 0.5, relieved, "{strategy:?}");
    }
}

#[test]
fn accuracy_is_not_shed_for_a_stage_that_it_does_not_load() {
    let parameter = size().with_effects(Effect::Loads, Effect::Neither).unwrap();
    let costs = Costs { successor: |_| 1e-4, ..CLUSTERING };
    let mut pipeline =
        Pipeline::new(Controller::new(parameter, Strategy::default()), costs, 0.7 * CAPACITY, 1);
    let status = after(&mut pipeline, 20);
    assert_eq!((status.value, status.converged, status.exhausted), (110.0, false, false));
}

#[test]
fn a_sampling_rate_adapts_to_what_follows_it() {
    let parameter = Parameter::higher_is_accurate("share", 0.0, 1.0).unwrap();
    let controller =
        Controller::new(parameter.with_effects(Effect::Neither, Effect::Loads).unwrap(), Strategy::default());
    let costs = Costs { bolt: |_| 1e-6, link: |_| 1e-7, successor: |share| 1e-6 + share * 1e-4 };
    let mut pipeline = Pipeline::new(controller, costs, 30e3, 1);
    assert!(after(&mut pipeline, 20).converged && pipeline.miss() <= 0.1);
}

#[test]
fn it_says_when_even_the_least_accuracy_cannot_keep_up() {
    for strategy in strategies() {
        let mut pipeline = clustering(strategy, 8.0 * CAPACITY);
        let status = after(&mut pipeline, 30);
        assert_eq!((status.value, status.exhausted), (10.0, true), "{strategy:?}");
        pipeline.rate = CAPACITY;
        assert!(!after(&mut pipeline, 3).exhausted, "{strategy:?}");
    }
}

#[test]
fn accuracy_is_restored_at_once_when_shedding_is_not_allowed() {
    for strategy in strategies() {
        let mut pipeline = clustering(strategy, 3.0 * CAPACITY);
        assert!(after(&mut pipeline, 15).value < 60.0, "{strategy:?}");
        pipeline.may_shed = false;
        assert!(
            pipeline.run(10).iter().all(|status| status.value == 110.0 && !status.exhausted),
            "{strategy:?}"
        );
    }
}

#[test]
fn an_idle_job_returns_to_full_accuracy() {
    let mut pipeline = clustering(Strategy::default(), 3.0 * CAPACITY);
    assert!(after(&mut pipeline, 10).value < 60.0);
    pipeline.rate = 0.0;
    assert_eq!(after(&mut pipeline, 3).value, 110.0);
}

#[test]
fn only_allowed_values_are_put_in_force_however_noisy_the_load() {
    for strategy in strategies() {
        let controller = Controller::new(size().with_increment(15.0).unwrap(), strategy);
        let mut pipeline = Pipeline::new(controller, CLUSTERING, 2.0 * CAPACITY, 1);
        pipeline.noise = 0.9;
        let history = pipeline.run(200);
        assert!(
            history
                .iter()
                .all(|status| [10.0, 25.0, 40.0, 55.0, 70.0, 85.0, 100.0, 110.0].contains(&status.value))
        );
        assert!(history.last().unwrap().steps > 0);
    }
}

fn overloaded_last_stage() -> Observation {
    let elapsed = Duration::from_secs(1);
    let bolt = StageObservation { queue: 1.0, busy: 1.0, backpressured: 0.0 };
    Observation { elapsed, arrived: 200.0, taken: 100.0, bolt, may_shed: true, ..Observation::default() }
}

fn steps_after_ten(observation: Observation, strategy: Strategy) -> u32 {
    let mut controller = Controller::new(size(), strategy);
    (0..10).map(|_| controller.observe(&observation).steps).max().unwrap()
}

#[test]
fn a_last_stage_sheds_unless_its_measurements_make_no_sense() {
    let sound = overloaded_last_stage();
    let unsound = [
        Observation { taken: -5.0, ..sound },
        Observation { arrived: f64::INFINITY, ..sound },
        Observation { elapsed: Duration::ZERO, ..sound },
        Observation { successor: Some(StageObservation { busy: f64::NAN, ..sound.bolt }), ..sound },
    ];
    for strategy in strategies() {
        assert!(steps_after_ten(sound, strategy) > 0, "{strategy:?}");
        assert_eq!(unsound.map(|observation| steps_after_ten(observation, strategy)), [0; 4], "{strategy:?}");
    }
}

#[test]
fn a_limit_on_cpu_counts_as_a_stage() {
    let bolt = StageObservation { busy: 0.5, ..StageObservation::default() };
    let calm = Observation { arrived: 100.0, bolt, ..overloaded_last_stage() };
    assert_eq!(steps_after_ten(calm, Strategy::default()), 0);
    assert!(steps_after_ten(Observation { cpu: 1.5, ..calm }, Strategy::default()) > 0);
}

#[test]
fn a_stall_is_waited_out_for_five_periods() {
    let mut controller = Controller::new(size(), Strategy::default()).with_period(Duration::from_secs(2));
    let stalled = Observation { taken: 0.0, backlog: 200.0, ..overloaded_last_stage() };
    let values: Vec<_> = (0..10).map(|_| controller.observe(&stalled).value).collect();
    assert_eq!((values[8], values[9]), (110.0, 10.0));
}

#[test]
fn a_restored_controller_carries_on_alike() {
    for strategy in strategies() {
        let [mut straight, mut restored] = [(); 2].map(|()| clustering(strategy, 3.0 * CAPACITY));
        for _ in 0..20 {
            restored.controller =
                postcard::from_bytes(&postcard::to_stdvec(&restored.controller).unwrap()).unwrap();
            assert_eq!(straight.run(1), restored.run(1));
        }
    }
}
