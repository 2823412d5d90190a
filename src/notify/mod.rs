//! Talking to the shop over HTTP: the gate is asked before a close, the webhook is told after.

mod endpoint;
mod gate;
mod webhook;

pub(crate) use endpoint::{Clients, Endpoint, EndpointConfig, EndpointError};
pub(crate) use gate::Gate;
pub(crate) use webhook::{Delivery, WebhookSender};
