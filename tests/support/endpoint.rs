//! The shop's side of the gate, the closer and the webhook: an HTTP server on loopback. It takes only the
//! requests whose signature the Standard Webhooks library accepts.

use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use standardwebhooks::Webhook;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

use super::process::{Process, program};
use super::{RUNTIME, wait};

pub const SECRET: &str = "whsec_c2VjcmV0LWZvci10aGUtdGVzdHMtb25seQ==";

pub struct Endpoint {
    pub url: String,
    requests: Arc<Mutex<Vec<Value>>>,
    task: JoinHandle<()>,
}

impl Endpoint {
    /// `reply` is given each request's body, and may block.
    pub fn new<R: IntoResponse>(reply: impl Fn(&Value) -> R + Send + Sync + 'static) -> Self {
        let listener = wait(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}/lapsed", listener.local_addr().unwrap());
        let (requests, reply) = (Arc::<Mutex<Vec<Value>>>::default(), Arc::new(reply));
        let seen = requests.clone();
        let handle = async move |headers: HeaderMap, body: Bytes| -> Response {
            if Webhook::new(SECRET).unwrap().verify(&body, &headers).is_err() {
                return StatusCode::UNAUTHORIZED.into_response();
            }
            let body: Value = serde_json::from_slice(&body).unwrap();
            seen.lock().unwrap().push(body.clone());
            tokio::task::block_in_place(|| reply(&body).into_response())
        };
        let routes = axum::Router::new().fallback(handle);
        Self {
            url,
            requests,
            task: RUNTIME.spawn(async { axum::serve(listener, routes).await.unwrap() }),
        }
    }

    /// As `[gate]`, `[closer]` or `[webhook]`.
    pub fn config(&self, section: &str) -> String {
        format!("[{section}]\nurl = '{}'\nsecret = '{SECRET}'\n", self.url)
    }

    pub fn requests(&self) -> Vec<Value> {
        self.requests.lock().unwrap().clone()
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// A gate's reply, which allows the orders with these keys.
pub fn allowing(request: &Value, is_allowed: impl Fn(u32) -> bool) -> String {
    let keys =
        each(&request["orders"], "key").into_iter().filter(|key| is_allowed(key.parse().unwrap()));
    json!({ "close": keys.collect::<Vec<_>>() }).to_string()
}

/// One field of each entry of a JSON list, as text.
pub fn each(list: &Value, field: &str) -> Vec<String> {
    let entries = list.as_array().unwrap_or_else(|| panic!("{list} is no list"));
    entries
        .iter()
        .map(|entry| entry[field].as_str().map_or_else(|| entry[field].to_string(), Into::into))
        .collect()
}

/// Starts a program that serves HTTP. The line may begin with variables, as for `env`.
pub fn serve(port: u16, line: &str) -> Process {
    let mut process = Process::new();
    process.set_line(&program("env"), line);
    process.start(|| request(port, "POST", "/").is_ok());
    process
}

/// Returns the status and the body.
pub fn request(port: u16, method: &str, path: &str) -> std::io::Result<(u16, String)> {
    exchange(port, &format!("{method} {path}"), "", "")
}

pub fn post(port: u16, path: &str, headers: &str, body: &str) -> (u16, String) {
    exchange(port, &format!("POST {path}"), headers, body).unwrap()
}

/// As [`request`]. `target` is the method and the path, and each of the `headers` ends its line.
pub fn exchange(
    port: u16,
    target: &str,
    headers: &str,
    body: &str,
) -> std::io::Result<(u16, String)> {
    use std::io::Write;

    let mut stream = std::net::TcpStream::connect(("127.0.0.1", port))?;
    let head = format!("{target} HTTP/1.0\r\n{headers}content-length: {}", body.len());
    stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes())?;
    let reply = std::io::read_to_string(stream)?;
    let (head, body) = reply.split_once("\r\n\r\n").unwrap();
    Ok((head[9..12].parse().unwrap(), body.into()))
}
