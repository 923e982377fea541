//! The packages that a program needs, as an environment that its tenant's other programs share.

use std::time::{Duration, Instant};

use anser_base::{Code, Name, Result};
use anser_provisioner::Packages;
use anser_tenants::Member;

use super::Program;
use crate::Serving;

const DEFAULT_GIB: u64 = 20;
/// A build has a time limit of its own, but may wait in the queue before that.
const PATIENCE: Duration = Duration::from_hours(3);
const POLL_INTERVAL: Duration = Duration::from_millis(250);

impl Program {
    fn packages(&self) -> Option<Packages<'_>> {
        let requirements = self.requirements.as_deref()?;
        let usual = self.engine.requirements().filter(|(list, _)| *list == requirements);
        let size_bytes = usual.map_or(DEFAULT_GIB, |(_, gib)| gib) << 30;
        Some(Packages { label: "serve", requirements, size_bytes, setup: &self.setup })
    }

    pub(super) fn environment(&self) -> Result<Option<Name>> {
        Ok(self.packages().map(|packages| packages.environment()).transpose()?.or(self.setup.environment.clone()))
    }
}

impl Serving {
    /// Returns once the program's environment has been built.
    pub(crate) async fn install(&self, by: &Member, program: &Program) -> Result<()> {
        let (Some(environment), began) = (program.environment()?, Instant::now()) else { return Ok(()) };
        if let Some(packages) = program.packages() {
            self.driver.install(by, &packages).await?;
        }
        while !self.driver.is_installed(by.tenant(), &environment).await.map_err(super::launch::as_failed_deploy)? {
            self.check_running().and_then(|()| self.tenants.check_standing(by))?;
            if began.elapsed() > PATIENCE {
                return Err(Code::DeployFailed.because(format!("the environment {environment} is still being built")));
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        Ok(())
    }
}
