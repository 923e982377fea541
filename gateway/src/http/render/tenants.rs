use anser_client::types;
use anser_tenants::{self as tenants, Secret};

pub fn role(role: tenants::Role) -> types::Role {
    match role {
        tenants::Role::Owner => types::Role::Owner,
        tenants::Role::Developer => types::Role::Developer,
        tenants::Role::Viewer => types::Role::Viewer,
        tenants::Role::Billing => types::Role::Billing,
    }
}

pub fn scopes(scopes: &[tenants::Scope]) -> Vec<String> {
    scopes.iter().map(ToString::to_string).collect()
}

pub fn key(key: tenants::ApiKey) -> types::Key {
    let tenants::ApiKey { name, hint, created_at, expires_at, .. } = key;
    types::Key {
        name: name.to_string(),
        hint,
        role: role(key.role),
        scopes: scopes(&key.scopes),
        created_at,
        expires_at,
    }
}

pub fn created_key((created, secret): (tenants::ApiKey, Secret)) -> types::CreatedKey {
    types::CreatedKey { key: key(created), api_key: secret.expose().into() }
}

pub fn operator_key(tenants::OperatorKey { hint, created_at, expires_at }: tenants::OperatorKey) -> types::OperatorKey {
    types::OperatorKey { hint, created_at, expires_at }
}

pub fn audit_event(event: tenants::audit::Event) -> types::AuditEvent {
    let tenants::audit::Event { time, tenant, actor, action, subject, detail } = event;
    types::AuditEvent { time, tenant: tenant.map(|name| name.to_string()), actor, action, subject, detail }
}

pub fn limits(limits: tenants::Limits) -> types::Limits {
    let (requests_per_second, burst) = limits.rate.map(|rate| (rate.per_second, rate.burst)).unzip();
    let [cpu, gpu] = [limits.cpu_millis, limits.gpu_millis].map(|limit| limit.map(|millis| millis as f64 / 1000.0));
    let tenants::Limits {
        tokens_per_minute,
        concurrent_requests,
        endpoints,
        keys,
        model_versions,
        storage_bytes,
        memory_bytes,
        workloads,
        disk_bytes,
        ..
    } = limits;
    types::Limits {
        requests_per_second,
        burst,
        tokens_per_minute,
        concurrent_requests,
        endpoints,
        keys,
        model_versions,
        storage_bytes,
        cpu,
        memory_bytes,
        gpu,
        workloads,
        disk_bytes,
    }
}
