//! Decides which requests the page's server answers. A browser also runs other sites' scripts, which can reach the loopback.

use std::net::IpAddr;

use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{Method, header};
use perfql_engine::Token;
use perfql_serving::access::{is_token, shown_token};
use perfql_serving::{Listener, Remote};
use tonic::Status;
use url::form_urlencoded;

use crate::page::random_word;

pub(super) struct Gate {
    token: Token,
    /// A token that perfql made up is on the browser's command line, where other users can read it.
    admits_other_users: bool,
    is_on_loopback: bool,
}

impl Gate {
    pub fn new(listener: &Listener) -> Gate {
        Gate {
            token: listener.token().cloned().unwrap_or_else(|| random_word().parse().expect("a word is a token")),
            admits_other_users: listener.token().is_some(),
            is_on_loopback: listener.address().ip().to_canonical().is_loopback(),
        }
    }

    /// The query of the page's URL.
    pub fn query(&self) -> String {
        form_urlencoded::Serializer::new(String::new()).append_pair("token", self.token.reveal()).finish()
    }

    pub fn admit(&self, request: &Parts) -> Result<(), Status> {
        let text = |name| request.headers.get(name).map(|value| value.to_str().unwrap_or_default());
        let host = request.uri.authority().map(Authority::as_str).or(text(header::HOST)).unwrap_or_default();
        // Another site can point a name of its own at the loopback. The port is not checked, since ssh may forward another.
        if self.is_on_loopback && !host.parse().is_ok_and(|host| is_loopback(&host)) {
            return Err(Status::permission_denied("this page is served only as localhost or 127.0.0.1"));
        }
        if text(header::ORIGIN).is_some_and(|origin| origin.split_once("://").is_none_or(|(_, from)| from != host)) {
            return Err(Status::permission_denied("another site may not ask"));
        }
        let mut query = form_urlencoded::parse(request.uri.query().unwrap_or_default().as_bytes());
        let shown = match request.method {
            Method::GET => query.find(|(key, _)| key == "token").map(|(_, token)| token.as_bytes().to_vec()),
            _ => text(header::AUTHORIZATION).and_then(shown_token),
        };
        if !shown.is_some_and(|shown| is_token(&shown, &self.token)) {
            return Err(Status::unauthenticated("the token is missing or wrong: open the URL that perfql ui printed"));
        }
        if !self.admits_other_users && !request.extensions.get().is_some_and(Remote::is_own_user_or_root) {
            return Err(Status::permission_denied(
                "only the user who started perfql ui is answered; to let others in, start it with --token-file",
            ));
        }
        Ok(())
    }
}

fn is_loopback(authority: &Authority) -> bool {
    let address = authority.host().trim_matches(['[', ']']).parse::<IpAddr>();
    authority.host().eq_ignore_ascii_case("localhost") || address.is_ok_and(|it| it.to_canonical().is_loopback())
}
