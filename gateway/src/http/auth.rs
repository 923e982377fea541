//! Extractors whose types say who may call a handler.

use std::{
    future::{Ready, ready},
    marker::PhantomData,
    ops::Deref,
};

use actix_web::{FromRequest, HttpRequest, dev::Payload, http::header::AUTHORIZATION, web::Data};
use anser_base::{Code, Error, Result};
use anser_tenants::{Caller, Member, Operator, Permission, SignedIn, users::Visitor};

use super::{browser, error::Problem};
use crate::server::App;

pub fn caller(app: &App, request: &HttpRequest) -> Result<Caller> {
    match credential(app, request)? {
        Caller::User(user) => app.tenants.in_tenant(user, browser::tenant_named(request)),
        other => Ok(other),
    }
}

/// Whatever tenant the request names.
fn credential(app: &App, request: &HttpRequest) -> Result<Caller> {
    let header = request.headers().get(AUTHORIZATION);
    if header.is_none()
        && let Some(cookie) = browser::SIGN_IN.values(app, request).next()
    {
        browser::check_origin(app, request, browser::only_reads(request))?;
        return app.tenants.authenticate(cookie);
    }
    app.authenticate(header.and_then(|value| value.to_str().ok()))
}

pub fn member(app: &App, request: &HttpRequest) -> Result<Member> {
    caller(app, request)?.member()
}

pub fn app(request: &HttpRequest) -> Result<&Data<App>> {
    request.app_data().ok_or_else(|| Error::internal("a route was mounted without the application"))
}

/// Checks the caller with `permit`, and then the query.
fn admit<T>(request: &HttpRequest, permit: impl FnOnce(&App) -> Result<T>) -> Ready<Result<T, Problem>> {
    let admit = || {
        let app = app(request)?;
        let permitted = permit(app)?;
        app.contract.check_query(request).map(|()| permitted)
    };
    ready(admit().map_err(Problem))
}

/// Someone with no credential, who is within the limit of attempts and was not sent by another origin's page.
pub struct Stranger(pub Visitor);

/// A user, with a sign-in.
pub struct AsUser(pub SignedIn);

/// Anyone with a valid key, token or sign-in.
pub struct Anyone(pub Caller);

pub struct AsOperator(pub Operator);

/// A tenant's member who has the permission `P`.
pub struct Can<P>(pub Member, PhantomData<P>);

pub trait Need {
    const PERMISSION: Permission;
}

macro_rules! needs {
    ($($name:ident => $permission:ident),* $(,)?) => {$(
        pub struct $name;

        impl Need for $name {
            const PERMISSION: Permission = Permission::$permission;
        }
    )*};
}

needs!(Read => Read, Deploy => Deploy, Run => Run, SeeBill => Billing, ManageKeys => Keys, ManageMembers => Members, Audit => Audit);

impl FromRequest for Stranger {
    type Error = Problem;
    type Future = Ready<Result<Self, Problem>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        admit(request, |app| {
            browser::check_origin(app, request, true)?;
            let visitor = browser::visitor(app, request);
            app.tenants.admit_stranger(&visitor).map(|()| Self(visitor))
        })
    }
}

impl FromRequest for AsUser {
    type Error = Problem;
    type Future = Ready<Result<Self, Problem>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        admit(request, |app| match credential(app, request)? {
            Caller::User(user) => app.tenants.admit_user(&user).map(|()| Self(user)),
            _ => Err(Code::Forbidden.because("this call needs a user's sign-in, not a key or a token")),
        })
    }
}

impl FromRequest for Anyone {
    type Error = Problem;
    type Future = Ready<Result<Self, Problem>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        admit(request, |app| caller(app, request).map(Self))
    }
}

impl FromRequest for AsOperator {
    type Error = Problem;
    type Future = Ready<Result<Self, Problem>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        admit(request, |app| caller(app, request)?.operator().map(Self))
    }
}

impl<P: Need> FromRequest for Can<P> {
    type Error = Problem;
    type Future = Ready<Result<Self, Problem>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        let permitted = |member: Member| member.require(P::PERMISSION, None).map(|()| Self(member, PhantomData));
        admit(request, |app| member(app, request).and_then(permitted))
    }
}

impl Deref for AsOperator {
    type Target = Operator;

    fn deref(&self) -> &Operator {
        &self.0
    }
}

impl<P> Deref for Can<P> {
    type Target = Member;

    fn deref(&self) -> &Member {
        &self.0
    }
}
