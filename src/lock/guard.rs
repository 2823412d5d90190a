//! A held lock. One task renews it, counts its guards, and frees it after the last.

use std::sync::Arc;

use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, sleep_until, timeout_at};

use super::backend::{Backend, Claim, Error, Request};

type Reply = oneshot::Sender<Result<bool, Error>>;

enum Command {
    Enter(Reply),
    Leave(Reply),
}

/// Holds a lock until it is released or dropped. Dropping frees it in the background, so a
/// program that is about to exit should call [`Guard::release`].
#[derive(Debug)]
#[must_use = "the lock is freed when the guard is dropped"]
pub struct Guard {
    commands: mpsc::UnboundedSender<Command>,
    trusted_until: watch::Receiver<Instant>,
    has_left: bool,
}

impl Guard {
    pub(super) fn keep(backend: Arc<dyn Backend>, claim: Claim, until: Instant) -> Self {
        let (commands, inbox) = mpsc::unbounded_channel();
        let (trust, trusted_until) = watch::channel(until);
        tokio::spawn(Renewer { backend, claim, trust, guards: 1 }.run(inbox));
        Self { commands, trusted_until, has_left: false }
    }

    /// Whether the lock can still be trusted. Asks no server.
    pub fn is_held(&self) -> bool {
        Instant::now() < *self.trusted_until.borrow()
    }

    /// Completes once the lock can no longer be trusted: it was taken away, or could not be
    /// renewed in time.
    pub async fn lost(&self) {
        let mut trust = self.trusted_until.clone();
        while self.is_held() {
            let until = *trust.borrow_and_update();
            tokio::select! {
                () = sleep_until(until) => {}
                Ok(()) = trust.changed() => {}
            }
        }
    }

    /// Another guard for the same owner. The lock is freed with the last of them. `None` means
    /// that it was lost.
    ///
    /// # Errors
    /// If the server gave no answer.
    pub async fn reenter(&self) -> Result<Option<Self>, Error> {
        // The guard is made first, so that its drop undoes the entry if this call is cancelled or
        // fails.
        let (commands, trusted_until) = (self.commands.clone(), self.trusted_until.clone());
        let inner = Self { commands, trusted_until, has_left: false };
        Ok(self.send(Command::Enter).await?.then_some(inner))
    }

    /// Frees the lock, and returns true if it was yours to the end. It never frees another's.
    ///
    /// # Errors
    /// If the server gave no answer. The lock then expires by itself.
    pub async fn release(mut self) -> Result<bool, Error> {
        self.has_left = true;
        self.send(Command::Leave).await
    }

    async fn send(&self, command: fn(Reply) -> Command) -> Result<bool, Error> {
        let (reply, answer) = oneshot::channel();
        let _ = self.commands.send(command(reply));
        answer.await.unwrap_or(Ok(false))
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        if !self.has_left {
            let _ = self.commands.send(Command::Leave(oneshot::channel().0));
        }
    }
}

struct Renewer {
    backend: Arc<dyn Backend>,
    claim: Claim,
    trust: watch::Sender<Instant>,
    guards: u32,
}

impl Renewer {
    async fn run(mut self, mut inbox: mpsc::UnboundedReceiver<Command>) {
        let ttl = self.claim.ttl;
        let mut retry_at = Instant::now();
        while self.guards > 0 {
            let renew_at = retry_at.max(*self.trust.borrow() - ttl * 2 / 3);
            tokio::select! {
                command = inbox.recv() => match command {
                    Some(command) => self.obey(command).await,
                    None => return,
                },
                () = sleep_until(renew_at), if self.is_trusted() => {
                    // One failure is not a loss: there is time for several more tries.
                    let _ = self.extend().await;
                    retry_at = Instant::now() + ttl / 20;
                }
            }
        }
    }

    async fn obey(&mut self, command: Command) {
        let (reply, guards) = match command {
            Command::Enter(reply) => (reply, self.guards + 1),
            Command::Leave(reply) => (reply, self.guards - 1),
        };
        self.guards = guards;
        let _ = reply.send(if guards > 0 { self.extend().await } else { self.release().await });
    }

    fn is_trusted(&self) -> bool {
        Instant::now() < *self.trust.borrow()
    }

    async fn extend(&self) -> Result<bool, Error> {
        if !self.is_trusted() {
            return Ok(false);
        }
        let (asked_at, until) = (Instant::now(), *self.trust.borrow());
        let asked = self.backend.send(Request::Extend { guards: self.guards }, &self.claim);
        let Ok(answer) = timeout_at(until, asked).await else { return Ok(false) };
        let is_held = answer?.is_granted && self.is_trusted();
        self.trust.send_replace(if is_held { self.claim.trusted_from(asked_at) } else { asked_at });
        Ok(is_held)
    }

    async fn release(&self) -> Result<bool, Error> {
        let was_trusted = self.is_trusted();
        Ok(self.backend.send(Request::Release, &self.claim).await?.is_granted && was_trusted)
    }
}
