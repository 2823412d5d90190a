//! The modes that live on one Redis: each request is one script, and so is atomic.

use std::time::Duration;

use futures_util::future::BoxFuture;

use crate::lock::backend::{Backend, Claim, Error, Holder, Mode, Request, Response};
use crate::lock::redis::{Redis, RedisConnection, in_slot_of};

macro_rules! script {
    ($file:literal) => {
        concat!(include_str!("prelude.lua"), include_str!($file))
    };
}

pub(in crate::lock) struct Scripted {
    connection: RedisConnection,
    mode: Mode,
    script: &'static str,
}

impl Scripted {
    pub fn set_nx_px(redis: Redis) -> Self {
        Self {
            connection: RedisConnection::new(redis),
            mode: Mode::SetNxPx,
            script: script!("set_nx_px.lua"),
        }
    }

    pub fn setnx_getset(redis: Redis) -> Self {
        Self {
            connection: RedisConnection::new(redis),
            mode: Mode::SetnxGetset,
            script: script!("setnx_getset.lua"),
        }
    }

    pub fn redisson(redis: Redis) -> Self {
        Self {
            connection: RedisConnection::new(redis),
            mode: Mode::Redisson,
            script: script!("redisson.lua"),
        }
    }

    async fn run(
        &self,
        request: Request,
        Claim { key, token, ttl }: &Claim,
    ) -> Result<Response, Error> {
        let key_format = self.connection.key_format();
        let mut keys = vec![key_format.encode(key)];
        if self.mode == Mode::SetnxGetset {
            keys.push([&in_slot_of(&keys[0])[..], b":owner"].concat());
        }
        let (verb, guards) = match request {
            Request::Acquire => ("acquire", 1),
            Request::Extend { guards } => ("extend", guards),
            Request::Release => ("release", 0),
            Request::Inspect => ("inspect", 0),
            Request::Probe => ("probe", 0),
        };
        // The short script is sent each time, since a restarted or promoted server has none cached.
        let mut command = redis::cmd("EVAL");
        command.arg(self.script).arg(keys.len()).arg(keys).arg(verb).arg(token);
        command.arg(ttl.as_millis().to_string()).arg(guards).arg(key_format.name());

        let (is_granted, value, format, millis): (bool, Vec<u8>, String, i64) =
            self.connection.query(&command).await?;
        let value = String::from_utf8_lossy(&value).into_owned();
        if is_granted && request == Request::Release && self.mode == Mode::Redisson {
            self.wake_redisson(key).await;
        }
        if is_granted {
            let recovered = Some(value).filter(|value| !value.is_empty());
            return Ok(Response { is_granted, recovered, ..Response::default() });
        }
        let remaining = millis.try_into().ok().map(Duration::from_millis);
        let holder = || Holder { owner: value, remaining, advice: self.advice(&format, remaining) };
        let warning =
            if request == Request::Probe { self.look_for_other_format(key).await } else { None };
        Ok(Response { holder: (format != "none").then(holder), warning, ..Response::default() })
    }

    async fn look_for_other_format(&self, key: &str) -> Option<String> {
        let other = self.connection.key_format().other();
        let kind: String =
            self.connection.query_if_allowed(redis::cmd("TYPE").arg(other.encode(key))).await?;
        (kind != "none").then(|| {
            format!(
                "another job holds this key under a name in another format, so the two do not \
                 exclude each other; to share it, set lock.key_format = \"{}\"",
                other.name()
            )
        })
    }

    /// This is not in the script, since Alibaba's proxy forbids PUBLISH there. Without the right to
    /// publish, Redisson's waiters wake when the TTL would have ended.
    async fn wake_redisson(&self, key: &str) {
        let name = if key.contains('{') { key.into() } else { format!("{{{key}}}") };
        for verb in
            ["PUBLISH"].into_iter().chain(self.connection.is_cluster().then_some("SPUBLISH"))
        {
            let channel = format!("redisson_lock__channel:{name}");
            self.connection.query_if_allowed::<()>(redis::cmd(verb).arg(channel).arg(0)).await;
        }
    }

    fn advice(&self, format: &str, remaining: Option<Duration>) -> Option<String> {
        if format == self.mode.name() {
            let is_stuck = remaining.is_none() && self.mode != Mode::SetnxGetset;
            is_stuck.then(|| "the key never expires; if no job holds it, delete it".into())
        } else if Mode::ALL.iter().any(|mode| mode.name() == format) {
            Some(format!(
                "the key is held in another format; to share it, set lock.mode = \"{format}\""
            ))
        } else {
            Some(format!("the key holds a {format}, which is no lock; choose another lock.key"))
        }
    }
}

impl Backend for Scripted {
    fn send<'a>(
        &'a self,
        request: Request,
        claim: &'a Claim,
    ) -> BoxFuture<'a, Result<Response, Error>> {
        Box::pin(self.run(request, claim))
    }
}

#[cfg(test)]
mod tests {
    /// These are the rules by which Alibaba's proxy checks a script's text.
    #[test]
    fn every_call_names_its_command_and_its_key_literally() {
        for script in
            [script!("set_nx_px.lua"), script!("setnx_getset.lua"), script!("redisson.lua")]
        {
            assert!(
                !script.contains("pcall")
                    && !script.contains("unpack")
                    && !script.contains("PUBLISH")
            );
            for call in script.split("redis.call(").skip(1) {
                let (command, rest) = call.strip_prefix('\'').unwrap().split_once('\'').unwrap();
                assert!(command == "TIME" || rest.starts_with(", KEYS["), "{call}");
            }
        }
    }
}
