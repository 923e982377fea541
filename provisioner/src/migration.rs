use anser_base::schema::*;
use sea_orm::DbErr;
use sea_orm_migration::{SchemaManager, prelude::Table};

anser_base::migrator!("provisioner_migrations": m001_create_tables, m002_put_volumes_on_hosts, m003_create_sweeps);

async fn m001_create_tables(manager: &SchemaManager<'_>) -> Result<(), DbErr> {
    let columns = [
        uuid("id"),
        uuid("tenant_id"),
        text("kind"),
        text("name"),
        json("spec"),
        json("demand"),
        json_null("stop"),
        text("state"),
        json("progress"),
        big_integer("billed_until"),
        big_integer("output_bytes"),
        big_integer("kept_bytes"),
        time("created_at"),
    ];
    let workloads = table("workloads", &["id"], columns).references("tenant_id", "tenants").index(&["state"]);
    // Each admission counts and sums over these.
    let workloads = workloads.index(&["tenant_id", "state"]).index(&["tenant_id", "kept_bytes"]);
    workloads.unique(&["tenant_id", "kind", "name"]).index(&["tenant_id", "kind", "id"]).create(manager).await?;

    let columns =
        [uuid("id"), uuid("tenant_id"), text("purpose"), text("name"), big_integer("size_bytes"), time("created_at")];
    table("volumes", &["id"], columns)
        .references("tenant_id", "tenants")
        .unique(&["tenant_id", "purpose", "name"])
        .create(manager)
        .await?;

    let columns = [
        uuid("id"),
        uuid("tenant_id"),
        text("name"),
        text_null("image"),
        text_null("image_secret"),
        uuid_null("volume_id"),
        boolean("is_shared"),
        time("created_at"),
    ];
    table("environments", &["id"], columns)
        .references("tenant_id", "tenants")
        .unique(&["tenant_id", "name"])
        .create(manager)
        .await?;

    let columns = [uuid("id"), uuid("tenant_id"), text("sha256"), big_integer("size_bytes"), time("used_at")];
    table("archives", &["id"], columns)
        .references("tenant_id", "tenants")
        .unique(&["tenant_id", "sha256"])
        .create(manager)
        .await?;

    let columns = [uuid("tenant_id"), text("name"), blob("sealed"), time("updated_at")];
    table("secrets", &["tenant_id", "name"], columns).references("tenant_id", "tenants").create(manager).await
}

async fn m002_put_volumes_on_hosts(manager: &SchemaManager<'_>) -> Result<(), DbErr> {
    // SQLite adds one column at a time.
    for column in [text("isolation").default("container").take(), text_null("machine")] {
        manager.alter_table(Table::alter().table("volumes").add_column(column).take()).await?;
    }
    Ok(())
}

async fn m003_create_sweeps(manager: &SchemaManager<'_>) -> Result<(), DbErr> {
    let columns = [
        uuid("id"),
        uuid("tenant_id"),
        text("name"),
        json("plan"),
        text("state"),
        json("summary"),
        uuid_null("archive_id"),
        time("created_at"),
    ];
    let sweeps = table("sweeps", &["id"], columns).references("tenant_id", "tenants");
    sweeps.unique(&["tenant_id", "name"]).index(&["state"]).create(manager).await?;

    let columns = [uuid("sweep_id"), integer("number"), uuid("tenant_id"), uuid("job_id"), json("record")];
    table("trials", &["sweep_id", "number"], columns).belongs_to("sweep_id", "sweeps").create(manager).await
}
