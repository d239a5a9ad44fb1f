//! Serves the page, and answers its requests.

mod editor;
mod gate;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use gate::Gate;
use perfql_engine::Session;
use perfql_serving::read_only::{self, MAX_STATEMENT_BYTES};
use perfql_serving::{Listener, Protocol, Runner};
use serde::de::DeserializeOwned;
use tonic::{Code, Status};

use crate::answer::Answer;
use crate::page::{self, Subject};
use crate::questions::{Question, Scope, Topic};

/// Room for the longest statement, with its escapes.
const MAX_REQUEST_BYTES: usize = 4 * MAX_STATEMENT_BYTES;
/// About two pixels each.
const SLICES: usize = 600;

const HEADERS: [(&str, &str); 4] = [
    // The page has the rest of its policy in itself, where this part has no effect.
    ("content-security-policy", "frame-ancestors 'none'"),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub struct PageServer {
    listener: Listener,
    site: Arc<Site>,
}

struct Site {
    session: Session,
    subject: Subject,
    gate: Gate,
    runner: Runner,
}

impl PageServer {
    pub fn new(
        listener: Listener,
        session: Session,
        subject: Subject,
        max_queries: usize,
        timeout: Duration,
    ) -> Result<Self> {
        read_only::confine(&session, false)?;
        let (gate, runner) = (Gate::new(&listener), Runner::new(max_queries, timeout)?);
        Ok(PageServer { listener, site: Arc::new(Site { session, subject, gate, runner }) })
    }

    /// The page's URL, with its token.
    pub fn url(&self) -> String {
        format!(
            "{}/?{}",
            self.listener.url().replacen("grpc+tls", "https", 1).replacen("grpc", "http", 1),
            self.site.gate.query()
        )
    }

    /// Serves until it is dropped.
    pub async fn run(self) -> Result<()> {
        let site = self.site;
        if site.session.profile_names().len() == 1 {
            // The stacks are interned and named while the browser starts. The page will meet any error itself.
            let (runner, first) = (site.runner.clone(), Question { topic: Topic::Tree, ..Question::default() });
            let answer = ask(site.session.clone(), first);
            tokio::spawn(async move { runner.run(answer).await });
        }
        let routes = axum::Router::new().fallback(async move |request: Request| {
            let mut response = site.respond(request).await.unwrap_or_else(refusal);
            response.headers_mut().extend(
                HEADERS.map(|(name, value)| (header::HeaderName::from_static(name), HeaderValue::from_static(value))),
            );
            response
        });
        self.listener.serve(Protocol::Web, routes.into(), std::future::pending()).await
    }
}

impl Site {
    /// The future is dropped when its client goes, which cancels the query.
    async fn respond(&self, request: Request) -> Result<Response, Status> {
        let (head, body) = request.into_parts();
        self.gate.admit(&head)?;
        let (session, runner) = (self.session.clone(), &self.runner);
        let (kind, bytes) = match (head.method, head.uri.path()) {
            (Method::GET, "/") => ("text/html; charset=utf-8", page::html(&self.subject, None).into_bytes()),
            (Method::POST, "/ask") => ("application/json", runner.run(ask(session, read(body).await?)).await?),
            (Method::POST, "/catalog") => ("application/json", runner.run(editor::catalog(session)).await?),
            (Method::POST, "/query") => {
                ("application/json", runner.run(editor::preview(session, read(body).await?)).await?)
            }
            (Method::POST, "/download") => {
                ("application/octet-stream", runner.run(editor::download(session, read(body).await?)).await?)
            }
            _ => return Err(Status::not_found("there is no such page; open the URL that perfql ui printed")),
        };
        Ok(([(header::CONTENT_TYPE, kind)], bytes).into_response())
    }
}

async fn read<T: DeserializeOwned>(body: Body) -> Result<T, Status> {
    let too_long = |_| Status::invalid_argument(format!("a request has at most {MAX_REQUEST_BYTES} bytes"));
    serde_json::from_slice(&to_bytes(body, MAX_REQUEST_BYTES).await.map_err(too_long)?).map_err(fault)
}

async fn ask(session: Session, question: Question) -> Result<Vec<u8>, Status> {
    let answer = async {
        let scope = Scope::of(&session, &question.of).await?;
        let (answer, _) = Answer::of(&scope.session, question.sql(scope.is_pooled, SLICES)?).await?;
        anyhow::Ok(serde_json::to_vec(&answer)?)
    };
    answer.await.map_err(fault)
}

fn fault(error: impl ToString) -> Status {
    Status::invalid_argument(error.to_string())
}

fn refusal(status: Status) -> Response {
    let code = match status.code() {
        Code::Unauthenticated | Code::PermissionDenied => StatusCode::FORBIDDEN,
        Code::NotFound => StatusCode::NOT_FOUND,
        Code::ResourceExhausted | Code::DeadlineExceeded => StatusCode::SERVICE_UNAVAILABLE,
        Code::Internal => StatusCode::INTERNAL_SERVER_ERROR,
        _ => StatusCode::BAD_REQUEST,
    };
    (code, status.message().to_owned()).into_response()
}
