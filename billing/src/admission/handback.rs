//! A gateway that runs dry asks the others for what they have leased and not spent. Otherwise a tenant would be
//! refused while an idle gateway sat on its last credit.

use std::time::Duration;

use anser_base::{Result, TenantId};
use tokio::sync::broadcast;

use super::{Purse, column};
use crate::{Billing, book::Access};

pub const MAX_SHORTAGES: usize = 1024;
/// Time enough for a message and a transaction.
const HANDBACK_TIME: Duration = Duration::from_millis(250);

impl Billing {
    /// The tenants for which the other gateways should call [`Self::hand_back`].
    pub fn shortages(&self) -> broadcast::Receiver<TenantId> {
        self.shortages.subscribe()
    }

    pub(super) async fn ask_for_handback(&self, tenant: TenantId) {
        if self.shortages.send(tenant).is_ok() {
            tokio::time::sleep(HANDBACK_TIME).await;
        }
    }

    /// Memory lets go first, so if the database fails, this gateway only holds more than it will use.
    pub async fn hand_back(&self, tenant: TenantId) -> Result<()> {
        let (wallet, _in_step) = (self.wallet(tenant)?, self.unsettled.lock().await);
        let still_held: Vec<_> = {
            let Purse { lease, key_leases, .. } = &mut *wallet.purse.lock();
            let leases = key_leases.iter_mut().map(|(&key, lease)| (Some(key), lease)).chain([(None, lease)]);
            leases.filter_map(|(holder, lease)| Some((column(holder), lease.hand_back()?))).collect()
        };
        if still_held.is_empty() {
            return Ok(());
        }
        let transaction = self.database.write().await?;
        let mut book = self.load_book(&transaction, tenant, Access::Change).await?;
        for row in book.rows.leases.iter_mut().filter(|row| row.gateway_id == self.gateway) {
            row.amount = still_held.iter().find(|&&(key, _)| key == row.key_id).map_or(row.amount, |&(_, held)| held);
        }
        self.save_books(&transaction, std::slice::from_mut(&mut book)).await?;
        Ok(transaction.commit().await?)
    }
}
