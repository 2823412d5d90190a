//! A TCP proxy that can harm a connection at a chosen moment.

use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Mutex, watch};
use tokio::task::{JoinHandle, JoinSet};

use super::{RUNTIME, eventually, wait};

/// What becomes of the request that springs a trap, and of its connection.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Passes,
    Cut,
    /// It arrives, and the connection is cut in place of the reply.
    ReplyCut,
    /// Both ends hear nothing more, not even that the other has closed.
    BlackHoled,
    ReplyBlackHoled,
    /// It is held up until [`Proxy::heal`], and so is all else in this proxy, new connections too.
    Partitioned,
}

/// Is told the name of the proxy in which it sprang. The request waits meanwhile.
type Action = Box<dyn FnOnce(usize) -> Fate + Send>;

struct Armed {
    marker: &'static str,
    requests_after: usize,
    action: Action,
    /// The requests since the marker, where those of all connections count together.
    shared_count: Option<Option<usize>>,
}

/// Springs once, in whichever of the proxies that share it comes first. Their other requests wait
/// for its action, on an async mutex, since a blocked thread would stall every test on the runtime.
#[derive(Clone, Default)]
pub struct Trap {
    armed: Arc<Mutex<Option<Armed>>>,
    /// An action that panics poisons it, so that its test cannot pass.
    action: Arc<std::sync::Mutex<()>>,
}

impl Trap {
    /// For the nth request after one that has `marker`.
    pub fn arm(
        &self,
        marker: &'static str,
        requests_after: usize,
        action: impl FnOnce(usize) -> Fate + Send + 'static,
    ) {
        *wait(self.armed.lock()) =
            Some(Armed { marker, requests_after, action: Box::new(action), shared_count: None });
    }

    /// As [`Self::arm`], counting the requests of every connection.
    pub fn arm_across_connections(
        &self,
        marker: &'static str,
        requests_after: usize,
        action: impl FnOnce(usize) -> Fate + Send + 'static,
    ) {
        *wait(self.armed.lock()) = Some(Armed {
            marker,
            requests_after,
            action: Box::new(action),
            shared_count: Some(None),
        });
    }

    pub fn is_armed(&self) -> bool {
        let is_armed = wait(self.armed.lock()).is_some();
        assert!(!self.action.is_poisoned(), "the trap's action has panicked");
        is_armed
    }

    #[track_caller]
    pub fn wait(&self) {
        eventually("the trap springs", || !self.is_armed());
    }

    async fn judge(&self, request: &[u8], since_marker: &mut Option<usize>, proxy: usize) -> Fate {
        let mut slot = self.armed.lock().await;
        let is_marked = slot.as_ref().is_some_and(|armed| {
            request.windows(armed.marker.len()).any(|part| part == armed.marker.as_bytes())
        });
        if let Some(count) = slot.as_mut().and_then(|armed| armed.shared_count.as_mut()) {
            *count = count.map(|count| count + 1).or(is_marked.then_some(0));
            *since_marker = *count;
        } else {
            *since_marker = if is_marked {
                Some(0)
            } else {
                since_marker.filter(|_| slot.is_some()).map(|count| count + 1)
            };
        }
        let Some(armed) = slot.take_if(|armed| Some(armed.requests_after) == *since_marker) else {
            return Fate::Passes;
        };
        let _running = self.action.lock().unwrap();
        tokio::task::block_in_place(|| (armed.action)(proxy))
    }
}

pub struct Proxy {
    /// The same server, through the proxy.
    pub url: String,
    pub trap: Trap,
    target: Arc<AtomicU16>,
    is_partitioned: watch::Sender<bool>,
    task: JoinHandle<()>,
}

impl Proxy {
    pub fn to(url: &str) -> Self {
        Self::sharing(url, &Trap::default(), 0)
    }

    pub fn sharing(url: &str, trap: &Trap, name: usize) -> Self {
        let listener = wait(TcpListener::bind("127.0.0.1:0")).unwrap();
        let mut url: url::Url = url.parse().unwrap();
        let target = Arc::new(AtomicU16::new(url.port().unwrap()));
        let (port, shared) = (target.clone(), trap.clone());
        let is_partitioned = watch::Sender::new(false);
        let partition = is_partitioned.clone();
        url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
        let task = RUNTIME.spawn(async move {
            let mut relays = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                while relays.try_join_next().is_some() {}
                let target = port.load(Ordering::Relaxed);
                relays.spawn(relay(client, target, shared.clone(), partition.clone(), name));
            }
        });
        Self { url: url.into(), trap: trap.clone(), target, is_partitioned, task }
    }

    pub fn heal(&self) {
        self.is_partitioned.send_replace(false);
    }

    /// Sends new connections to another port, and leaves the open ones where they are.
    pub fn redirect(&self, port: u16) {
        self.target.store(port, Ordering::Relaxed);
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn relay(
    mut client: TcpStream,
    target: u16,
    trap: Trap,
    partition: watch::Sender<bool>,
    name: usize,
) -> std::io::Result<()> {
    let passage = async || drop(partition.subscribe().wait_for(|is_so| !is_so).await);
    passage().await;
    let mut server = TcpStream::connect(("127.0.0.1", target)).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (mut request, mut reply, mut since_marker) = (vec![0; 1 << 16], vec![0; 1 << 16], None);
    let fate = loop {
        tokio::select! {
            read = server.read(&mut reply) => {
                passage().await;
                match read? {
                    0 => return Ok(()),
                    length => client.write_all(&reply[..length]).await?,
                }
            }
            read = client.read(&mut request) => {
                passage().await;
                let request = &request[..read?];
                let fate = if request.is_empty() { Fate::Cut } else { trap.judge(request, &mut since_marker, name).await };
                if fate == Fate::Partitioned {
                    partition.send_replace(true);
                    passage().await;
                }
                if !matches!(fate, Fate::Cut | Fate::BlackHoled) {
                    server.write_all(request).await?;
                }
                if !matches!(fate, Fate::Passes | Fate::Partitioned) {
                    break fate;
                }
            }
        }
    };
    match fate {
        Fate::ReplyCut => server.read(&mut reply).await.map(drop),
        Fate::BlackHoled | Fate::ReplyBlackHoled => {
            let (mut one, mut other) = (tokio::io::sink(), tokio::io::sink());
            let _ = tokio::join!(
                tokio::io::copy(&mut client, &mut one),
                tokio::io::copy(&mut server, &mut other)
            );
            Ok(())
        }
        _ => Ok(()),
    }
}
