//! The one domain error, in each protocol's shape.

use actix_web::{
    HttpResponse, HttpResponseBuilder, ResponseError,
    http::{StatusCode, header},
};
use anser_base::{Code, Error};
use anser_client::types;
use serde::Serialize;
use utoipa::ToSchema;

/// For management calls: RFC 9457.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Problem(#[from] pub Error);

/// For the Open Inference Protocol, TensorFlow Serving and tenants' own servers.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct InferenceError(#[from] pub Error);

#[derive(Serialize, ToSchema)]
#[schema(as = InferenceError)]
pub struct InferenceErrorBody {
    error: String,
    /// As in a management call's problem.
    code: &'static str,
}

#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct OpenAiError(#[from] pub Error);

#[derive(Serialize, ToSchema)]
#[schema(as = OpenAiError)]
pub struct OpenAiErrorBody {
    #[schema(inline)]
    error: OpenAiDetail,
}

#[derive(Serialize, ToSchema)]
struct OpenAiDetail {
    message: String,
    r#type: &'static str,
    param: Option<String>,
    code: &'static str,
}

/// Whose shape the errors under a path have.
#[derive(Clone, Copy, PartialEq)]
pub enum Protocol {
    Management,
    Inference,
    OpenAi,
}

impl Protocol {
    pub fn of(path: &str) -> Self {
        match path.split('/').nth(1) {
            Some("v1" | "v2" | "servers") => Self::Inference,
            Some("openai") => Self::OpenAi,
            _ => Self::Management,
        }
    }

    pub fn refusal(self, error: Error) -> HttpResponse {
        match self {
            Self::Management => Problem(error).error_response(),
            Self::Inference => InferenceError(error).error_response(),
            Self::OpenAi => OpenAiError(error).error_response(),
        }
    }
}

impl ResponseError for OpenAiError {
    fn error_response(&self) -> HttpResponse {
        head(&self.0).json(self.body())
    }
}

impl OpenAiError {
    /// For a stream that has begun.
    pub fn as_event(&self) -> String {
        format!("data: {}\n\n", serde_json::json!(self.body()))
    }

    fn body(&self) -> OpenAiErrorBody {
        let Error { code, message, .. } = &self.0;
        let kind = match code.status() {
            401 => "authentication_error",
            402 => "insufficient_quota",
            403 => "permission_error",
            429 => "rate_limit_error",
            500.. => "server_error",
            _ => "invalid_request_error",
        };
        let error = OpenAiDetail { message: message.clone(), r#type: kind, param: None, code: code.into() };
        OpenAiErrorBody { error }
    }
}

impl ResponseError for Problem {
    fn error_response(&self) -> HttpResponse {
        let (Error { code, message, field, .. }, status) = (&self.0, status(self.0.code));
        let title = status.canonical_reason().unwrap_or_default().into();
        let (code, field) = (<&str>::from(code).into(), field.as_deref().map(Into::into));
        let problem = types::Problem { title, status: status.as_u16(), detail: message.clone(), code, field };
        head(&self.0).content_type("application/problem+json").json(problem)
    }
}

impl ResponseError for InferenceError {
    fn error_response(&self) -> HttpResponse {
        head(&self.0).json(InferenceErrorBody { error: self.0.message.clone(), code: self.0.code.into() })
    }
}

fn status(code: Code) -> StatusCode {
    StatusCode::from_u16(code.status()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
}

fn head(error: &Error) -> HttpResponseBuilder {
    let mut response = HttpResponse::build(status(error.code));
    if let Some(wait) = error.retry_after {
        response.insert_header((header::RETRY_AFTER, wait.as_millis().div_ceil(1000).max(1) as u64));
    }
    if error.code == Code::Unauthenticated {
        response.insert_header((header::WWW_AUTHENTICATE, "Bearer"));
    }
    response
}
