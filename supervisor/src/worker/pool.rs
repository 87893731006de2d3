//! The worker's threads. They take ready executors and chunks to decode from one queue, first come
//! first served, and sleep when it is empty.
//!
//! Every piece of work here takes about a millisecond of CPU, so one queue is no bottleneck. A scheduler
//! for I/O tasks keeps new work on the thread that made it, which leaves the other cores idle.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use isobar_dataflow::Result;
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::host::Work;

/// Room for the most deeply nested expression that a script may have. Only what is touched is used.
const STACK_BYTES: usize = 32 << 20;

/// Does a little work. Returns how long it can sleep; `None` is until it is woken.
pub type Turn = Arc<dyn Fn() -> Option<Duration> + Send + Sync>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ExecutorId(u64);

#[derive(Default)]
pub struct Pool {
    schedule: Mutex<Schedule>,
    work_arrived: Condvar,
}

#[derive(Default)]
struct Schedule {
    ready: VecDeque<Ready>,
    executors: BTreeMap<ExecutorId, Executor>,
    alarms: BTreeSet<(Instant, ExecutorId)>,
    /// The alarm that some sleeping thread will wake for. The others sleep on.
    watched: Option<Instant>,
    last_id: u64,
    threads: usize,
    wanted_threads: usize,
    closed: bool,
}

struct Executor {
    turn: Turn,
    state: State,
}

enum Ready {
    Executor(ExecutorId),
    Once(Work),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Asleep { until: Option<Instant> },
    Queued,
    Running { woken: bool },
}

impl Pool {
    /// A thread that is no longer wanted ends when it next looks for work.
    pub fn resize(self: &Arc<Self>, threads: usize) -> Result<()> {
        let mut schedule = self.schedule.lock();
        schedule.wanted_threads = threads;
        while schedule.threads < threads {
            let thread = std::thread::Builder::new().name("executor".into()).stack_size(STACK_BYTES);
            let pool = self.clone();
            thread
                .spawn(move || pool.serve())
                .map_err(|error| format!("cannot start {threads} threads: {error}"))?;
            schedule.threads += 1;
        }
        Ok(())
    }

    /// Lets the threads end. Does not wait for them, since a sink may be stuck in a write.
    pub fn close(&self) {
        let _dropped_unlocked =
            std::mem::replace(&mut *self.schedule.lock(), Schedule { closed: true, ..Schedule::default() });
        self.work_arrived.notify_all();
    }

    pub fn spawn(&self, work: Work) {
        self.schedule.lock().ready.push_back(Ready::Once(work));
        self.work_arrived.notify_one();
    }

    /// The executor sleeps until it is first woken.
    pub fn add(&self, turn: Turn) -> ExecutorId {
        let mut schedule = self.schedule.lock();
        schedule.last_id += 1;
        let id = ExecutorId(schedule.last_id);
        schedule.executors.insert(id, Executor { turn, state: State::Asleep { until: None } });
        id
    }

    /// A turn that has begun runs to its end.
    pub fn remove(&self, id: ExecutorId) {
        let _dropped_unlocked = self.schedule.lock().executors.remove(&id);
    }

    pub fn wake(&self, id: ExecutorId) {
        if self.schedule.lock().wake(id) {
            self.work_arrived.notify_one();
        }
    }

    /// The loop of one thread. It holds the lock except while it works or sleeps.
    fn serve(&self) {
        let mut schedule = self.schedule.lock();
        while !schedule.closed {
            if schedule.threads > schedule.wanted_threads {
                schedule.threads -= 1;
                // The wake-up that this thread took was meant for one that works.
                self.work_arrived.notify_one();
                return;
            }
            schedule.ring_alarms();
            let Some(ready) = schedule.ready.pop_front() else {
                self.sleep(&mut schedule);
                continue;
            };
            if !schedule.ready.is_empty() || schedule.unwatched_alarm().is_some() {
                self.work_arrived.notify_one();
            }
            match ready {
                Ready::Once(work) => MutexGuard::unlocked(&mut schedule, work),
                Ready::Executor(id) => {
                    if let Some(Executor { turn, state }) = schedule.executors.get_mut(&id) {
                        *state = State::Running { woken: false };
                        let turn = turn.clone();
                        let sleep = MutexGuard::unlocked(&mut schedule, move || turn());
                        schedule.end_turn(id, sleep);
                    }
                }
            }
        }
    }

    fn sleep(&self, schedule: &mut MutexGuard<Schedule>) {
        let Some(alarm) = schedule.unwatched_alarm() else { return self.work_arrived.wait(schedule) };
        schedule.watched = Some(alarm);
        self.work_arrived.wait_until(schedule, alarm);
        schedule.watched.take_if(|watched| *watched == alarm);
    }
}

impl Schedule {
    /// Returns whether the executor was asleep.
    fn wake(&mut self, id: ExecutorId) -> bool {
        match self.executors.get_mut(&id).map(|executor| &mut executor.state) {
            Some(State::Running { woken }) => *woken = true,
            Some(state @ State::Asleep { .. }) => {
                if let State::Asleep { until: Some(alarm) } = std::mem::replace(state, State::Queued) {
                    self.alarms.remove(&(alarm, id));
                }
                self.ready.push_back(Ready::Executor(id));
                return true;
            }
            Some(State::Queued) | None => {}
        }
        false
    }

    /// Queues the executor again, or lets it sleep for as long as its turn asked.
    fn end_turn(&mut self, id: ExecutorId, sleep: Option<Duration>) {
        let Some(Executor { state, .. }) = self.executors.get_mut(&id) else { return };
        if *state == (State::Running { woken: true }) || sleep == Some(Duration::ZERO) {
            *state = State::Queued;
            self.ready.push_back(Ready::Executor(id));
        } else {
            let until = sleep.and_then(|sleep| Instant::now().checked_add(sleep));
            *state = State::Asleep { until };
            if let Some(alarm) = until {
                self.alarms.insert((alarm, id));
            }
        }
    }

    fn ring_alarms(&mut self) {
        while let Some(&(alarm, id)) = self.alarms.first().filter(|(alarm, _)| *alarm <= Instant::now()) {
            self.alarms.remove(&(alarm, id));
            self.wake(id);
        }
    }

    fn unwatched_alarm(&self) -> Option<Instant> {
        self.alarms
            .first()
            .map(|(alarm, _)| *alarm)
            .filter(|alarm| self.watched.is_none_or(|watched| *alarm < watched))
    }
}
