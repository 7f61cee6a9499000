//! The sockets on both sides, and the timer that notices a peer making no progress.

use std::{
    io::{self, IoSlice},
    mem::MaybeUninit,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Context, Poll, ready},
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
    time::{Instant, Sleep},
};

/// Up to this size, copying a message's pieces together and calling `send` costs less than `writev`. hyper can copy them
/// too, but then keeps a buffer of the largest for each connection.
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
    writes: Watchdog,
    peer: Peer,
}

pub(super) enum Peer {
    /// To a client of HTTP/1.0 a close is the end of the response, so one that is cut short must end in a reset.
    Client { takes_close_for_end: Arc<AtomicBool> },
    /// It may answer and close before it has read a large body, and that answer is still there to be read.
    Upstream,
}

impl Socket {
    pub fn new(stream: TcpStream, write_timeout: Duration, peer: Peer) -> Self {
        Self { stream, writes: Watchdog::new(write_timeout), peer }
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        if matches!(&self.peer, Peer::Client { takes_close_for_end } if takes_close_for_end.load(Relaxed)) {
            // It fails only if the connection is gone already.
            let _ = self.stream.set_zero_linger();
        }
    }
}

impl AsyncRead for Socket {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buf)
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
        let Self { stream, writes, peer } = &mut *self;
        let written = ready!(writes.watch(context, |context| write(Pin::new(stream), context, bufs)));
        let has_closed =
            |error: &io::Error| matches!(error.kind(), io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset);
        Poll::Ready(match (written, peer) {
            (None, _) => Err(io::ErrorKind::TimedOut.into()),
            (Some(Err(error)), Peer::Upstream) if has_closed(&error) => Ok(bufs.iter().map(|buf| buf.len()).sum()),
            (Some(written), _) => written,
        })
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if let Peer::Client { takes_close_for_end } = &self.peer {
            // This is an orderly end, and a reset could destroy what is still on its way.
            takes_close_for_end.store(false, Relaxed);
        }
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
