use anser_base::schema::*;
use sea_orm::DbErr;
use sea_orm_migration::{SchemaManager, prelude::Table};

anser_base::migrator!("serving_migrations": m001_create_tables, m002_record_lineage, m003_add_programs, m004_add_indexes);

async fn m001_create_tables(manager: &SchemaManager<'_>) -> Result<(), DbErr> {
    let columns = [uuid("id"), uuid("tenant_id"), text("name"), integer("last_version"), time("created_at")];
    let models = table("models", &["id"], columns).references("tenant_id", "tenants");
    models.unique(&["tenant_id", "name"]).create(manager).await?;

    let columns = [
        uuid("id"),
        uuid("tenant_id"),
        uuid("model_id"),
        integer("number"),
        text("main_file"),
        json("files"),
        big_integer("size_bytes"),
        big_integer("quota_bytes"),
        json_null("signature"),
        json_null("findings"),
        time("created_at"),
    ];
    let versions = table("model_versions", &["id"], columns).references("model_id", "models");
    versions.unique(&["tenant_id", "model_id", "number"]).create(manager).await?;

    let columns = [
        uuid("id"),
        uuid("tenant_id"),
        text("name"),
        uuid("version_id"),
        uuid_null("candidate_version_id"),
        json_null("traffic"),
        uuid_null("previous_version_id"),
        json("options"),
        time("created_at"),
        time("deployed_at"),
    ];
    let endpoints = table("endpoints", &["id"], columns).references("version_id", "model_versions");
    let endpoints = endpoints.references("candidate_version_id", "model_versions").index(&["candidate_version_id"]);
    endpoints.unique(&["tenant_id", "name"]).index(&["version_id"]).create(manager).await?;

    let columns = [uuid("endpoint_id"), uuid("version_id"), text("hardware"), uuid("tenant_id"), json("tuning")];
    let tunings = table("tunings", &["endpoint_id", "version_id", "hardware"], columns).index(&["version_id"]);
    tunings.belongs_to("endpoint_id", "endpoints").belongs_to("version_id", "model_versions").create(manager).await
}

async fn m002_record_lineage(manager: &SchemaManager<'_>) -> Result<(), DbErr> {
    manager.alter_table(Table::alter().table("model_versions").add_column(json_null("lineage")).take()).await
}

async fn m003_add_programs(manager: &SchemaManager<'_>) -> Result<(), DbErr> {
    manager.alter_table(Table::alter().table("model_versions").add_column(json_null("program")).take()).await
}

async fn m004_add_indexes(manager: &SchemaManager<'_>) -> Result<(), DbErr> {
    let columns = [
        uuid("id"),
        uuid("tenant_id"),
        text_null("name"),
        json("definition"),
        json("options"),
        big_integer("count"),
        big_integer("size_bytes"),
        big_integer("memory_bytes"),
        time("created_at"),
    ];
    let indexes = table("indexes", &["id"], columns).references("tenant_id", "tenants");
    indexes.unique(&["tenant_id", "name"]).create(manager).await?;

    let columns = [
        uuid("index_id"),
        text("id"),
        uuid("tenant_id"),
        integer("size_bytes"),
        integer("memory_bytes"),
        text_null("metadata"),
        text_null("text"),
        blob("vector"),
    ];
    table("vectors", &["index_id", "id"], columns).references("index_id", "indexes").create(manager).await
}
