use anser_base::schema::*;
use sea_orm::{ConnectionTrait, DbErr};
use sea_orm_migration::SchemaManager;

anser_base::migrator!("tenants_migrations": m001_create_tables);

async fn m001_create_tables(manager: &SchemaManager<'_>) -> Result<(), DbErr> {
    table("access_revision", &["id"], [integer("id"), big_integer("revision")]).create(manager).await?;
    manager.get_connection().execute_unprepared("INSERT INTO access_revision VALUES (1, 0)").await?;

    let columns = [
        uuid("id"),
        text("name"),
        boolean("suspended"),
        boolean("in_arrears"),
        json("limits"),
        time("created_at"),
        big_integer("revision"),
    ];
    table("tenants", &["id"], columns).unique(&["name"]).index(&["revision"]).create(manager).await?;

    let columns = [
        uuid("id"),
        uuid("tenant_id"),
        text("name"),
        blob("hash"),
        text("hint"),
        text("role"),
        json_null("scopes"),
        time("created_at"),
        time_null("expires_at"),
        time_null("revoked_at"),
        big_integer("revision"),
    ];
    let keys = table("api_keys", &["id"], columns).references("tenant_id", "tenants");
    keys.index(&["tenant_id", "name"]).index(&["revision"]).create(manager).await?;

    let columns =
        [uuid("id"), blob("hash"), text("hint"), time("created_at"), time_null("expires_at"), big_integer("revision")];
    table("operator_keys", &["id"], columns).create(manager).await?;

    let columns = [
        uuid("id"),
        uuid_null("tenant_id"),
        time("time"),
        text("actor"),
        text("action"),
        text("subject"),
        text("detail"),
    ];
    table("audit_events", &["id"], columns).index(&["tenant_id", "id"]).create(manager).await?;

    let columns = [text("id"), blob("fingerprint"), integer("status"), blob("sealed_body"), time("created_at")];
    table("idempotent_replies", &["id"], columns).index(&["created_at"]).create(manager).await
}
