//! A tenant, as an experiment's file describes it.

use std::collections::{BTreeMap, HashMap};
use std::num::NonZeroU32;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};
use doorbell::Launch;
use doorbell::sched::{Job, MAX_WINDOW};
use serde::Deserialize;
use toml::Spanned;

use super::mistake::{Mistake, value};
use super::values::{Arrivals, Bytes, Dimensions, Direction, Mask, Time};
use crate::input;
use crate::run::Argument;

/// The most jobs in one run.
pub(super) const MAX_JOBS: usize = 1_000_000;
const MAX_CLIENTS: u32 = 1024;
const MAX_QUEUES: usize = 64;
const MAX_STEPS: usize = 4096;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Tenant {
    pub(super) name: Spanned<String>,

    // Its job is one kernel, or some steps. Or else it is a program.
    file: Option<Spanned<PathBuf>>,
    kernel: Option<Spanned<String>>,
    grid: Option<Dimensions>,
    block: Option<Dimensions>,
    lds: Option<Bytes>,
    args: Option<Vec<Spanned<String>>>,
    #[serde(default, rename = "step")]
    steps: Vec<Spanned<StepSettings>>,
    pub(super) command: Option<Spanned<Vec<String>>>,
    pub(super) env: Option<BTreeMap<String, String>>,

    pub(super) arrivals: Option<Arrivals>,
    period: Option<Time>,
    pub(super) clients: Option<Spanned<u32>>,
    pub(super) from: Option<Spanned<PathBuf>>,
    pub(super) matching: Option<String>,

    pub(super) deadline: Option<Time>,
    pub(super) priority: Option<Spanned<u8>>,
    pub(super) weight: Option<Spanned<NonZeroU32>>,
    pub(super) window: Option<Spanned<usize>>,
    pub(super) queues: Option<Spanned<usize>>,
    pub(super) queue_priority: Option<Spanned<u8>>,
    pub(super) mask: Option<Spanned<Mask>>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct StepSettings {
    name: Option<Spanned<String>>,
    after: Option<Vec<Spanned<String>>>,
    file: Option<Spanned<PathBuf>>,
    kernel: Option<Spanned<String>>,
    grid: Option<Dimensions>,
    block: Option<Dimensions>,
    lds: Option<Bytes>,
    args: Option<Vec<Spanned<String>>>,
    copy: Option<Spanned<Direction>>,
    bytes: Option<Bytes>,
}

/// One node of a job.
#[derive(Debug)]
pub(super) struct Step<'a> {
    pub(super) action: Action<'a>,
    /// The places of earlier steps.
    pub(super) after: Vec<usize>,
}

#[derive(Debug)]
pub(super) enum Action<'a> {
    Launch(KernelCall<'a>),
    Copy(&'a Spanned<Direction>, usize),
}

#[derive(Debug)]
pub(super) struct KernelCall<'a> {
    pub(super) file: &'a Spanned<PathBuf>,
    pub(super) kernel: &'a Spanned<String>,
    pub(super) launch: Launch,
    pub(super) args: &'a [Spanned<String>],
}

impl Tenant {
    pub(super) fn name(&self) -> &str {
        self.name.get_ref().trim()
    }

    /// The (mean) time between arrivals, or in a closed loop the pause before a client's next job.
    pub(super) fn period(&self) -> Duration {
        self.period.map_or(Duration::ZERO, |time| time.0)
    }

    pub(super) fn clients(&self) -> u32 {
        value(&self.clients).unwrap_or(1)
    }

    /// How many streams its jobs are spread over.
    pub(super) fn queues(&self) -> usize {
        value(&self.queues).unwrap_or(1)
    }

    pub(super) fn priority(&self) -> u8 {
        value(&self.priority).unwrap_or(0)
    }

    /// Gives one of its jobs its priority, weight and deadline.
    pub(super) fn describe(&self, job: Job) -> Job {
        let job = job.priority(self.priority()).weight(value(&self.weight).map_or(1, u32::from));
        self.deadline.map_or(job, |deadline| job.deadline(job.arrived + deadline.0))
    }

    /// All that decides how it runs with the GPU to itself.
    pub(super) fn workload(&self) -> String {
        let Self { command, env, arrivals, period, clients, from, matching, window, queues, .. } = self;
        format!(
            "{:?}",
            (self.steps(), command, env, arrivals, period, clients, from, matching, window, queues)
        )
    }

    /// Its job. A program has none.
    pub(super) fn steps(&self) -> Result<Vec<Step<'_>>, Mistake> {
        if self.steps.is_empty() && self.command.is_none() {
            let call = KernelCall::new(
                &self.name,
                self.file.as_ref(),
                &self.kernel,
                [self.grid, self.block],
                self.lds,
                &self.args,
            )?;
            return Ok(vec![Step { action: Action::Launch(call), after: Vec::new() }]);
        }
        let (mut steps, mut places) = (Vec::new(), HashMap::new());
        for (index, step) in self.steps.iter().enumerate() {
            let StepSettings { name, after, .. } = step.get_ref();
            let key = |name: &Spanned<String>| name.get_ref().trim().to_lowercase();
            let find = |name| {
                places
                    .get(&key(name))
                    .copied()
                    .ok_or_else(|| Mistake::about(name, format!("no earlier step is named \"{name}\"")))
            };
            let after = match after {
                Some(names) => names.iter().map(find).collect::<Result<_, _>>()?,
                None => Vec::from_iter(index.checked_sub(1)),
            };
            steps.push(Step { action: self.action(step)?, after });
            if let Some(name) = name.as_ref().filter(|name| places.insert(key(name), index).is_some()) {
                return Err(Mistake::about(name, "two steps have this name"));
            }
        }
        Ok(steps)
    }

    pub(super) fn kernel_calls(&self) -> Result<Vec<KernelCall<'_>>, Mistake> {
        let actions = self.steps()?.into_iter().map(|step| step.action);
        Ok(actions
            .filter_map(|action| if let Action::Launch(call) = action { Some(call) } else { None })
            .collect())
    }

    fn action<'a>(&'a self, place: &'a Spanned<StepSettings>) -> Result<Action<'a>, Mistake> {
        let StepSettings { file, kernel, grid, block, lds, args, copy, bytes, .. } = place.get_ref();
        let is_launch = file.is_some()
            || kernel.is_some()
            || grid.or(*block).is_some()
            || lds.is_some()
            || args.is_some();
        match (copy, bytes) {
            (None, None) => {
                let file = file.as_ref().or(self.file.as_ref());
                KernelCall::new(place, file, kernel, [*grid, *block], *lds, args).map(Action::Launch)
            }
            (Some(direction), Some(Bytes(bytes @ 1..))) if !is_launch => {
                Ok(Action::Copy(direction, *bytes as usize))
            }
            _ => Err(Mistake::about(place, "a step is either a `kernel`, or a `copy` of some `bytes`")),
        }
    }

    /// Checks what the types alone do not. Jobs arrive for `duration`.
    pub(super) fn check(place: &Spanned<Self>, duration: Duration) -> Result<(), Mistake> {
        let tenant = place.get_ref();
        let require =
            |holds: bool, message: &str| holds.then_some(()).ok_or_else(|| Mistake::about(place, message));
        check_window(&tenant.window)?;
        let has_kernel = tenant.kernel.is_some()
            || tenant.grid.or(tenant.block).is_some()
            || tenant.lds.is_some()
            || tenant.args.is_some();
        let is_replayed = tenant.arrivals == Some(Arrivals::Replay);
        require(is_replayed == tenant.from.is_some(), "`arrivals = \"replay\"` and `from` need each other")?;
        require(is_replayed || tenant.matching.is_none(), "`matching` is for `arrivals = \"replay\"`")?;
        if let Some(command) = &tenant.command {
            let has_job = has_kernel || tenant.file.is_some() || !tenant.steps.is_empty();
            let has_arrivals =
                tenant.arrivals.is_some() || tenant.period.is_some() || tenant.queues.is_some();
            require(
                !has_job && !has_arrivals,
                "a `command` makes its own jobs, so it takes no kernel, steps, arrivals or queues",
            )?;
            return require(!command.get_ref().is_empty(), "a `command` lists a program and its arguments");
        }
        require(tenant.env.is_none(), "`env` is for a `command`")?;
        require(!has_kernel || tenant.steps.is_empty(), "a tenant with steps names its kernels in those")?;
        require(tenant.steps.len() <= MAX_STEPS, &format!("a job has at most {MAX_STEPS} steps"))?;
        if let Some(queues) =
            tenant.queues.as_ref().filter(|count| !(1..=MAX_QUEUES).contains(count.get_ref()))
        {
            return Err(Mistake::about(queues, format!("a tenant has 1 to {MAX_QUEUES} queues")));
        }
        tenant.steps()?;
        match (tenant.arrivals, &tenant.clients) {
            (None, _) => require(false, "missing field `arrivals`"),
            (Some(Arrivals::Closed), Some(clients)) if !(1..=MAX_CLIENTS).contains(clients.get_ref()) => {
                Err(Mistake::about(clients, format!("a loop has 1 to {MAX_CLIENTS} clients")))
            }
            (Some(Arrivals::Closed), _) => Ok(()),
            (Some(Arrivals::Replay), _) => {
                require(tenant.period.is_none(), "replayed arrivals have no `period`")
            }
            _ => {
                require(!tenant.period().is_zero(), "periodic and Poisson arrivals need a `period` above 0")?;
                let jobs = duration.div_duration_f64(tenant.period());
                require(jobs <= MAX_JOBS as f64, &format!("its period gives over {MAX_JOBS} jobs in a run"))
            }
        }
    }
}

pub(super) fn check_window(window: &Option<Spanned<usize>>) -> Result<(), Mistake> {
    let wrong = window.as_ref().filter(|size| !(1..=MAX_WINDOW).contains(size.get_ref()));
    wrong.map_or(Ok(()), |window| Err(Mistake::about(window, format!("a window has 1 to {MAX_WINDOW} jobs"))))
}

impl<'a> KernelCall<'a> {
    fn new<T>(
        place: &Spanned<T>,
        file: Option<&'a Spanned<PathBuf>>,
        kernel: &'a Option<Spanned<String>>,
        [grid, block]: [Option<Dimensions>; 2],
        lds: Option<Bytes>,
        args: &'a Option<Vec<Spanned<String>>>,
    ) -> Result<Self, Mistake> {
        let missing = |field| Mistake::about(place, format!("missing field `{field}`"));
        let (file, kernel) =
            (file.ok_or_else(|| missing("file"))?, kernel.as_ref().ok_or_else(|| missing("kernel"))?);
        let launch =
            Launch::new(grid.ok_or_else(|| missing("grid"))?.0, block.ok_or_else(|| missing("block"))?.0);
        Ok(Self {
            file,
            kernel,
            launch: launch.lds(lds.unwrap_or_default().0),
            args: args.as_deref().unwrap_or_default(),
        })
    }

    /// Its arguments, with their files named relative to `folder`.
    pub(super) fn arguments(&self, folder: &Path) -> Result<Vec<Argument>, Mistake> {
        let parse = |text: &str| match Argument::parse(text)? {
            Argument::In(path) => Ok(Argument::In(folder.join(path))),
            saved if saved.output().is_some() => {
                bail!("an experiment saves no buffer; use zeros:BYTES or in:PATH")
            }
            argument => Ok(argument),
        };
        self.args
            .iter()
            .map(|text| parse(text.get_ref()).map_err(|error| Mistake::about(text, error)))
            .collect()
    }

    /// Reads its kernel's file, which is named relative to `folder`.
    pub(super) fn code(&self, folder: &Path) -> Result<Box<dyn Deref<Target = [u8]>>, Mistake> {
        input::read(&folder.join(self.file.get_ref())).map_err(|error| Mistake::about(self.file, error))
    }
}
