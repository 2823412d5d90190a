//! Findings about the shop's endpoints. Each gets a signed request with an empty list.

use std::collections::HashMap;

use chrono::{DateTime, Utc};

use super::findings::Findings;
use crate::job::Job;
use crate::notify::{EndpointError, Fault};
use crate::state::events::Event;

/// What is wrong with each endpoint that does not accept its request.
pub(in crate::commands) async fn failing_endpoints(job: &Job, now: DateTime<Utc>) -> Vec<String> {
    let mut findings = Findings::default();
    findings.endpoints(job, now).await;
    findings.into_faults()
}

impl Findings {
    pub(super) async fn endpoints(&mut self, job: &Job, now: DateTime<Utc>) {
        if let Some(gate) = &job.gate {
            self.endpoint("gate", None, gate.ask(&[], &HashMap::new(), now).await.err());
        }
        if let Some(closer) = &job.closer {
            self.endpoint("closer", None, closer.ask(&[], now).await.err());
        }
        let Some(webhook) = &job.webhook else { return };
        for &event in &job.config.sweep.events {
            let error = webhook.send(event, Vec::new(), now, now).await.err();
            let is_silent = error.as_ref().is_some_and(|error| error.fault == Fault::NoReply);
            self.endpoint("webhook", Some(event), error);
            if is_silent {
                break;
            }
        }
    }

    /// The messages leave out the URL, which may hold a token.
    fn endpoint(
        &mut self,
        section: &'static str,
        event: Option<Event>,
        error: Option<EndpointError>,
    ) {
        let kind = event.map(|event| format!(" of the type orders.{}", event.name()));
        let request = format!("a signed request{} with no orders", kind.unwrap_or_default());
        let Some(error) = error else {
            return self.ok(section, format!("{section}.url has accepted {request}"));
        };
        let secret = format!(
            "the shop has the secret of {section}.secret_file, and a clock that agrees with the database's"
        );
        let (fix, is_certain) = match error.fault {
            Fault::NoReply | Fault::Status(502..=504) => {
                (format!("start the endpoint, or correct {section}.url"), true)
            }
            Fault::Status(300..=399 | 404 | 405) => {
                (format!("correct {section}.url, or have the shop serve it"), true)
            }
            Fault::Status(401 | 403) => (format!("see that {secret}"), true),
            // Receivers differ in the status with which they refuse a signature.
            Fault::Status(_) => {
                (format!("see that {secret}, and that it accepts an empty list"), false)
            }
            Fault::Body => ("see that it answers an empty list as it does any other".into(), false),
        };
        let message = format!("{request} has failed: {error}; {fix}");
        // The first release never sent an empty list, so its receivers may work and yet refuse one.
        match is_certain || !(section == "gate" || event == Some(Event::Closed)) {
            true => self.error(section, message),
            false => self.warn(section, message),
        }
    }
}
