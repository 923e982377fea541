//! Extractors whose types say who may call a handler.

use std::{
    future::{Ready, ready},
    marker::PhantomData,
    ops::Deref,
};

use actix_web::{FromRequest, HttpRequest, dev::Payload, http::header::AUTHORIZATION, web::Data};
use anser_base::{Error, Result};
use anser_tenants::{Caller, Member, Operator, Permission};

use super::error::Problem;
use crate::server::App;

pub fn caller(app: &App, request: &HttpRequest) -> Result<Caller> {
    app.authenticate(request.headers().get(AUTHORIZATION).and_then(|value| value.to_str().ok()))
}

pub fn member(app: &App, request: &HttpRequest) -> Result<Member> {
    caller(app, request)?.member()
}

pub fn app(request: &HttpRequest) -> Result<&Data<App>> {
    request.app_data().ok_or_else(|| Error::internal("a route was mounted without the application"))
}

/// Checks the caller with `permit`, and then the query.
fn admit<T>(request: &HttpRequest, permit: impl FnOnce(Caller) -> Result<T>) -> Ready<Result<T, Problem>> {
    let admit = || {
        let app = app(request)?;
        let permitted = permit(caller(app, request)?)?;
        app.contract.check_query(request).map(|()| permitted)
    };
    ready(admit().map_err(Problem))
}

/// Anyone with a valid key or token.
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

needs!(Read => Read, Deploy => Deploy, Run => Run, SeeBill => Billing, ManageKeys => Keys, Audit => Audit);

impl FromRequest for Anyone {
    type Error = Problem;
    type Future = Ready<Result<Self, Problem>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        admit(request, |caller| Ok(Self(caller)))
    }
}

impl FromRequest for AsOperator {
    type Error = Problem;
    type Future = Ready<Result<Self, Problem>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        admit(request, |caller| caller.operator().map(Self))
    }
}

impl<P: Need> FromRequest for Can<P> {
    type Error = Problem;
    type Future = Ready<Result<Self, Problem>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        let permitted = |member: Member| member.require(P::PERMISSION, None).map(|()| Self(member, PhantomData));
        admit(request, |caller| caller.member().and_then(permitted))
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
