//! Which tenants compete for room on the hardware.

use doorbell::CuMask;
use doorbell::sched::MAX_WINDOW;

use super::experiment::Experiment;
use super::mistake::value;
use super::tenant::Tenant;
use super::values::Policy;

/// Tenants, by their places in the file, and how many jobs they may have on the hardware between them.
pub(super) struct Window {
    pub(super) tenants: Vec<usize>,
    pub(super) size: usize,
}

/// A `window` is for all tenants. Without one, each queue has room for one job or its tenant's `window`, and a `policy` pools
/// the room of those that share compute units, since it could choose nothing otherwise.
///
/// `masks` has one for each tenant, or `None` for one that may use every unit.
pub(super) fn windows(experiment: &Experiment, masks: &[Option<CuMask>]) -> Vec<Window> {
    if let Some(size) = experiment.window() {
        return vec![Window { tenants: (0..masks.len()).collect(), size }];
    }
    let compete = |a: usize, b: usize| match (&masks[a], &masks[b]) {
        _ if experiment.policy().is_none() => false,
        (Some(a), Some(b)) => a.bits().any(|unit| b.contains(unit)),
        _ => true,
    };
    let mut pools: Vec<Vec<usize>> = Vec::new();
    for tenant in 0..masks.len() {
        let rivals = pools.extract_if(.., |pool| pool.iter().any(|&other| compete(tenant, other)));
        let pool = rivals.flatten().chain([tenant]).collect();
        pools.push(pool);
    }
    let room = |&tenant: &usize| room_of(experiment.tenants[tenant].get_ref());
    let window = |tenants: Vec<usize>| Window {
        size: tenants.iter().map(room).sum::<usize>().min(MAX_WINDOW),
        tenants,
    };
    pools.into_iter().map(window).collect()
}

/// What a tenant brings to a pool.
pub(super) fn room_of(tenant: &Tenant) -> usize {
    (value(&tenant.window).unwrap_or(1) * tenant.queues()).min(MAX_WINDOW)
}

/// The most that each queue of a tenant may have of the window that it shares. Tenants with units of their own do not pool their room.
pub(super) fn own_window(experiment: &Experiment, tenant: &Tenant) -> Option<usize> {
    let keeps_its_room = experiment.policy() == Some(Policy::Load) && experiment.window().is_none();
    value(&tenant.window).or(keeps_its_room.then_some(1))
}
