use std::time::Duration;

use sea_orm::ConnectionTrait;

use crate::{
    Code, GatewayId, Keyring, SCHEMA,
    secret::{MasterKey, Sealer},
    testing::Store,
};

crate::store_tests!(secrets_outlive_a_rotation_and_a_new_master_key, a_newer_database_is_refused);

async fn secrets_outlive_a_rotation_and_a_new_master_key(store: Store) {
    let Store { database, clock, .. } = &store;
    let (old, new, now) = (MasterKey::generate(), MasterKey::generate(), clock.now());
    let keyring = Keyring::open(database, old.clone(), now).await.unwrap();
    let (identity, sealed) = (keyring.identity("hosts"), Sealer::new(&keyring, "a").seal(b"x".into(), b"1").unwrap());

    let transaction = database.write().await.unwrap();
    assert_eq!(keyring.rotate(&transaction, now, now + Duration::from_hours(1)).await, Ok(1));
    assert_eq!(keyring.rotate(&transaction, now, now).await, Ok(2));
    keyring.entrust_to(&transaction, &new).await.unwrap();
    transaction.commit().await.unwrap();

    assert!(Keyring::open(database, old, now).await.is_err());
    let rotated = Keyring::open(database, new, now).await.unwrap();
    let retirements: Vec<_> = rotated.generations().iter().map(|it| it.retires_at).collect();
    assert_eq!((retirements, rotated.identity("hosts")), (vec![None, Some(now), Some(now)], identity));
    let resealed = Sealer::new(&rotated, "a").reseal(sealed, b"1").unwrap();
    assert_eq!(Sealer::new(&rotated, "a").try_open(resealed.clone(), b"1"), Some(b"x".into()));
    assert_eq!(Sealer::new(&keyring, "a").try_open(resealed, b"1"), None);
}

async fn a_newer_database_is_refused(store: Store) {
    let database = &store.database;
    assert_eq!(database.steps_behind(&[SCHEMA]).await, Ok(SCHEMA.steps.len()));
    database.upgrade(&[SCHEMA]).await.unwrap();
    assert_eq!(database.steps_behind(&[SCHEMA]).await, Ok(0));
    assert!(database.steps_behind(&[]).await.unwrap_err().message.contains("newer version"));
    database.write_directly().execute_unprepared("INSERT INTO base_migrations VALUES ('m999', 0)").await.unwrap();
    assert!(database.steps_behind(&[SCHEMA]).await.unwrap_err().message.contains("m999"));
}

#[tokio::test]
async fn a_replaced_leader_commits_nothing_and_is_not_replaced_during_a_change() {
    let Some(Store { database: old, .. }) = Store::postgres().await else { return };
    old.upgrade(&[SCHEMA]).await.unwrap();
    let mut new = old.clone();
    new.term = Default::default();
    new.follow();
    let vacant = old.lead().await.unwrap();
    assert_eq!(old.seize_lead(vacant, GatewayId::generate()).await, Ok(true));
    assert_eq!(new.seize_lead(vacant, GatewayId::generate()).await, Ok(false));
    assert_eq!(new.write_as_leader().await.unwrap_err().code, Code::Unavailable);

    let (change, held) = (old.write_as_leader().await.unwrap(), old.lead().await.unwrap());
    let mut seizure = std::pin::pin!(new.seize_lead(held, GatewayId::generate()));
    assert!(tokio::time::timeout(Duration::from_millis(300), &mut seizure).await.is_err());
    change.commit().await.unwrap();
    assert_eq!(seizure.await, Ok(true));
    assert_eq!(old.write_as_leader().await.unwrap_err().code, Code::Unavailable);

    old.resign().await.unwrap();
    assert!(new.holds(new.lead().await.unwrap()) && new.write_as_leader().await.is_ok());
}
