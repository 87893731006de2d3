//! The policy runner, when its policy or its samples fail it.

use std::fs;
use std::time::Duration;

use isobar_operator_state::envelope;
use isobar_optimizer::{Learned, Policy, Sample, SampleHistory, Sizing, StageSample, Supply, TrainingData};

use super::job;
use super::world::World;
use crate::sizing::policy_runner::PolicyRunner;
use crate::{Plan, PolicyChoice, SampleStore, Samples};

#[test]
fn a_policy_that_panics_gives_way_to_a_simpler_one() {
    let mut world = World::new(0);
    let mut policy_runner = PolicyRunner::default();
    let plan = Plan { policy: PolicyChoice::Learned, ..job::plan(&mut world.random) };
    policy_runner.begin(&plan, &mut world);
    // No policy expects a sizing of some other job.
    let foreign = Sizing { executors: Vec::new(), fused: Vec::new(), ..plan.job.initial_sizing() };
    for second in 1..30 {
        let stages = vec![StageSample::default(); plan.job.stages.len()];
        let sample = Sample {
            at: Duration::from_secs(second),
            interval: Duration::from_secs(1),
            stages,
            ..Sample::default()
        };
        assert_eq!(policy_runner.decide(&sample, &foreign, &plan, &mut world), None);
    }
    assert!(policy_runner.choice == PolicyChoice::Off && world.log.len() == 2, "{:?}", world.log);
    assert!(world.log[0].contains("The policy 'learned' has failed, so the job goes on with 'rates'"));
}

#[test]
fn samples_of_a_newer_version_are_neither_used_nor_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let samples = Samples::In(folder.path().display().to_string());
    let store =
        SampleStore::open(&Plan { samples, ..job::plan(&mut World::new(0).random) }).unwrap().unwrap();
    store.save(&TrainingData::default(), Duration::ZERO).unwrap();
    let file = fs::read_dir(&folder).unwrap().next().unwrap().unwrap().path();
    let newer = envelope::seal(200, b"what a later release keeps");
    fs::write(&file, &newer).unwrap();

    let mut warnings = Vec::new();
    store.load(|warning| warnings.push(warning)).unwrap();
    assert!(matches!(&warnings[..], [only] if only.contains("format version 200")), "{warnings:?}");
    assert!(store.save(&TrainingData::default(), Duration::ZERO).is_err());
    assert_eq!(fs::read(file).unwrap(), newer);
}

#[test]
fn the_history_of_the_rate_goes_with_the_sources() {
    let folder = tempfile::tempdir().unwrap();
    let samples = Samples::In(folder.path().display().to_string());
    let mut plan = Plan { samples, ..job::plan(&mut World::new(0).random) };
    let mut policy = Learned::new(plan.job.clone(), &SampleHistory::default());
    for second in 1..10 {
        let supply = Some(Supply::Arriving { rows: 777.0, backlog: 0.0 });
        let stage = StageSample { rows_in: 777.0, supply, ..StageSample::default() };
        let mut stages = vec![StageSample::default(); plan.job.stages.len()];
        stages[0] = stage;
        let sample = Sample {
            at: Duration::from_secs(second),
            interval: Duration::from_secs(1),
            stages,
            ..Sample::default()
        };
        policy.decide(&sample, &plan.job.initial_sizing());
    }
    let store = |plan: &Plan| SampleStore::open(plan).unwrap().unwrap();
    store(&plan).save(&policy.take_training_data().unwrap(), Duration::ZERO).unwrap();
    let knows_the_rate =
        |plan: &Plan| format!("{:?}", store(plan).load(drop).unwrap().own.rates).contains("777");

    let bolt = plan.topology.components.iter_mut().find(|component| !component.is_spout()).unwrap();
    bolt.name += "-changed";
    assert_eq!(store(&plan).load(drop).unwrap().others.len(), 1, "it is another query");
    assert!(knows_the_rate(&plan));
    plan.topology.components[0].name += "-changed";
    assert!(!knows_the_rate(&plan));
}
