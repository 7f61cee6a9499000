//! The sockets on both sides, and the timer that notices a peer making no progress.

use std::{
    io::{self, IoSlice},
    mem::MaybeUninit,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::{Bytes, BytesMut};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf},
    net::TcpStream,
    time::{Instant, Sleep},
};

const HTTP2_PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
/// Up to this size, copying a message's pieces together and calling `send` costs less than `writev`.
const GATHER_BYTES: usize = 2048;

/// Costs nothing until an operation first has to wait, and then keeps its timer: putting one off is
/// much cheaper than starting one.
pub(super) struct Watchdog {
    limit: Duration,
    timer: Option<Pin<Box<Sleep>>>,
    waiting: bool,
}

impl Watchdog {
    pub fn new(limit: Duration) -> Self {
        Self { limit, timer: None, waiting: false }
    }

    /// Polls an operation, and gives `None` once it has made no progress for the limit.
    pub fn watch<T>(
        &mut self,
        context: &mut Context<'_>,
        poll: impl FnOnce(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<Option<T>> {
        let progress = poll(context);
        if progress.is_ready() {
            self.waiting = false;
            return progress.map(Some);
        }
        let timer = self.timer.get_or_insert_with(|| Box::pin(tokio::time::sleep(self.limit)));
        if !std::mem::replace(&mut self.waiting, true) {
            timer.as_mut().reset(Instant::now() + self.limit);
        }
        timer.as_mut().poll(context).map(|()| None)
    }
}

/// Fails a write that the peer leaves unread, which would otherwise hold a slot for ever.
pub(super) struct Socket {
    stream: TcpStream,
    /// Read to tell the protocol, and not yet handed on.
    unread: Bytes,
    writes: Watchdog,
}

impl Socket {
    pub fn new(stream: TcpStream, write_timeout: Duration) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        Ok(Self { stream, unread: Bytes::new(), writes: Watchdog::new(write_timeout) })
    }

    /// Waits for a client's first bytes, and leaves them to be read.
    pub async fn speaks_http2(&mut self) -> io::Result<bool> {
        let mut opening = BytesMut::with_capacity(HTTP2_PREFACE.len());
        while opening.len() < HTTP2_PREFACE.len() && HTTP2_PREFACE.starts_with(&opening) {
            if self.stream.read_buf(&mut opening).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        self.unread = opening.freeze();
        Ok(self.unread.starts_with(HTTP2_PREFACE))
    }
}

impl AsyncRead for Socket {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        if self.unread.is_empty() {
            return Pin::new(&mut self.stream).poll_read(context, buf);
        }
        let length = self.unread.len().min(buf.remaining());
        buf.put_slice(&self.unread.split_to(length));
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(buf)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let Self { stream, writes, .. } = &mut *self;
        let written = ready!(writes.watch(context, |context| write(Pin::new(stream), context, bufs)));
        Poll::Ready(written.unwrap_or_else(|| Err(io::ErrorKind::TimedOut.into())))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

fn write(stream: Pin<&mut TcpStream>, context: &mut Context<'_>, bufs: &[IoSlice<'_>]) -> Poll<io::Result<usize>> {
    match bufs {
        [only] => stream.poll_write(context, only),
        _ if bufs.iter().map(|buf| buf.len()).sum::<usize>() <= GATHER_BYTES => {
            let mut space = [MaybeUninit::uninit(); GATHER_BYTES];
            let mut gathered = ReadBuf::uninit(&mut space);
            for buf in bufs {
                gathered.put_slice(buf);
            }
            stream.poll_write(context, gathered.filled())
        }
        _ => stream.poll_write_vectored(context, bufs),
    }
}
