use anser_base::schema::*;
use sea_orm::DbErr;
use sea_orm_migration::SchemaManager;

anser_base::migrator!("libvirt_migrations": m001_create_tables);

async fn m001_create_tables(manager: &SchemaManager<'_>) -> Result<(), DbErr> {
    let columns = [
        uuid("id"),
        text("name"),
        text("intent"),
        text_null("address"),
        text_null("certificate"),
        json("inventory"),
        time("created_at"),
    ];
    table("hosts", &["id"], columns).unique(&["name"]).create(manager).await?;

    let columns = [
        text("name"),
        text("sha256"),
        big_integer("file_bytes"),
        big_integer("disk_bytes"),
        boolean("needs_bios"),
        text("login"),
        time("created_at"),
    ];
    table("vm_images", &["name"], columns).create(manager).await
}
