use std::time::Duration;

use anser_base::{Code, Name, PageRequest, Unscoped, testing::Store};

use crate::{
    idempotency::{Attempt, Reply},
    *,
};

anser_base::store_tests!(
    keys_expire_and_are_revoked_for_every_process,
    a_key_passes_on_no_more_than_it_has,
    a_token_is_narrow_short_and_dies_with_its_key,
    suspension_leaves_only_the_bill,
    rotation_ends_old_operator_keys_after_the_grace,
    lists_page_and_stay_within_a_tenant,
    replies_are_replayed_for_a_day_and_stored_sealed,
);

async fn open(store: &Store) -> Tenants {
    Tenants::open(store.database.clone(), store.clock.clone(), store.master_key.clone()).await.unwrap()
}

fn sign_in(tenants: &Tenants, credential: &str) -> Result<Member, Code> {
    tenants.authenticate(credential).and_then(Caller::member).map_err(|error| error.code)
}

async fn owner_of(tenants: &Tenants, name: &'static str) -> Member {
    let change = tenants.change().await.unwrap();
    let limits = Limits { keys: 6, ..Limits::default() };
    let (_, secret) = change.create_tenant(&Operator::local(), Name::fixed(name), limits).await.unwrap();
    change.commit().await.unwrap();
    sign_in(tenants, secret.expose()).unwrap()
}

fn scopes(scopes: &[&str]) -> Option<Vec<Scope>> {
    Some(scopes.iter().map(|scope| scope.parse().unwrap()).collect())
}

fn key(name: &str, role: Role) -> NewKey {
    NewKey { name: name.parse().unwrap(), role, scopes: None, expires_at: None }
}

async fn keys_expire_and_are_revoked_for_every_process(store: Store) {
    let (tenants, other_process) = (open(&store).await, open(&store).await);
    let owner = owner_of(&tenants, "acme").await;
    let brief = NewKey { expires_at: Some(store.clock.now() + Duration::from_secs(60)), ..key("brief", Role::Viewer) };
    let (_, brief) = tenants.create_key(&owner, brief).await.unwrap();
    let (_, lasting) = tenants.create_key(&owner, key("ci", Role::Developer)).await.unwrap();
    other_process.refresh().await.unwrap();
    assert!(sign_in(&other_process, brief.expose()).is_ok() && sign_in(&other_process, lasting.expose()).is_ok());

    store.clock.advance(Duration::from_secs(60));
    tenants.revoke_key(&owner, &Name::fixed("ci")).await.unwrap();
    other_process.refresh().await.unwrap();
    for process in [&tenants, &other_process, &open(&store).await] {
        for secret in [&brief, &lasting] {
            assert_eq!(sign_in(process, secret.expose()).err(), Some(Code::Unauthenticated));
        }
    }
    tenants.create_key(&owner, key("ci", Role::Developer)).await.expect("the name is free again");
}

async fn a_key_passes_on_no_more_than_it_has(store: Store) {
    let tenants = open(&store).await;
    let (owner, expires_at) = (owner_of(&tenants, "acme").await, Some(store.clock.now() + Duration::from_secs(60)));
    let narrow = NewKey { scopes: scopes(&["keys", "infer:a"]), expires_at, ..key("narrow", Role::Owner) };
    let narrow = sign_in(&tenants, tenants.create_key(&owner, narrow).await.unwrap().1.expose()).unwrap();
    assert!(narrow.require(Permission::Infer, Some("a")).is_ok());
    assert!(narrow.require(Permission::Infer, Some("b")).is_err() && narrow.require(Permission::Infer, None).is_err());

    for wider in [None, scopes(&["infer"]), scopes(&["infer:b"])] {
        let refused = tenants.create_key(&narrow, NewKey { scopes: wider, ..key("child", Role::Developer) }).await;
        assert_eq!(refused.unwrap_err().code, Code::Forbidden);
    }
    let child = NewKey { scopes: scopes(&["infer:a"]), ..key("child", Role::Developer) };
    assert_eq!(tenants.create_key(&narrow, child).await.unwrap().0.expires_at, expires_at);

    let beyond_role = NewKey { scopes: scopes(&["deploy"]), ..key("viewer", Role::Viewer) };
    assert_eq!(tenants.create_key(&owner, beyond_role).await.unwrap_err().code, Code::InvalidRequest);
}

async fn a_token_is_narrow_short_and_dies_with_its_key(store: Store) {
    let tenants = open(&store).await;
    let owner = owner_of(&tenants, "acme").await;
    let issue = |seconds| tenants.issue_token(&owner, Some(Duration::from_secs(seconds)), scopes(&["read"]));
    let (short, long) = (issue(10).unwrap().jwt, issue(3600).unwrap().jwt);
    assert!(issue(3601).is_err());

    let bearer = sign_in(&tenants, &short).unwrap();
    assert!(bearer.require(Permission::Read, None).is_ok() && bearer.require(Permission::Deploy, None).is_err());
    assert!(tenants.issue_token(&bearer, None, None).is_err());
    let elsewhere = open(&Store::sqlite().await).await;
    assert!(elsewhere.signer.read().verify(&short, 0).is_none());

    store.clock.advance(Duration::from_secs(10));
    assert!(sign_in(&tenants, &short).is_err() && sign_in(&tenants, &long).is_ok());
    tenants.revoke_key(&owner, &Name::fixed("owner")).await.unwrap();
    assert!(sign_in(&tenants, &long).is_err());
}

async fn suspension_leaves_only_the_bill(store: Store) {
    let tenants = open(&store).await;
    let owner = owner_of(&tenants, "acme").await;
    for suspended in [true, false] {
        let (change, update) =
            (tenants.change().await.unwrap(), TenantUpdate { suspended: Some(suspended), limits: Ok });
        change.update_tenant(&Operator::local(), owner.tenant_name(), update).await.unwrap();
        change.commit().await.unwrap();
        let refusal = owner.require(Permission::Infer, None).err().map(|error| error.code);
        assert_eq!(refusal, suspended.then_some(Code::TenantSuspended));
        assert!(owner.require(Permission::Billing, None).is_ok());
    }
    let log = tenants.audit_log(owner.tenant(), &PageRequest::default()).await.unwrap().map(|event| event.action);
    assert_eq!(log.items, ["tenant.resume", "tenant.suspend", "key.create", "tenant.create"]);
}

async fn rotation_ends_old_operator_keys_after_the_grace(store: Store) {
    let (tenants, operator) = (open(&store).await, Operator::local());
    let rotate = async |grace| tenants.rotate_operator_key(&operator, Duration::from_secs(grace), |_| Ok(())).await;
    let works = |secret: &Secret| tenants.authenticate(secret.expose()).and_then(Caller::operator).is_ok();
    let (first, second) = (rotate(0).await.unwrap().1, rotate(60).await.unwrap().1);
    let unsaved = tenants.rotate_operator_key(&operator, Duration::ZERO, |_| Err(Code::Unavailable.because("full")));
    assert!(unsaved.await.is_err() && works(&first) && works(&second));

    // A longer grace must not extend the first key's life.
    let third = rotate(600).await.unwrap().1;
    store.clock.advance(Duration::from_secs(60));
    assert_eq!([works(&first), works(&second), works(&third)], [false, true, true]);
    assert_eq!(tenants.list_operator_keys(&operator, &PageRequest::default()).await.unwrap().items.len(), 2);
}

async fn lists_page_and_stay_within_a_tenant(store: Store) {
    let tenants = open(&store).await;
    let (acme, other) = (owner_of(&tenants, "acme").await, owner_of(&tenants, "other").await);
    for name in ["e", "d", "c", "b", "a"] {
        tenants.create_key(&acme, key(name, Role::Viewer)).await.unwrap();
    }
    assert_eq!(tenants.create_key(&acme, key("f", Role::Viewer)).await.unwrap_err().code, Code::QuotaExceeded);
    assert_eq!(tenants.revoke_key(&other, &Name::fixed("a")).await.unwrap_err().code, Code::NotFound);

    let first = tenants.list_keys(acme.tenant(), &PageRequest { cursor: None, limit: Some(3) }).await.unwrap();
    let second = PageRequest { cursor: first.next.clone(), limit: Some(3) };
    let second = tenants.list_keys(acme.tenant(), &second).await.unwrap();
    let names: Vec<_> = first.items.iter().chain(&second.items).map(|key| key.name.as_str()).collect();
    assert_eq!((names, second.next.as_ref()), (vec!["a", "b", "c", "d", "e", "owner"], None));
}

async fn replies_are_replayed_for_a_day_and_stored_sealed(store: Store) {
    let tenants = open(&store).await;
    let acme = Caller::Member(owner_of(&tenants, "acme").await);
    let other = Caller::Member(owner_of(&tenants, "other").await);
    let begin = async |caller, request: &[u8]| tenants.replays.begin(caller, b"key", request).await.map_err(|e| e.code);
    let reply = || Reply { status: 201, body: b"marker-secret".to_vec() };

    let Ok(Attempt::First(claim)) = begin(&acme, b"call").await else { panic!("not a first attempt") };
    assert!(matches!(begin(&acme, b"call").await, Err(Code::RequestInProgress)));
    claim.remember(reply()).await.unwrap();

    assert!(matches!(begin(&acme, b"call").await, Ok(Attempt::Repeat(again)) if again == reply()));
    assert!(matches!(begin(&acme, b"another call").await, Err(Code::IdempotencyKeyReused)));
    assert!(matches!(begin(&other, b"call").await, Ok(Attempt::First(_))));
    let row = entity::replay::Entity::everywhere().one(store.database.read()).await.unwrap().unwrap();
    assert!(!String::from_utf8_lossy(&row.sealed_body).contains("marker"));

    store.clock.advance(Duration::from_hours(25));
    assert!(matches!(begin(&acme, b"another call").await, Ok(Attempt::First(_))));
}
