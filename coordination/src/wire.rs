//! Messages between processes: length-prefixed postcard frames, over TLS if there is a certificate.
//!
//! A TCP connection opens with the caller's version and token. After that each side sends an empty
//! frame when it has been quiet for a while, so that a frozen or cut-off peer is noticed.

use std::io::{self, Cursor};
use std::marker::PhantomData;
use std::net::SocketAddr;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures_util::{SinkExt, StreamExt};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::time::timeout;
use tokio_rustls::rustls::pki_types::ServerName;
use tokio_rustls::{TlsAcceptor, TlsConnector};
use tokio_util::codec::{Framed, FramedParts, FramedRead, FramedWrite, LengthDelimitedCodec};

use crate::Security;

/// Processes speak to each other only if they have the same.
const VERSION: u32 = 2;
const HEARTBEAT: Duration = Duration::from_secs(1);
/// A peer that sends nothing for this long is gone.
const SILENCE: Duration = Duration::from_secs(8);
const MAX_GREETING_BYTES: usize = 4 << 10;
const MAX_FRAME_BYTES: usize = 1 << 30;
/// A buffer keeps the size of its largest frame, so it is replaced after one of this size, such as moving state.
const LARGE_FRAME_BYTES: usize = 1 << 20;
const BUFFER_BYTES: usize = 8 << 10;

/// The one thread that does all of a process's networking. Nothing that blocks may run on it.
pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let runtime = Builder::new_multi_thread().worker_threads(1).thread_name("network").enable_all().build();
    runtime.expect("the system has a thread to spare")
});

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// JSON, so that any version can read it.
#[derive(Serialize, Deserialize)]
struct Greeting {
    version: u32,
    token: Option<String>,
    subject: String,
}

/// An open connection, on which no message has been read yet.
pub struct Connection(Framed<Box<dyn Stream>, LengthDelimitedCodec>);

/// The sending side of a connection. Dropping the last clone closes it, once all is sent.
pub struct Outbox<T>(UnboundedSender<Bytes>, PhantomData<fn(T)>);

impl<T: Serialize> Outbox<T> {
    /// Never blocks. The receiving side hears of a broken connection.
    pub fn send(&self, message: &T) {
        let _ = self.0.send(postcard::to_stdvec(message).expect("invariant: a message is plain data").into());
    }
}

impl<T> Clone for Outbox<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }
}

impl Connection {
    fn new(stream: Box<dyn Stream>) -> Self {
        Self(LengthDelimitedCodec::builder().max_frame_length(MAX_GREETING_BYTES).new_framed(stream))
    }

    /// Between a parent and its child, who need no greeting.
    pub fn over(socket: UnixStream) -> io::Result<Self> {
        let _runtime = RUNTIME.enter();
        socket.set_nonblocking(true)?;
        Ok(Self::new(Box::new(tokio::net::UnixStream::from_std(socket)?)))
    }

    /// `address` is `HOST:PORT`. `subject` tells the other side who calls.
    pub fn accuracy_value(address: &str, security: &Security, subject: String) -> Result<Self, String> {
        let tls = security.tls_client()?;
        let greeting = Greeting { version: VERSION, token: security.token.clone(), subject };
        let accuracy_value = async {
            let socket = TcpStream::connect(address).await?;
            socket.set_nodelay(true)?;
            let host = address.rsplit_once(':').map_or(address, |(host, _)| host).trim_matches(['[', ']']);
            let host = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
            let mut connection = Self::new(match tls {
                Some(tls) => Box::new(TlsConnector::from(tls).connect(host, socket).await?),
                None => Box::new(socket),
            });
            connection.say(&greeting).await?;
            connection.hear::<Result<(), String>>().await?.map_err(io::Error::other)?;
            io::Result::Ok(connection)
        };
        let dialled = RUNTIME.block_on(async { timeout(SILENCE, accuracy_value).await? });
        dialled.map_err(|error| format!("cannot connect to {address}: {error}"))
    }

    async fn say(&mut self, message: &impl Serialize) -> io::Result<()> {
        self.0.send(Bytes::from(serde_json::to_vec(message)?)).await
    }

    async fn hear<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let frame = self.0.next().await.and_then(Result::ok);
        let silent =
            || io::Error::other("it did not answer as isobar does; do both sides use TLS, or neither?");
        Ok(serde_json::from_slice(&frame.ok_or_else(silent)?)?)
    }

    /// Gives `receive` each message, on the network thread, and at last the reason why no more will come.
    pub fn start<In: DeserializeOwned, Out>(
        self,
        mut receive: impl FnMut(Result<In, String>) + Send + 'static,
    ) -> Outbox<Out> {
        let FramedParts { io, mut codec, read_buf, .. } = self.0.into_parts();
        codec.set_max_frame_length(MAX_FRAME_BYTES);
        let ((reader, writer), (outbox, mut queue)) = (tokio::io::split(io), unbounded_channel());
        let mut frames = FramedRead::new(Cursor::new(read_buf).chain(reader), codec.clone());
        let mut sink = FramedWrite::new(writer, codec);
        let write = async move {
            loop {
                let Some(frame) = timeout(HEARTBEAT, queue.recv()).await.unwrap_or(Some(Bytes::new())) else {
                    return SinkExt::<Bytes>::close(&mut sink).await;
                };
                if frame.len() >= LARGE_FRAME_BYTES {
                    sink.send(frame).await?;
                    renew(sink.write_buffer_mut());
                } else if queue.is_empty() {
                    sink.send(frame).await?;
                } else {
                    sink.feed(frame).await?;
                }
            }
        };
        RUNTIME.spawn(async move {
            let read = async {
                loop {
                    match timeout(SILENCE, frames.next()).await {
                        Ok(Some(Ok(frame))) if frame.is_empty() => {}
                        Ok(Some(Ok(frame))) => {
                            if frame.len() >= LARGE_FRAME_BYTES {
                                renew(frames.read_buffer_mut());
                            }
                            match postcard::from_bytes(&frame) {
                                Ok(message) => receive(Ok(message)),
                                Err(error) => return format!("a message was garbled: {error}"),
                            }
                        }
                        Ok(Some(Err(error))) => return error.to_string(),
                        Ok(None) => return "the connection was closed".into(),
                        Err(_) => return format!("it has been silent for {} s", SILENCE.as_secs()),
                    }
                }
            };
            let reason = tokio::select! {
                biased;
                reason = read => reason,
                written = write => written.map_or_else(|error| error.to_string(), |()| "it was let go".into()),
            };
            receive(Err(reason));
        });
        Outbox(outbox, PhantomData)
    }
}

fn renew(buffer: &mut BytesMut) {
    let old = std::mem::replace(buffer, BytesMut::with_capacity(BUFFER_BYTES));
    buffer.extend_from_slice(&old);
}

/// `HOST:PORT`, with brackets round an IPv6 address.
pub fn address(host: &str, port: u16) -> String {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

/// Gives `accept` each caller that shows the token, with its subject. Returns the address that was bound.
pub fn listen(
    address: SocketAddr,
    security: &Security,
    accept: impl Fn(String, Connection) + Send + Sync + 'static,
) -> Result<SocketAddr, String> {
    security.may_listen_on(address.ip())?;
    let cannot = |error| format!("cannot listen on {address}: {error}");
    let listener = RUNTIME.block_on(TcpListener::bind(address)).map_err(cannot)?;
    let bound = listener.local_addr().map_err(cannot)?;
    let door = Arc::new((security.clone(), security.tls_server()?.map(TlsAcceptor::from), accept));
    RUNTIME.spawn(async move {
        loop {
            let Ok((socket, _)) = listener.accept().await else {
                // Out of file descriptors, most likely, which trying again at once would not cure.
                tokio::time::sleep(HEARTBEAT).await;
                continue;
            };
            let door = door.clone();
            tokio::spawn(async move {
                let (security, tls, accept) = &*door;
                if let Ok(Ok((subject, connection))) =
                    timeout(SILENCE, admit(socket, security, tls.as_ref())).await
                {
                    accept(subject, connection);
                }
            });
        }
    });
    Ok(bound)
}

async fn admit(
    socket: TcpStream,
    security: &Security,
    tls: Option<&TlsAcceptor>,
) -> io::Result<(String, Connection)> {
    socket.set_nodelay(true)?;
    let mut connection = Connection::new(match tls {
        Some(tls) => Box::new(tls.accept(socket).await?),
        None => Box::new(socket),
    });
    let Greeting { version, token, subject } = connection.hear().await?;
    let verdict = match security.admits(token.as_deref()) {
        false => Err("the token is missing or wrong; give every process the same one".to_owned()),
        true if version != VERSION => {
            Err(format!("it speaks version {VERSION}, not {version}; run the same isobar"))
        }
        true => Ok(()),
    };
    connection.say(&verdict).await?;
    verdict.map(|()| (subject, connection)).map_err(io::Error::other)
}

#[cfg(test)]
mod tests {
    use std::sync::{Mutex, mpsc};

    use super::*;

    #[test]
    fn a_frame_past_the_limit_or_of_rubbish_ends_the_connection_at_once() {
        for (bytes, cause) in [(&[0xff; 4][..], "too big"), (&[0, 0, 0, 2, 0xff, 0xff], "garbled")] {
            let ((ours, mut theirs), (heard, hearing)) = (UnixStream::pair().unwrap(), mpsc::channel());
            let _outbox = Connection::over(ours).unwrap().start::<String, ()>(move |it| drop(heard.send(it)));
            io::Write::write_all(&mut theirs, bytes).unwrap();
            assert!(hearing.recv().unwrap().unwrap_err().contains(cause));
        }
    }

    #[test]
    fn large_and_small_messages_arrive_whole_and_in_order() {
        let ((ours, theirs), (heard, hearing)) = (UnixStream::pair().unwrap(), mpsc::channel());
        let _outbox = Connection::over(ours).unwrap().start::<String, ()>(move |it| drop(heard.send(it)));
        let outbox = Connection::over(theirs).unwrap().start::<(), String>(drop);
        let lengths = [3, 3 * LARGE_FRAME_BYTES, 5, LARGE_FRAME_BYTES, LARGE_FRAME_BYTES, 20_000, 1];
        let messages = Vec::from_iter(lengths.into_iter().zip('a'..).map(|(n, it)| it.to_string().repeat(n)));
        messages.iter().for_each(|message| outbox.send(message));
        assert!(messages.into_iter().all(|message| hearing.recv().unwrap() == Ok(message)));
    }

    #[test]
    fn only_a_caller_with_the_token_is_heard() {
        let with = |token: Option<&str>| Security { token: token.map(Into::into), ..Security::default() };
        let ((heard, hearing), outboxes) = (mpsc::channel(), Mutex::new(Vec::<Outbox<()>>::new()));
        let accept = move |subject: String, connection: Connection| {
            let heard = heard.clone();
            let receive = move |number: Result<u32, _>| drop(heard.send((subject.clone(), number)));
            outboxes.lock().unwrap().push(connection.start(receive));
        };
        let address = listen(([127, 0, 0, 1], 0).into(), &with(Some("right")), accept).unwrap().to_string();

        for token in [None, Some("wrong"), Some("")] {
            let refusal =
                Connection::accuracy_value(&address, &with(token), "stranger".into()).err().unwrap();
            assert!(refusal.contains("the token is missing or wrong"), "{refusal}");
        }
        Connection::accuracy_value(&address, &with(Some("right")), "friend".into())
            .unwrap()
            .start::<(), _>(drop)
            .send(&7_u32);
        assert_eq!(hearing.recv().unwrap(), ("friend".into(), Ok(7)));
        assert!(hearing.recv().unwrap().1.is_err());
    }
}
