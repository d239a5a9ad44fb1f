//! Access control for servers and workers.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use perfql_engine::Token;
use subtle::ConstantTimeEq;
use tonic::service::Interceptor;
use tonic::{Request, Status};

use crate::connection::Remote;

/// Lets a call through if it shows the token, as a bearer token or as the password of a basic login. With no token,
/// the caller must be the server's own user or root, who could read the profiles anyway.
#[derive(Clone)]
pub struct AccessCheck(pub Option<Token>);

impl Interceptor for AccessCheck {
    fn call(&mut self, request: Request<()>) -> Result<Request<()>, Status> {
        let Some(token) = &self.0 else {
            return match request.extensions().get().is_some_and(Remote::is_own_user_or_root) {
                true => Ok(request),
                false => Err(Status::unauthenticated(
                    "without a token, only the server's own user and root are answered; to let others in, start it with --token-file",
                )),
            };
        };
        let Some(header) = request.metadata().get("authorization") else {
            return Err(Status::unauthenticated(
                "a token is needed: give it as `authorization: Bearer TOKEN`, as the password of any user, or to perfql with --token-file",
            ));
        };
        match header.to_str().ok().and_then(shown_token) {
            Some(shown) if is_token(&shown, token) => Ok(request),
            _ => Err(Status::unauthenticated("the token is wrong: give the one in the server's --token-file")),
        }
    }
}

/// Compares in constant time, so that timing does not tell how much of a guess is right.
pub fn is_token(shown: &[u8], token: &Token) -> bool {
    shown.ct_eq(token.reveal().as_bytes()).into()
}

pub fn shown_token(header: &str) -> Option<Vec<u8>> {
    let (scheme, value) = header.trim().split_once(' ')?;
    match scheme.to_ascii_lowercase().as_str() {
        "bearer" => Some(value.trim().into()),
        "basic" => {
            // Java pads, and Go does not.
            let login = STANDARD_NO_PAD.decode(value.trim().trim_end_matches('=')).ok()?;
            login.splitn(2, |byte| *byte == b':').nth(1).map(|password| password.trim_ascii().into())
        }
        _ => None,
    }
}
