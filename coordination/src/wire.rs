//! Messages between processes: length-prefixed postcard frames, over TLS if there is a certificate.
//!
//! A TCP connection opens with a `handshake`. After that each side sends an empty frame when it has been
//! quiet for a while, so that a frozen or cut-off peer is noticed.

mod handshake;

use std::io::{self, Cursor};
use std::marker::PhantomData;
use std::os::unix::net::UnixStream;
use std::sync::LazyLock;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures_util::{SinkExt, StreamExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::timeout;
use tokio_util::codec::{Framed, FramedParts, FramedRead, FramedWrite, LengthDelimitedCodec};

pub use handshake::{Caller, NetworkError, VERSION, listen};

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
/// A peer that sends nothing for this long is gone.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(8);
/// A caller that has not shown the token yet may send only this much.
const MAX_GREETING_BYTES: usize = 4 << 10;
const MAX_FRAME_BYTES: usize = 1 << 30;
/// A buffer keeps the size of its largest frame, so it is replaced after one of this size, such as moving state.
const LARGE_FRAME_BYTES: usize = 1 << 20;
const BUFFER_BYTES: usize = 8 << 10;

/// A network thread keeps up with about this many cores that work on rows.
const CORES_PER_THREAD: usize = 4;

/// The threads that do all of a process's networking. Nothing that blocks may run on them.
pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let threads = std::thread::available_parallelism().map_or(1, usize::from).div_ceil(CORES_PER_THREAD);
    let runtime =
        Builder::new_multi_thread().worker_threads(threads).thread_name("network").enable_all().build();
    runtime.expect("the system has a thread to spare")
});

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// Why no more messages will come on a connection.
#[derive(Debug, thiserror::Error)]
pub enum Disconnect {
    /// A frame held no message of the expected type.
    #[error("a message was garbled: {0}")]
    Garbled(postcard::Error),
    /// Reading or writing failed, or a frame was too large.
    #[error(transparent)]
    Broken(io::Error),
    /// The other side closed it.
    #[error("the connection was closed")]
    Closed,
    /// The other side has stopped sending heartbeats.
    #[error("it has been silent for {} s", SILENCE_TIMEOUT.as_secs())]
    Silent,
    /// This side dropped its last [`Outbox`].
    #[error("it was let go")]
    Released,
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

    /// Gives `receive` each message, on a network thread, and at last the reason why no more will come.
    pub fn start<In: DeserializeOwned, Out>(
        self,
        mut receive: impl FnMut(Result<In, Disconnect>) + Send + 'static,
    ) -> Outbox<Out> {
        let FramedParts { io, mut codec, read_buf, .. } = self.0.into_parts();
        codec.set_max_frame_length(MAX_FRAME_BYTES);
        let (reader, writer) = tokio::io::split(io);
        let (outbox, mut queue) = unbounded_channel();
        let mut frames = FramedRead::new(Cursor::new(read_buf).chain(reader), codec.clone());
        let mut sink = FramedWrite::new(writer, codec);
        RUNTIME.spawn(async move {
            let reason = tokio::select! {
                biased;
                reason = read_messages(&mut frames, |message| receive(Ok(message))) => reason,
                written = write_frames(&mut sink, &mut queue) => {
                    written.map_or_else(Disconnect::Broken, |()| Disconnect::Released)
                }
            };
            // A sender must not fill a queue that nothing empties.
            drop(queue);
            receive(Err(reason));
        });
        Outbox(outbox, PhantomData)
    }
}

async fn read_messages<In: DeserializeOwned>(
    frames: &mut FramedRead<impl AsyncRead + Unpin, LengthDelimitedCodec>,
    mut receive: impl FnMut(In),
) -> Disconnect {
    loop {
        let frame = match timeout(SILENCE_TIMEOUT, frames.next()).await {
            Ok(Some(Ok(heartbeat))) if heartbeat.is_empty() => continue,
            Ok(Some(Ok(frame))) => frame,
            Ok(Some(Err(error))) => return Disconnect::Broken(error),
            Ok(None) => return Disconnect::Closed,
            Err(_) => return Disconnect::Silent,
        };
        if frame.len() >= LARGE_FRAME_BYTES {
            shrink(frames.read_buffer_mut());
        }
        match postcard::from_bytes(&frame) {
            Ok(message) => receive(message),
            Err(error) => return Disconnect::Garbled(error),
        }
    }
}

/// Writes until every outbox is gone. Small frames are flushed together, once no more are queued.
async fn write_frames(
    sink: &mut FramedWrite<impl AsyncWrite + Unpin, LengthDelimitedCodec>,
    queue: &mut UnboundedReceiver<Bytes>,
) -> io::Result<()> {
    loop {
        let frame = match timeout(HEARTBEAT_INTERVAL, queue.recv()).await {
            Ok(Some(frame)) => frame,
            Ok(None) => return SinkExt::<Bytes>::close(sink).await,
            Err(_) => Bytes::new(),
        };
        if frame.len() >= LARGE_FRAME_BYTES {
            sink.send(frame).await?;
            shrink(sink.write_buffer_mut());
        } else if queue.is_empty() {
            sink.send(frame).await?;
        } else {
            sink.feed(frame).await?;
        }
    }
}

fn shrink(buffer: &mut BytesMut) {
    let old = std::mem::replace(buffer, BytesMut::with_capacity(BUFFER_BYTES));
    buffer.extend_from_slice(&old);
}

/// `HOST:PORT`, with brackets round an IPv6 address.
pub fn address(host: &str, port: u16) -> String {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

#[cfg(test)]
mod tests {
    use std::sync::{Mutex, mpsc};

    use super::*;
    use crate::Security;

    /// A socket, and the messages that are read from its other end for as long as the outbox is kept.
    fn socket_and_inbox() -> (UnixStream, mpsc::Receiver<Result<String, Disconnect>>, Outbox<()>) {
        let (ours, theirs) = UnixStream::pair().unwrap();
        let (sender, inbox) = mpsc::channel();
        let outbox = Connection::over(ours).unwrap().start(move |message| drop(sender.send(message)));
        (theirs, inbox, outbox)
    }

    #[test]
    fn a_frame_past_the_limit_or_of_rubbish_ends_the_connection_at_once() {
        for (bytes, cause) in [(&[0xff; 4][..], "too big"), (&[0, 0, 0, 2, 0xff, 0xff], "garbled")] {
            let (mut theirs, inbox, _outbox) = socket_and_inbox();
            io::Write::write_all(&mut theirs, bytes).unwrap();
            assert!(inbox.recv().unwrap().unwrap_err().to_string().contains(cause));
        }
    }

    #[test]
    fn large_and_small_messages_arrive_whole_and_in_order() {
        let (theirs, inbox, _outbox) = socket_and_inbox();
        let outbox = Connection::over(theirs).unwrap().start::<(), String>(drop);
        let lengths = [3, 3 * LARGE_FRAME_BYTES, 5, LARGE_FRAME_BYTES, LARGE_FRAME_BYTES, 20_000, 1];
        let messages = Vec::from_iter(
            lengths.into_iter().zip('a'..).map(|(length, letter)| letter.to_string().repeat(length)),
        );
        for message in &messages {
            outbox.send(message);
        }
        assert!(messages.into_iter().all(|message| inbox.recv().unwrap().unwrap() == message));
    }

    #[test]
    fn only_a_caller_with_the_token_is_heard() {
        let with = |token: Option<&str>| Security { token: token.map(Into::into), ..Security::default() };
        let (sender, inbox) = mpsc::channel();
        let outboxes = Mutex::new(Vec::<Outbox<()>>::new());
        let accept = move |Caller { subject, .. }, connection: Connection| {
            let sender = sender.clone();
            let receive = move |number: Result<u32, _>| drop(sender.send((subject.clone(), number.ok())));
            outboxes.lock().unwrap().push(connection.start(receive));
        };
        let address = listen(([127, 0, 0, 1], 0).into(), &with(Some("right")), accept).unwrap().to_string();

        for token in [None, Some("wrong"), Some("")] {
            let refusal = Connection::connect(&address, &with(token), "stranger".into()).err().unwrap();
            assert!(refusal.to_string().contains("the token is missing or wrong"), "{refusal}");
        }
        Connection::connect(&address, &with(Some("right")), "friend".into())
            .unwrap()
            .start::<(), _>(drop)
            .send(&7_u32);
        assert_eq!(inbox.recv().unwrap(), ("friend".into(), Some(7)));
        assert!(inbox.recv().unwrap().1.is_none());
    }
}
