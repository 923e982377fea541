use sea_orm::{ConnectionTrait, DbErr};
use sea_orm_migration::SchemaManager;

use crate::schema::*;

crate::migrator!("base_migrations": m001_create_tables);

async fn m001_create_tables(manager: &SchemaManager<'_>) -> Result<(), DbErr> {
    let columns = [integer("generation"), blob("sealed"), time("created_at"), time_null("retires_at")];
    table("keyring", &["generation"], columns).create(manager).await?;

    let columns =
        [uuid("id"), text("name"), text_null("address"), text("version"), time("started_at"), time("seen_at")];
    table("gateways", &["id"], columns).create(manager).await?;

    table("leader", &["term"], [big_integer("term"), uuid_null("gateway_id")]).create(manager).await?;
    manager.get_connection().execute_unprepared("INSERT INTO leader VALUES (1, NULL)").await.map(drop)
}
