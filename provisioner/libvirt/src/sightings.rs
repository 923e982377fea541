//! How each run stands, from what its host and its keeper have said.

use std::{
    collections::{HashMap, HashSet},
    net::IpAddr,
    time::Duration,
};

use anser_base::{HostId, RunId, Time};
use anser_host_protocol::{Sighting, State};
use anser_provisioner::{Cause, Finish, Phase};
use tokio_util::task::AbortOnDropHandle;

#[derive(Default)]
pub struct Sightings(HashMap<RunId, Known>);

struct Known {
    host: HostId,
    /// With when it arrived. Absent from the request for it until its host first reports it.
    sighting: Option<(Sighting, Time)>,
    /// For a runner, its keeper's word. Otherwise, what it waits for until it runs.
    word: Phase,
    follower: Option<AbortOnDropHandle<()>>,
}

impl Known {
    fn phase(&self) -> Phase {
        let Some((sighting, at)) = &self.sighting else { return self.word.clone() };
        let ago = |millis| *at - Duration::from_millis(u64::min(millis, 1 << 40));
        let ran = sighting.ages_millis.map(|(start, seen)| (ago(start), ago(seen)));
        let ended =
            |cause, exit_code, detail: &str| Phase::Ended(Finish { ran, cause, exit_code, detail: detail.into() });
        match (sighting.state, ran) {
            (State::Starting, _) => Phase::Waiting("starting".into()),
            _ if matches!(self.word, Phase::Ended(_)) => self.word.clone(),
            (State::Unknown, _) => Phase::Unknown,
            (State::Running, _) if sighting.has_keeper => self.word.clone(),
            (_, None) => Phase::Unknown,
            _ if sighting.has_keeper => Phase::Ended(Finish::unstarted(Cause::Lost, "")),
            (State::Running, Some((since, _))) => Phase::Running { since },
            (State::PoweredOff, _) => ended(Cause::Exited, Some(0), "it has powered itself off"),
            (State::Lost, _) => ended(Cause::Lost, None, ""),
        }
    }
}

impl Sightings {
    pub fn phases(&self) -> HashMap<RunId, Phase> {
        self.0.iter().map(|(&run, known)| (run, known.phase())).collect()
    }

    /// For one that has been asked for. If its keeper has spoken, that stands.
    pub fn expect(&mut self, run: RunId, host: HostId, wait: &str) {
        let known = self.0.entry(run).or_insert(Known { host, sighting: None, word: Phase::Unknown, follower: None });
        if known.sighting.is_none() {
            known.word = Phase::Waiting(wait.into());
        }
    }

    /// Takes a host's whole list, and returns whether that is news. `follow` is called for each new runner.
    pub fn replace(
        &mut self,
        host: HostId,
        sightings: Vec<Sighting>,
        now: Time,
        follow: impl Fn(RunId) -> AbortOnDropHandle<()>,
    ) -> bool {
        let (count, there): (_, HashSet<_>) = (self.0.len(), sightings.iter().map(|it| RunId(it.id)).collect());
        self.0.retain(|run, known| known.host != host || known.sighting.is_none() || there.contains(run));
        let mut is_news = self.0.len() != count;
        for sighting in sightings {
            let run = RunId(sighting.id);
            let known =
                self.0.entry(run).or_insert(Known { host, sighting: None, word: Phase::Unknown, follower: None });
            // No host has a say about another's guests.
            if known.host != host {
                continue;
            }
            if sighting.has_keeper && sighting.state == State::Running {
                known.follower.get_or_insert_with(|| follow(run));
            }
            is_news |= known.sighting.as_ref().is_none_or(|(before, _)| before.state != sighting.state);
            known.sighting = Some((sighting, now));
        }
        is_news
    }

    /// A keeper may be its tenant's, so it can neither take back its end nor stop the bill by being unknown.
    pub fn hear_keeper(&mut self, run: RunId, word: Phase) {
        if let Some(known) =
            self.0.get_mut(&run).filter(|it| !matches!(it.word, Phase::Ended(_)) && word != Phase::Unknown)
        {
            known.word = word;
        }
    }

    pub fn forget(&mut self, run: RunId) {
        self.0.remove(&run);
    }

    pub fn keep_those_on(&mut self, is_there: impl Fn(HostId) -> bool) {
        self.0.retain(|_, known| is_there(known.host));
    }

    fn sighting(&self, run: RunId) -> Option<&Sighting> {
        self.0.get(&run)?.sighting.as_ref().map(|(sighting, _)| sighting)
    }

    pub fn host_of(&self, run: RunId) -> Option<HostId> {
        self.0.get(&run).map(|known| known.host)
    }

    pub fn state(&self, run: RunId) -> Option<State> {
        self.sighting(run).map(|sighting| sighting.state)
    }

    pub fn has_keeper(&self, run: RunId) -> bool {
        self.sighting(run).is_none_or(|sighting| sighting.has_keeper)
    }

    pub fn address(&self, run: RunId) -> Option<IpAddr> {
        self.sighting(run).map(|sighting| sighting.address.into())
    }

    pub fn count_on(&self, host: HostId) -> usize {
        self.0.values().filter(|known| known.host == host).count()
    }
}
