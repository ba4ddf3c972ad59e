//! A machine's findings, and the offences that may yet turn out to be harmless.
//!
//! Kernels that split a sum among workgroups store whole tiles in a workspace, unwritten rows and all, and the next
//! kernel drops those rows. So garbage that is only *spilled* into VRAM is held. It becomes a finding if a kernel
//! uses it, if it is copied, or if no later kernel has read its buffer by the time that the findings are asked for.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use super::offence::{Offence, Site};
use super::work::Work;
use super::{Finding, Suppression};
use crate::report::Listener;

/// How many distinct findings are kept.
const MAX_FINDINGS: usize = 1000;

pub(super) struct Docket {
    findings: Vec<Finding>,
    /// What has become of each site, so that a repeat need not be looked up in line tables.
    sites: HashMap<Site, Status>,
    /// The first offence of each site that was held, with the count of them all.
    held: Vec<Offence>,
    /// For a buffer's address and a held offence, the dispatch that spilled it there. No later one has read the buffer.
    unread: BTreeMap<(u64, usize), Arc<Work>>,
    suppressions: Vec<Suppression>,
    listener: Listener<Finding>,
}

#[derive(Clone, Copy)]
enum Status {
    /// At this index of the findings.
    Listed(usize),
    /// At this index of the held offences.
    Held(usize),
    LeftOut,
}

impl Docket {
    pub(super) fn new(suppressions: Vec<Suppression>, listener: Listener<Finding>) -> Self {
        let (findings, sites, held, unread) = Default::default();
        Self { findings, sites, held, unread, suppressions, listener }
    }

    /// The findings so far, with the garbage that no kernel has read.
    pub(super) fn findings(&mut self) -> &[Finding] {
        let mut unread = Vec::from_iter(std::mem::take(&mut self.unread).into_keys().map(|(_, index)| index));
        unread.sort_unstable();
        unread.dedup();
        for index in unread {
            self.convict(&Offence { count: 0, ..self.held[index].clone() });
        }
        &self.findings
    }

    /// Adds a finding, or adds to the count of one that is there, and says where that is.
    pub(super) fn add(&mut self, finding: Finding) -> Option<usize> {
        if self.suppressions.iter().any(|suppression| suppression.covers(&finding)) {
            return None;
        }
        if let Some(index) = self.findings.iter().position(|old| old.is_repeated_by(&finding)) {
            self.findings[index].count += finding.count;
            return Some(index);
        }
        if self.findings.len() == MAX_FINDINGS {
            return None;
        }
        self.listener.iter().for_each(|listener| listener(&finding));
        self.findings.push(finding);
        Some(self.findings.len() - 1)
    }

    pub(super) fn convict(&mut self, offence: &Offence) {
        let site = offence.site();
        let earlier = match self.sites.get(&site) {
            Some(&Status::Listed(index)) => return self.findings[index].count += offence.count,
            Some(Status::LeftOut) => return,
            Some(&Status::Held(index)) => self.held[index].count,
            None => 0,
        };
        let index = self.add(Finding { count: earlier + offence.count, ..offence.finding() });
        self.sites.insert(site, index.map_or(Status::LeftOut, Status::Listed));
    }

    /// `by` has spilled an offence's garbage in the buffers that have these addresses. Says whether it is held,
    /// which it is not if its site has been judged.
    pub(super) fn hold(&mut self, offence: &Offence, buffers: &[u64], by: &Arc<Work>) -> bool {
        let status = self.sites.entry(offence.site()).or_insert_with(|| {
            self.held.push(Offence { count: 0, ..offence.clone() });
            Status::Held(self.held.len() - 1)
        });
        let Status::Held(index) = *status else {
            self.convict(offence);
            return false;
        };
        self.held[index].count += offence.count;
        self.unread.extend(buffers.iter().map(|&buffer| ((buffer, index), by.clone())));
        true
    }

    pub(super) fn has_unread(&self) -> bool {
        !self.unread.is_empty()
    }

    /// A kernel reads a buffer, and so answers for what it does with any garbage there.
    pub(super) fn note_read(&mut self, buffer: Range<u64>, reader: &Arc<Work>) {
        let entries = (buffer.start, 0)..(buffer.end, 0);
        self.unread.extract_if(entries, |_, spiller| !Arc::ptr_eq(spiller, reader)).for_each(drop);
    }
}
