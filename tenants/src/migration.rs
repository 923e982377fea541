use anser_base::schema::*;
use sea_orm::{ConnectionTrait, DbErr};
use sea_orm_migration::{SchemaManager, prelude::Table};

anser_base::migrator!("tenants_migrations": m001_create_tables, m002_create_users, m003_delete_tenants);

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

async fn m002_create_users(manager: &SchemaManager<'_>) -> Result<(), DbErr> {
    let columns = [
        uuid("id"),
        text("email"),
        text("name"),
        text_null("password_hash"),
        text_null("subject"),
        boolean("is_operator"),
        integer("tenants_made"),
        blob_null("link_hash"),
        time_null("link_expires_at"),
        time("created_at"),
        time_null("deleted_at"),
        big_integer("revision"),
    ];
    let users = table("users", &["id"], columns).index(&["email"]).unique(&["subject"]).index(&["link_hash"]);
    users.index(&["revision"]).create(manager).await?;

    let columns = [
        uuid("id"),
        uuid("tenant_id"),
        uuid("user_id"),
        text("role"),
        time("joined_at"),
        boolean("has_left"),
        big_integer("revision"),
    ];
    let members =
        table("memberships", &["id"], columns).references("tenant_id", "tenants").references("user_id", "users");
    members.unique(&["tenant_id", "user_id"]).index(&["user_id"]).index(&["revision"]).create(manager).await?;

    let columns = [
        uuid("id"),
        uuid("user_id"),
        blob("hash"),
        text("kind"),
        text("device"),
        text("address"),
        time("created_at"),
        time("expires_at"),
        boolean("is_revoked"),
        big_integer("revision"),
    ];
    let sign_ins = table("sign_ins", &["id"], columns).references("user_id", "users").unique(&["hash"]);
    sign_ins.index(&["user_id", "is_revoked"]).index(&["revision"]).create(manager).await?;

    let columns = [
        uuid("id"),
        uuid_null("tenant_id"),
        text_null("role"),
        text("email"),
        blob("hash"),
        text("invited_by"),
        uuid_null("inviter"),
        time("created_at"),
        time("expires_at"),
    ];
    table("invitations", &["id"], columns).unique(&["hash"]).index(&["tenant_id", "email"]).create(manager).await
}

async fn m003_delete_tenants(manager: &SchemaManager<'_>) -> Result<(), DbErr> {
    // SQLite adds one column at a time.
    for column in [time_null("deleted_at"), boolean("is_emptied").default(false).take()] {
        manager.alter_table(Table::alter().table("tenants").add_column(column).take()).await?;
    }
    Ok(())
}
