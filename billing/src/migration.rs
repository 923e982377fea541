use anser_base::schema::*;
use sea_orm::{ConnectionTrait, DbBackend, DbErr};
use sea_orm_migration::SchemaManager;

anser_base::migrator!("billing_migrations": m001_create_tables);

async fn m001_create_tables(manager: &SchemaManager<'_>) -> Result<(), DbErr> {
    create_accounts(manager).await?;
    create_usage(manager).await?;
    create_money(manager).await?;
    make_append_only(manager, ["ledger", "invoices", "terms"]).await
}

async fn create_accounts(manager: &SchemaManager<'_>) -> Result<(), DbErr> {
    table("currency", &["code"], [text("code")]).create(manager).await?;

    let columns = [
        text("name"),
        integer("version"),
        boolean("is_current"),
        boolean("is_private"),
        json("tariff"),
        json("limits"),
        time("created_at"),
    ];
    table("plans", &["name", "version"], columns).create(manager).await?;

    let columns = [
        uuid("tenant_id"),
        text("plan"),
        text("posted"),
        text("accrued"),
        big_integer("posted_at"),
        text("uninvoiced"),
        integer("open_month"),
        big_integer("stored_mib"),
        big_integer("stored_until"),
        json("stored_bytes"),
        json("promotions"),
        json("debts"),
        json("profile"),
        json("caps"),
        json("alerts"),
        json("payer"),
    ];
    table("accounts", &["tenant_id"], columns).references("tenant_id", "tenants").create(manager).await?;

    let columns = [
        uuid("tenant_id"),
        integer("number"),
        big_integer("starts_at"),
        text("plan"),
        integer("version"),
        json("tariff"),
    ];
    table("terms", &["tenant_id", "number"], columns).create(manager).await?;

    let columns = [uuid("tenant_id"), uuid("key_id"), uuid("gateway_id"), text("amount"), time("expires_at")];
    table("credit_leases", &["tenant_id", "key_id", "gateway_id"], columns).create(manager).await?;

    table("key_caps", &["tenant_id", "key_id"], [uuid("tenant_id"), uuid("key_id"), text("amount")])
        .create(manager)
        .await
}

async fn create_usage(manager: &SchemaManager<'_>) -> Result<(), DbErr> {
    for (name, time) in [("usage_buckets", "minute"), ("usage_days", "day")] {
        let columns = [
            uuid("tenant_id"),
            big_integer(time),
            text("product"),
            uuid("source_id"),
            uuid("key_id"),
            integer("term"),
            integer("billed_in"),
            big_integer("steps"),
        ];
        table(name, &["tenant_id", time, "product", "source_id", "key_id", "term", "billed_in"], columns)
            .create(manager)
            .await?;
    }

    let columns = [uuid("tenant_id"), big_integer("minute"), integer("term"), big_integer("requests")];
    table("usage_samples", &["tenant_id", "minute", "term"], columns).create(manager).await?;

    let columns = [uuid("tenant_id"), uuid("id"), text("name"), json("labels")];
    table("usage_sources", &["tenant_id", "id"], columns).create(manager).await?;

    let columns = [
        uuid("tenant_id"),
        integer("month"),
        json("tally"),
        text("charged"),
        big_integer("rated_at"),
        boolean("percentile_is_stale"),
        json_null("invoiced"),
        boolean("has_late_usage"),
    ];
    table("periods", &["tenant_id", "month"], columns).create(manager).await?;

    table("journals", &["id"], [uuid("id"), big_integer("settled_records")]).create(manager).await
}

async fn create_money(manager: &SchemaManager<'_>) -> Result<(), DbErr> {
    let columns = [
        uuid("id"),
        uuid("tenant_id"),
        time("time"),
        text("kind"),
        text("debit"),
        text("credit"),
        text("amount"),
        text("note"),
        text_null("reference"),
    ];
    table("ledger", &["id"], columns).index(&["tenant_id", "id"]).index(&["reference"]).create(manager).await?;

    table("document_counters", &["series"], [text("series"), big_integer("last_number")]).create(manager).await?;
    manager.get_connection().execute_unprepared("INSERT INTO document_counters VALUES ('INV', 0), ('CN', 0)").await?;

    let columns = [
        uuid("id"),
        uuid("tenant_id"),
        text("number"),
        integer_null("closes"),
        text_null("corrects"),
        json("document"),
        text_null("reference"),
    ];
    table("invoices", &["id"], columns).unique(&["number"]).unique(&["tenant_id", "closes"]).create(manager).await?;

    let columns = [
        uuid("id"),
        uuid("tenant_id"),
        text("purpose"),
        text("state"),
        text("amount"),
        text("refunded"),
        text("disputed"),
        text("refunding"),
        text_null("checkout_id"),
        text_null("intent_id"),
        text("note"),
        text_null("reference"),
        time("created_at"),
    ];
    let payments = table("payments", &["id"], columns).index(&["tenant_id", "id"]);
    payments.unique(&["checkout_id"]).unique(&["intent_id"]).create(manager).await?;

    let columns = [
        uuid("id"),
        uuid("tenant_id"),
        text("lane"),
        json("job"),
        integer("attempts"),
        time_null("next_at"),
        text_null("last_error"),
        time("created_at"),
    ];
    table("outbox", &["id"], columns).index(&["lane", "next_at"]).index(&["tenant_id", "id"]).create(manager).await
}

async fn make_append_only(manager: &SchemaManager<'_>, tables: [&str; 3]) -> Result<(), DbErr> {
    let (database, is_postgres) = (manager.get_connection(), manager.get_database_backend() == DbBackend::Postgres);
    if is_postgres {
        let function = "CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS
             $$ BEGIN RAISE EXCEPTION 'the table % is append-only', TG_TABLE_NAME; END $$";
        database.execute_unprepared(function).await?;
    }
    for (table, change) in tables.into_iter().flat_map(|table| ["update", "delete", "truncate"].map(|it| (table, it))) {
        let action = match (is_postgres, change) {
            (true, _) => "EXECUTE FUNCTION refuse_change()".into(),
            (false, "truncate") => continue,
            (false, _) => format!("BEGIN SELECT RAISE(ABORT, 'the table {table} is append-only'); END"),
        };
        database
            .execute_unprepared(&format!("CREATE TRIGGER {table}_has_no_{change} BEFORE {change} ON {table} {action}"))
            .await?;
    }
    Ok(())
}
