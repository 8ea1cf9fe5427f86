//! What each request is for, and whether its client may ask.

use std::borrow::Cow;
use std::sync::Arc;

use edgerun::Model;
use edgerun_remote::protocol::{self, ErrorReply, JSON_LENGTH, code};
use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Request, Response, StatusCode};
use percent_encoding::percent_decode_str;
use serde::Serialize;
use serde_json::json;

use super::body::{self, Held, MAX_REQUEST_BYTES};
use super::catalog::{self, Found, Source};
use super::connections::Connection;
use super::refusal::Refusal;
use super::store::Entry;
use super::turns::Client;
use super::{Service, describe};
use crate::log::one_line;
use crate::metrics::{Metrics, Protocol};
use crate::queue::Dropped;

type Reply = Response<Full<Bytes>>;

/// A request, and the connection that it came on.
struct Asked<'a> {
    head: Parts,
    body: Incoming,
    connection: &'a Connection,
}

/// hyper drops the work on a request when its client leaves. This counts that, unless it is disarmed.
struct Abandonment<'a>(Option<&'a Metrics>);

impl Drop for Abandonment<'_> {
    fn drop(&mut self) {
        self.0.iter().for_each(|metrics| metrics.count_drop(Protocol::Http, Dropped::Abandoned));
    }
}

fn reply(content_type: &'static str, body: impl Into<Bytes>) -> Reply {
    let mut reply = Response::new(Full::new(body.into()));
    reply.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    reply
}

fn json_reply(value: &impl Serialize) -> Reply {
    reply("application/json", serde_json::to_vec(value).expect("it has only strings and numbers"))
}

impl Service {
    pub(super) async fn answer(&self, request: Request<Incoming>, connection: &Connection) -> Reply {
        let (head, body) = request.into_parts();
        let mut asked = Asked { head, body, connection };
        let mut abandonment = Abandonment(Some(&self.refusals.metrics));
        let reply = self.route(&mut asked).await.unwrap_or_else(|refusal| self.refuse(refusal));
        abandonment.0 = None;
        body::drain(asked.body);
        connection.set_busy(false);
        self.refusals.metrics.count_request(Protocol::Http, reply.status().as_str());
        reply
    }

    fn refuse(&self, refusal: Refusal) -> Reply {
        refusal.dropped.into_iter().for_each(|reason| self.refusals.metrics.count_drop(Protocol::Http, reason));
        // That is how a client learns that it must upload.
        if refusal.code != Some(code::UNKNOWN_MODEL) {
            self.refusals.note(&refusal.cause);
        }
        let mut reply = json_reply(&ErrorReply { error: one_line(&refusal.cause), code: refusal.code.map(Into::into) });
        *reply.status_mut() = refusal.status;
        if refusal.status == StatusCode::UNAUTHORIZED {
            reply.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        if refusal.dropped.is_some() {
            reply.headers_mut().insert(header::RETRY_AFTER, 1.into());
        }
        reply
    }

    fn admit(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        let shown = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
        match &self.http.token {
            Some(token) if !shown.is_some_and(|shown| token.is_in(shown)) => {
                Err(Refusal::new(StatusCode::UNAUTHORIZED, "the bearer token is missing or wrong"))
            }
            // Any page that the machine's user opens can send to loopback.
            None if headers.contains_key(header::ORIGIN) => {
                Err(Refusal::new(StatusCode::FORBIDDEN, "a request from a web page needs a server with --token-file"))
            }
            _ => Ok(()),
        }
    }

    async fn route(&self, asked: &mut Asked<'_>) -> Result<Reply, Refusal> {
        self.admit(&asked.head.headers)?;
        asked.connection.note_progress();
        let (method, uri) = (asked.head.method.clone(), asked.head.uri.clone());
        let decoded = uri.path().trim_matches('/').split('/').map(|part| percent_decode_str(part).decode_utf8_lossy());
        let decoded: Vec<Cow<str>> = decoded.collect();
        let parts = Vec::from_iter(decoded.iter().map(|part| &**part));
        // hyper leaves out the body of a reply to HEAD.
        let verb = if method == hyper::Method::HEAD { "GET" } else { method.as_str() };
        let unknown =
            || Refusal::new(StatusCode::NOT_FOUND, format!("there is nothing to {method} at {:?}", uri.path()));
        match (verb, &parts[..]) {
            ("GET", ["v2"]) => Ok(json_reply(&self.describe_server())),
            ("GET", ["v2", "health", state @ ("live" | "ready")]) => Ok(json_reply(&json!({*state: true}))),
            ("POST", ["v2", "repository", "index"]) => Ok(json_reply(&self.list_models())),
            ("GET", ["metrics"]) => Ok(reply("text/plain; version=0.0.4; charset=utf-8", self.metrics())),
            ("PUT", ["v2", "models", name]) => self.upload(name, asked).await,
            (_, ["v2", "models", name, "versions", "1", action @ ..] | ["v2", "models", name, action @ ..]) => {
                self.route_to_model(verb, name, action, asked).await?.ok_or_else(unknown)
            }
            _ => Err(unknown()),
        }
    }

    async fn route_to_model(
        &self,
        verb: &str,
        name: &str,
        action: &[&str],
        asked: &mut Asked<'_>,
    ) -> Result<Option<Reply>, Refusal> {
        let client = asked.connection.client;
        Ok(Some(match (verb, action) {
            ("POST", ["infer"]) => self.read_and_infer(name, asked).await?,
            ("GET", ["ready"]) => {
                self.entry(name, client).await.map(|_| json_reply(&json!({"name": name, "ready": true})))?
            }
            ("GET", [] | ["config"]) => {
                let entry = self.entry(name, client).await?;
                let describe = if action.is_empty() { describe::metadata } else { describe::configuration };
                json_reply(&describe(name, self.tensors_of(&entry, client).await?))
            }
            ("DELETE", ["sequences", id]) => {
                self.store.find(name).iter().for_each(|entry| entry.forget(|key| key.sequence.as_deref() == Some(id)));
                json_reply(&json!({}))
            }
            _ => return Ok(None),
        }))
    }

    async fn entry(&self, name: &str, client: Client) -> Result<Arc<Entry>, Refusal> {
        if let Some(entry) = self.store.find(name) {
            return Ok(entry);
        }
        let _turn = self.loading.take(client, 0).await?;
        self.store.find(name).map_or_else(|| self.store.add(self.catalog.open(name)?), Ok)
    }

    async fn read_body(&self, asked: &mut Asked<'_>, limit: usize) -> Result<Held, Refusal> {
        if asked.head.headers.get(header::CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity") {
            return Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "a request cannot be compressed"));
        }
        let connection = asked.connection;
        let body =
            self.budget.read(&mut asked.body, limit, self.http.idle_timeout, || connection.note_progress()).await?;
        connection.set_busy(true);
        Ok(body)
    }

    async fn read_and_infer(&self, name: &str, asked: &mut Asked<'_>) -> Result<Reply, Refusal> {
        let body = self.read_body(asked, MAX_REQUEST_BYTES).await?;
        let json_length = match asked.head.headers.get(JSON_LENGTH) {
            Some(length) => length.to_str().ok().and_then(|length| length.parse().ok()),
            None => Some(body.bytes.len()),
        };
        let halves = json_length.and_then(|length| body.bytes.split_at_checked(length));
        let halves =
            halves.ok_or_else(|| Refusal::bad(format!("the header {JSON_LENGTH} is not a length within the body")))?;
        let client = asked.connection.client;
        let entry = self.entry(name, client).await?;
        let inferred = self.infer((name, &entry), client, halves).await?;
        let Some(json_length) = inferred.json_length else { return Ok(reply("application/json", inferred.body)) };
        let mut reply = reply("application/octet-stream", inferred.body);
        reply.headers_mut().insert(JSON_LENGTH, json_length.into());
        Ok(reply)
    }

    /// A model's name is the hash of its file, so an upload can replace nothing.
    async fn upload(&self, name: &str, asked: &mut Asked<'_>) -> Result<Reply, Refusal> {
        let limit = self.settings.max_upload_bytes;
        let limit = limit.ok_or_else(|| Refusal::new(StatusCode::FORBIDDEN, "uploads are turned off"))?;
        if !catalog::is_hash(name) {
            return Err(Refusal::bad("the name of an upload is the SHA-256 of its file, in 64 lower-case digits"));
        }
        let mut file = self.read_body(asked, limit).await?;
        let hash = protocol::hash_name(&file.bytes);
        if hash != name {
            return Err(Refusal::bad(format!("the SHA-256 of the upload is {hash}, and not its name")));
        }
        let _turn = self.loading.take(asked.connection.client, 0).await?;
        if self.store.find(name).is_none() {
            let model = Model::from_bytes(std::mem::take(&mut file.bytes))?;
            self.store.add(Found { name: hash.clone(), hash, model, source: Source::Upload })?;
        }
        Ok(json_reply(&json!({"name": name})))
    }
}
