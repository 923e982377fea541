//! Jobs that call an endpoint. A workload holds no credential, so the gateway connects to it and takes its requests.

use std::{collections::HashMap, sync::Arc};

use anser_base::{KeyId, Name, RunId};
use serde::{Deserialize, Serialize};

use crate::{Keeper, Provisioner, State, entity::status::Model as Row};

/// What a job may call, and on whose key.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Calls {
    pub key: KeyId,
    pub endpoint: Name,
    pub version: u32,
}

impl Provisioner {
    pub(crate) fn note_callers(&self, rows: &[Row]) {
        let running = rows.iter().filter(|row| row.state == State::Running);
        *self.callers.lock() = running.filter_map(|row| row.progress.run.zip(row.demand.calls.clone())).collect();
    }

    /// Those that were running at the reconciler's last pass.
    pub fn callers(self: &Arc<Self>) -> HashMap<RunId, (Calls, Keeper)> {
        let callers = self.callers.lock().clone().into_iter();
        callers.map(|(run, calls)| (run, (calls, Keeper::of(Arc::clone(self), run)))).collect()
    }
}
