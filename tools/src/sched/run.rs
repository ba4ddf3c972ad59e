//! One run: loading its tenants, serving them, and collecting what happened.

use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use anyhow::{Error, Result};
use doorbell::kfd::MAX_PRIORITY;
use doorbell::{Recording, Restraint, Trace};
use doorbell_sim::Costs;

use super::calendar::Calendar;
use super::experiment::Experiment;
use super::mistake::{Mistake, value};
use super::results::{Outcome, Run, TenantRecord};
use super::serve::{Part, Player, Stage};
use super::tenant::Tenant;
use super::windows::Window;
use super::workload::{Workload, take_work};
use crate::program::NO_WORK;
use crate::session::{Session, Target};
use crate::terminal::{notice, printable};

/// What the repetitions of a run have in common.
#[derive(Clone, Copy)]
pub(super) struct Setting<'a> {
    pub(super) experiment: &'a Experiment,
    pub(super) windows: &'a [Window],
    pub(super) costs: Costs,
    /// What the experiment's paths are relative to.
    pub(super) folder: &'a Path,
    pub(super) target: Target<'a>,
    /// The one tenant that is to run, with the whole GPU and no policy.
    pub(super) alone: Option<usize>,
}

/// `progress` hears what part of the run is over.
pub(super) fn run(setting: Setting<'_>, seed: u64, progress: &dyn Fn(f64)) -> Result<Run> {
    let Setting { experiment, target, .. } = setting;
    let mut records = Vec::from_iter(experiment.tenants().map(TenantRecord::new));
    loop {
        // A machine of its own makes each run independent of those before it, and of any tenant that has faulted.
        let session = experiment.open(target, setting.costs)?;
        let trace = experiment.times(target).label().map_or_else(Trace::new, Trace::labelled).with_copies();
        let has_part = |index: usize| {
            setting.alone.is_none_or(|alone| alone == index) && !records[index].outcome.is_failure()
        };
        let cast = Vec::from_iter((0..records.len()).filter(|&index| has_part(index)));
        let (index, error) = match load(setting, &cast, &session, &trace)? {
            Ok(players) => return perform(setting, seed, &players, records, &session, &trace, progress),
            Err(failure) => failure,
        };
        let error = Error::from(error);
        if cast.len() == 1 && setting.alone.is_none() {
            return Err(error.context(format!("the first job of tenant \"{}\" failed", records[index].name)));
        }
        records[index].outcome = Outcome::of_error(error);
    }
}

/// The inner error is of a tenant whose first job failed.
fn load<'a>(
    setting: Setting<'a>,
    cast: &[usize],
    session: &Session,
    trace: &Trace,
) -> Result<Result<Vec<Player<'a>>, (usize, doorbell::Error)>> {
    let (experiment, mut players) = (setting.experiment, Vec::new());
    for &index in cast {
        let tenant = experiment.tenants[index].get_ref();
        let own =
            if setting.alone.is_some() { Restraint::default() } else { queue_settings(tenant, session)? };
        if tenant.command.is_some() {
            players.push(Player { index, tenant, name: tenant.name().into(), part: Part::Program(own) });
            continue;
        }
        for queue in 1..=tenant.queues() {
            let track =
                if tenant.queues() > 1 { format!("{} {queue}", tenant.name()) } else { tenant.name().into() };
            let mut workload = Workload::load(tenant, &track, setting.folder, &session.device, trace)?;
            own.priority.map(|priority| workload.stream.set_priority(priority)).transpose()?;
            own.mask.as_ref().map(|mask| workload.stream.set_cu_mask(mask)).transpose()?;
            if let Err(error) = workload.rehearse(trace, experiment.duration() + experiment.drain()) {
                return Ok(Err((index, error)));
            }
            players.push(Player { index, tenant, name: track, part: Part::Kernels(Box::new(workload)) });
        }
    }
    Ok(Ok(players))
}

/// A tenant's own priority and mask, once the GPU has agreed to them.
fn queue_settings(tenant: &Tenant, session: &Session) -> Result<Restraint> {
    let mut settings = Restraint::default();
    settings.priority = value(&tenant.queue_priority);
    if let Some(priority) =
        tenant.queue_priority.as_ref().filter(|priority| *priority.get_ref() > MAX_PRIORITY)
    {
        return Err(
            Mistake::about(priority, format!("a queue's priority is from 0 to {MAX_PRIORITY}")).into()
        );
    }
    if let Some(mask) = &tenant.mask {
        let bits =
            mask.get_ref().on(&session.device.cu_map()?).map_err(|error| Mistake::about(mask, error))?;
        bits.check(session.device.vm())
            .map_err(|error| Mistake::about(mask, doorbell::kfd::Error::from(error)))?;
        settings.mask = Some(bits);
    }
    Ok(settings)
}

fn perform(
    setting: Setting<'_>,
    seed: u64,
    players: &[Player<'_>],
    mut records: Vec<TenantRecord>,
    session: &Session,
    trace: &Trace,
    progress: &dyn Fn(f64),
) -> Result<Run> {
    let Setting { experiment, folder, target, .. } = setting;
    let (calendar, mut restraints) = (Calendar::new(experiment, folder, seed)?, Vec::new());
    let mut stage = Stage::new(experiment, players, &mut records, calendar, &session.device)?;
    match setting.alone {
        Some(_) => stage.seat_alone()?,
        None => stage.seat(setting.windows, || experiment.scheduler())?,
    }
    stage.watch(&mut restraints);
    let served = stage.start(folder, target).and_then(|()| stage.serve(progress));
    let spans = take_work(trace);
    stage.note_times_on_gpu(spans.as_deref().unwrap_or_default());
    // What outlasted the drain is not waited for.
    let (span, processes) = stage.finish();
    players.iter().filter_map(Player::workload).for_each(|workload| workload.stream.abort());
    let (spans, start) = served.and_then(|()| Ok((spans?, span.start)))?;

    let mut recording = trace.recording(spans);
    for (index, process) in processes {
        let record = &mut records[index];
        let spans = recording.read_journals(process.journals.path(), Some(&record.name))?;
        let last_end = spans.map(|span| span.is_finished.then_some(span.ended)).max();
        judge_program(record, last_end, start + experiment.duration());
        mark_bursts(&mut recording, record, &span);
    }
    for (seat, player) in players.iter().enumerate() {
        let changes = restraints
            .iter()
            .filter(|(changed, ..)| *changed == seat)
            .map(|(_, restraint, time)| (restraint, *time));
        let pauses = mark_restraints(&mut recording, &player.name, changes, span.end);
        if player.tenant.queues() == 1 {
            records[player.index].pauses =
                pauses.iter().map(|pause| pause.start - start..pause.end - start).collect();
        }
    }
    let least = if experiment.has_programs() { Duration::ZERO } else { experiment.duration() };
    let elapsed = (span.end - start).clamp(least, experiment.duration() + experiment.drain());
    Ok(Run { device: printable(&session.to_string()), elapsed, tenants: records, recording })
}

/// `last_end` is `None` if the program has no span, and otherwise has the end of the last that finished.
fn judge_program(record: &mut TenantRecord, last_end: Option<Option<Duration>>, drain_began: Duration) {
    match (&record.outcome, last_end) {
        (Outcome::Finished | Outcome::Stopped, None) => {
            notice(format_args!("tenant \"{}\" {NO_WORK}", record.name))
        }
        // It was never without work, but its work went on.
        (Outcome::Hung, Some(Some(end))) if end > drain_began => record.outcome = Outcome::Stopped,
        _ => {}
    }
}

fn mark_bursts(recording: &mut Recording, program: &TenantRecord, run: &Range<Duration>) {
    for job in &program.jobs {
        let end = job.finish.as_ref().map_or(run.end, |finish| run.start + finish.seen);
        recording.mark(&format!("{} jobs", program.name), "has work", run.start + job.arrived..end);
    }
}

/// Each restraint lasts until the next, or the `end`. Returns the times of those that stop work.
fn mark_restraints<'a>(
    recording: &mut Recording,
    tenant: &str,
    changes: impl Iterator<Item = (&'a Restraint, Duration)>,
    end: Duration,
) -> Vec<Range<Duration>> {
    let (mut changes, mut pauses) = (changes.peekable(), Vec::new());
    while let Some((restraint, start)) = changes.next() {
        let name = match restraint {
            Restraint { is_paused: true, .. } => "paused".into(),
            Restraint { is_held: true, .. } => "held".into(),
            Restraint { mask: Some(mask), .. } => format!("{} compute units", mask.bits().count()),
            _ => continue,
        };
        let time = start..changes.peek().map_or(end, |(_, time)| *time);
        pauses.extend((restraint.is_paused || restraint.is_held).then(|| time.clone()));
        recording.mark(&format!("{tenant} restraint"), &name, time);
    }
    pauses
}
